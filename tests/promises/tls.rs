//! TLS with a private certificate authority and client certificates.

use std::fs;

use quorumlock::testing::Server;
use quorumlock::{ClientBuilder, NodeErrorKind};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::support::*;

struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    fn new() -> Authority {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "test authority");
        Authority(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    /// A certificate for loopback, and its key.
    fn issue(&self) -> (String, String) {
        let key = KeyPair::generate().unwrap();
        let certificate =
            CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &self.0);
        (certificate.unwrap().pem(), key.serialize_pem())
    }

    fn server(&self, asks_for_certificate: &str) -> Server {
        let folder = tempfile::tempdir().unwrap();
        let (certificate, key) = self.issue();
        let mut options = vec!["--tls-auth-clients".to_owned(), asks_for_certificate.to_owned()];
        for (option, pem) in [("ca-cert", self.0.pem()), ("cert", certificate), ("key", key)] {
            let path = folder.path().join(option);
            fs::write(&path, pem).unwrap();
            options.extend([format!("--tls-{option}-file"), path.display().to_string()]);
        }
        Server::start_tls(&options.iter().map(String::as_str).collect::<Vec<_>>()).unwrap()
    }
}

#[track_caller]
fn locks(builder: ClientBuilder) {
    let mutex = builder.lazy(true).connect().unwrap().mutex("job");
    let guard = mutex.try_lock().unwrap();
    assert!(mutex.try_lock().unwrap_err().is_busy());
    guard.release().unwrap();
}

#[test]
fn a_private_authority_is_trusted_only_when_it_is_given() {
    let authority = Authority::new();
    let server = authority.server("no");
    locks(patient([server.url()]).tls_ca(authority.0.pem()));

    let error = patient([server.url()]).tls_ca(Authority::new().0.pem()).connect().unwrap_err();
    assert_eq!(kinds(&error), [NodeErrorKind::Tls]);
    mentions(error, "certificate");
    assert!(patient([server.url()]).connect().unwrap_err().is_unavailable());
}

#[test]
fn a_client_certificate_is_presented_however_its_file_was_saved() {
    let authority = Authority::new();
    let server = authority.server("yes");
    let (certificate, key) = authority.issue();
    let savers: [fn(&str) -> String; 3] = [
        str::to_owned,
        |pem| format!("\u{feff}{}", pem.replace('\n', "\r\n")),
        |pem| format!("\n\n{pem}\n\n"),
    ];
    for save in savers {
        locks(
            patient([server.url()])
                .tls_ca(save(&authority.0.pem()))
                .tls_identity(save(&certificate), save(&key)),
        );
    }
    assert!(
        patient([server.url()]).tls_ca(authority.0.pem()).connect().unwrap_err().is_unavailable()
    );
}

#[test]
fn unusable_certificate_settings_are_refused() {
    let (certificate, key) = Authority::new().issue();
    let secure = || patient(["rediss://127.0.0.1:1"]).lazy(true);
    for (builder, cause) in [
        (secure().tls_ca("/etc/ca.pem"), "CA certificate is not"),
        (secure().tls_identity(key.clone(), certificate.clone()), "client certificate is not"),
        (secure().tls_identity(certificate.clone(), certificate.clone()), "client key is not"),
        (
            patient(["redis://127.0.0.1:1"]).lazy(true).tls_ca(certificate),
            "no node's URL starts with rediss://",
        ),
    ] {
        let error = builder.connect().unwrap_err();
        assert!(error.is_config());
        mentions(error, cause);
    }
}
