//! TLS with a private certificate authority and client certificates.

use std::{fs, io};

use quorumlock::testing::Server;
use quorumlock::{ClientBuilder, NodeErrorKind};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::support::*;

type Start = fn(&[&str]) -> io::Result<Server>;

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
        self.start(Server::start_tls, &["--tls-auth-clients", asks_for_certificate])
    }

    fn start(&self, start: Start, options: &[&str]) -> Server {
        let folder = tempfile::tempdir().unwrap();
        let (certificate, key) = self.issue();
        let mut options = options.iter().map(|option| (*option).to_owned()).collect::<Vec<_>>();
        for (option, pem) in [("ca-cert", self.0.pem()), ("cert", certificate), ("key", key)] {
            let path = folder.path().join(option);
            fs::write(&path, pem).unwrap();
            options.extend([format!("--tls-{option}-file"), path.display().to_string()]);
        }
        start(&options.iter().map(String::as_str).collect::<Vec<_>>()).unwrap()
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

#[test]
fn sentinels_and_clusters_are_reached_through_it_too() {
    let authority = Authority::new();
    // Each is set up through its plain port, and speaks TLS on the port that a dead server keeps free.
    let with_both = |start: Start, options: &[&str]| {
        let mut spare = Server::start().unwrap();
        spare.kill().unwrap();
        let port = spare.port().to_string();
        let tls = ["--tls-auth-clients", "no", "--tls-port", &port];
        (authority.start(start, &[&tls, options].concat()), port, spare)
    };

    let primary = authority.server("no");
    let (sentinel, port, _spare) = with_both(Server::start_sentinel, &["--tls-replication", "yes"]);
    sentinel.run(&["SENTINEL", "MONITOR", "locks", "127.0.0.1", &primary.port().to_string(), "1"]);
    locks(patient([format!("rediss+sentinel://127.0.0.1:{port}/locks")]).tls_ca(authority.0.pem()));

    // A member takes one more port, which may be in use.
    let start_member = |options: &[&str]| {
        (0..5).fold(Server::start_with(options), |so_far, _| {
            so_far.or_else(|_| Server::start_with(options))
        })
    };
    let (member, port, _spare) = with_both(start_member, &["--cluster-enabled", "yes"]);
    member.run(&["CONFIG", "SET", "cluster-require-full-coverage", "no"]);
    let slot: u16 = member.query(&["CLUSTER", "KEYSLOT", "{locks}"]);
    member.run(&["CLUSTER", "ADDSLOTS", &slot.to_string()]);
    eventually("the cluster forms", || {
        member.query::<String>(&["CLUSTER", "INFO"]).contains("state:ok")
    });
    let url = format!("rediss+cluster://127.0.0.1:{port}");
    locks(patient([url]).prefix("{locks}:").tls_ca(authority.0.pem()));
}
