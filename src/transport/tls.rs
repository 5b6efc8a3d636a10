//! Certificates for `rediss://` nodes.

use redis::{ClientTlsConfig, ConnectionAddr, TlsCertificates};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::address::{Address, Secret};
use crate::format::invalid::Invalid;

/// The PEM files that the user gave.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tls {
    pub(crate) ca: Option<Vec<u8>>,
    pub(crate) identity: Option<(Vec<u8>, Secret<Vec<u8>>)>,
}

impl Tls {
    /// Puts the certificates on each address that uses TLS.
    pub(crate) fn apply(&self, addresses: &mut [Address]) -> Result<(), Invalid> {
        let uses_tls =
            |address: &Address| matches!(address.transport.addr(), ConnectionAddr::TcpTls { .. });
        if !addresses.iter().any(uses_tls) {
            if self.ca.is_some() || self.identity.is_some() {
                return Err(Invalid::new(
                    "TLS certificates were given, but no node's URL starts with rediss://",
                ));
            }
            return Ok(());
        }
        // The redis crate panics if the process has no provider. Losing a race to install is fine.
        if CryptoProvider::get_default().is_none() {
            let _ = rustls::crypto::ring::default_provider().install_default();
        }

        let mut files = TlsCertificates { client_tls: None, root_cert: None };
        if let Some(ca) = &self.ca {
            files.root_cert = Some(checked::<CertificateDer>("the TLS CA certificate", ca)?);
        }
        if let Some((certificate, key)) = &self.identity {
            files.client_tls = Some(ClientTlsConfig {
                client_cert: checked::<CertificateDer>("the TLS client certificate", certificate)?,
                client_key: checked::<PrivateKeyDer>("the TLS client key", &key.0)?,
            });
        }
        for address in addresses.iter_mut().filter(|address| uses_tls(address)) {
            let client = redis::Client::build_with_tls(address.transport.clone(), files.clone())
                .map_err(|error| Invalid::new(format!("a TLS certificate is unusable: {error}")))?;
            address.transport = client.get_connection_info().clone();
        }
        Ok(())
    }
}

/// The file without a byte order mark, if it holds a `T`. The PEM reader takes any other file as empty.
fn checked<T: PemObject>(what: &str, pem: &[u8]) -> Result<Vec<u8>, Invalid> {
    let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem);
    match T::from_pem_slice(pem) {
        Ok(_) => Ok(pem.to_vec()),
        Err(_) => Err(Invalid::new(format!(
            "{what} is not unencrypted PEM text: pass the file's contents, with its -----BEGIN line"
        ))),
    }
}
