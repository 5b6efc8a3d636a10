//! Decides whether to trust a server's certificate.
//!
//! With the system's authorities, the rules of the web apply. Private authorities are often made
//! with plain `openssl` commands. So if the user gave the authorities, the server's certificate may
//! also be one of them, be of version 1, or have only a common name.

use std::sync::{Arc, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::certificate::Certificate;
use crate::format::invalid::Invalid;

/// Who may have signed a server's certificate.
#[derive(Debug)]
pub(super) enum Authorities {
    /// The system's authorities are slow to load, so they are read when a server first needs them.
    System(OnceLock<RootCertStore>),
    Given(RootCertStore, Vec<CertificateDer<'static>>),
    /// The user has turned the check off.
    Anyone,
}

impl Authorities {
    pub(super) fn given(
        certificates: Vec<CertificateDer<'static>>,
    ) -> Result<Authorities, Invalid> {
        let mut roots = RootCertStore::empty();
        certificates.iter().try_for_each(|certificate| roots.add(certificate.clone())).map_err(
            |error| Invalid::new(format!("the TLS CA certificate is unusable: {error}")),
        )?;
        Ok(Authorities::Given(roots, certificates))
    }
}

fn system_roots() -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
}

#[derive(Debug)]
pub(super) struct Verifier {
    authorities: Arc<Authorities>,
    /// The certificate must have one of these names.
    names: Vec<ServerName<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    pub(super) fn new(
        authorities: &Arc<Authorities>,
        names: Vec<ServerName<'static>>,
        provider: &CryptoProvider,
    ) -> Verifier {
        let algorithms = provider.signature_verification_algorithms;
        Verifier { authorities: Arc::clone(authorities), names, algorithms }
    }

    fn check_issuer(
        &self,
        server: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        (roots, given): (&RootCertStore, &[CertificateDer<'_>]),
        now: UnixTime,
    ) -> Result<(), Error> {
        let all = self.algorithms.all;
        match Certificate::read(server) {
            Some(read) if given.contains(server) => Ok(read.check_dates(now)?),
            Some(read) if read.is_version_1() => {
                let mut issuers = given.iter().filter_map(|issuer| Certificate::read(issuer));
                match issuers.any(|issuer| read.is_issued_by(&issuer, all)) {
                    true => Ok(read.check_dates(now)?),
                    false => Err(CertificateError::UnknownIssuer.into()),
                }
            }
            _ => {
                let server = ParsedCertificate::try_from(server)?;
                verify_server_cert_signed_by_trust_anchor(&server, roots, chain, now, all).map_err(
                    |error| match error.to_string().contains("CaUsedAsEndEntity") {
                        true => CertificateError::UnknownIssuer.into(),
                        false => error,
                    },
                )
            }
        }
    }

    fn check_listed_names(&self, server: &CertificateDer<'_>) -> Result<(), Error> {
        let server = ParsedCertificate::try_from(server)?;
        let checked = self.names.iter().map(|name| verify_server_name(&server, name));
        checked
            .reduce(|first, next| first.or_else(|error| next.map_err(|_| error)))
            .unwrap_or(Err(CertificateError::NotValidForName.into()))
    }

    fn check_common_name(&self, common: String) -> Result<(), Error> {
        let fits = |name: &ServerName<'_>| match (name, common.strip_prefix("*.")) {
            (ServerName::DnsName(name), Some(domain)) => name
                .as_ref()
                .split_once('.')
                .is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(domain)),
            _ => name.to_str().eq_ignore_ascii_case(&common),
        };
        match self.names.first() {
            _ if self.names.iter().any(fits) => Ok(()),
            Some(name) => {
                let (expected, presented) = (name.clone(), vec![common]);
                Err(CertificateError::NotValidForNameContext { expected, presented }.into())
            }
            None => Err(CertificateError::NotValidForName.into()),
        }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        server: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let (roots, given) = match &*self.authorities {
            Authorities::System(roots) => (roots.get_or_init(system_roots), &[][..]),
            Authorities::Given(roots, given) => (roots, &given[..]),
            Authorities::Anyone => return Ok(ServerCertVerified::assertion()),
        };
        self.check_issuer(server, chain, (roots, given), now)?;
        // An authority's name constraints are checked only against alternative names. So a common
        // name is accepted only if no authority has such constraints.
        let is_unlimited = |issuer: &CertificateDer<'_>| {
            Certificate::read(issuer).is_some_and(|issuer| !issuer.limits_names())
        };
        match Certificate::read(server).and_then(|server| server.only_name()) {
            Some(name) if !given.is_empty() && given.iter().chain(chain).all(is_unlimited) => {
                self.check_common_name(name)?
            }
            _ => self.check_listed_names(server)?,
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        server: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let Some(old) = Certificate::read(server).filter(Certificate::is_version_1) else {
            return crypto::verify_tls12_signature(message, server, signed, &self.algorithms);
        };
        let schemes = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let mut algorithms = schemes.flat_map(|(_, algorithms)| *algorithms);
        match algorithms.any(|algorithm| old.has_signed(message, signed.signature(), *algorithm)) {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        server: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let old = Certificate::read(server).filter(Certificate::is_version_1);
        match old.and_then(|old| old.public_key()) {
            Some(key) => {
                crypto::verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
            }
            None => crypto::verify_tls13_signature(message, server, signed, &self.algorithms),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
