//! Reads the PEM text of the certificates and the key that the user gave.

use rustls::crypto::ring;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

use super::certificate::Certificate;
use crate::format::invalid::Invalid;

pub(crate) fn authorities(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, Invalid> {
    all("the TLS CA certificate", pem)
}

/// Reads the client's certificate and key, and checks that they belong together. rustls could do
/// that, but it cannot read a certificate of version 1.
pub(crate) fn identity(chain: &[u8], key: &[u8]) -> Result<CertifiedKey, Invalid> {
    let chain = all::<CertificateDer>("the TLS client certificate", chain)?;
    let key = all::<PrivateKeyDer>("the TLS client key", key)?.swap_remove(0);
    let key = ring::sign::any_supported_type(&key).map_err(|_| {
        Invalid::new(
            "the TLS client key is not RSA of 2,048 to 4,096 bits, P-256, P-384 or Ed25519",
        )
    })?;
    let certified = Certificate::read(&chain[0]).and_then(|first| first.public_key());
    match key.public_key().zip(certified) {
        Some((ours, certified)) if ours != certified => {
            Err(Invalid::new("the TLS client key is not the key of the client certificate"))
        }
        _ => Ok(CertifiedKey::new(chain, key)),
    }
}

/// Returns every `T` in the file. Finding none is an error, because the PEM reader treats a file in
/// any other format as empty.
fn all<T: PemObject>(what: &str, pem: &[u8]) -> Result<Vec<T>, Invalid> {
    // A bundle that was joined from several files has the byte order mark of each.
    let text = String::from_utf8_lossy(pem).replace('\u{feff}', "\n");
    let lines: Vec<_> = text.split(['\r', '\n']).map(str::trim).collect();
    match T::pem_slice_iter(lines.join("\n").as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(found) if !found.is_empty() => Ok(found),
        _ => Err(Invalid::new(format!(
            "{what} is not unencrypted PEM text: pass the file's contents, with its -----BEGIN line"
        ))),
    }
}
