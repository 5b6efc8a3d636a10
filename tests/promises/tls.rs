//! TLS with the certificates that people have.

use std::net::TcpListener;
use std::sync::Arc;
use std::{fs, io, thread};

use base64::prelude::{BASE64_STANDARD, Engine};
use log::Level;
use quorumlock::testing::Server;
use quorumlock::{ClientBuilder, NodeErrorKind};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, GeneralSubtree, IsCa, KeyPair,
    NameConstraints, SigningKey,
};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ServerConfig, ServerConnection};
use x509_cert::der::asn1::BitString;
use x509_cert::der::{Any, Decode, Encode, Tagged};

use crate::support::*;

type Start = fn(&[&str]) -> io::Result<Server>;

/// A certificate and its key, as PEM.
type Identity = (String, String);

struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A certificate that lists `names`, or has only the common name `common.test`.
fn named(names: &[&str]) -> CertificateParams {
    let mut params =
        CertificateParams::new(names.iter().map(|name| (*name).into()).collect::<Vec<_>>())
            .unwrap();
    params.distinguished_name.push(DnType::CommonName, "common.test");
    params
}

fn expired(params: CertificateParams) -> CertificateParams {
    let mut params = params;
    params.not_after = rcgen::date_time_ymd(2001, 1, 1);
    params
}

impl Authority {
    fn new() -> Authority {
        Authority::with(CertificateParams::default())
    }

    fn with(mut params: CertificateParams) -> Authority {
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "test authority");
        Authority(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    /// A certificate for loopback.
    fn issue(&self) -> Identity {
        self.sign(named(&["127.0.0.1"]))
    }

    fn sign(&self, params: CertificateParams) -> Identity {
        let key = KeyPair::generate().unwrap();
        (params.signed_by(&key, &self.0).unwrap().pem(), key.serialize_pem())
    }

    /// As `openssl x509 -req` does with no extensions.
    fn sign_version_1(&self, params: CertificateParams) -> Identity {
        let key = KeyPair::generate().unwrap();
        let whole = params.signed_by(&key, &self.0).unwrap();
        let mut parts = Vec::<Any>::from_der(whole.der()).unwrap();
        let mut fields: Vec<Any> = parts[0].decode_as().unwrap();
        fields.retain(|field| !field.tag().is_context_specific());
        let signed = fields.to_der().unwrap();
        let signature = BitString::from_bytes(&self.0.key().sign(&signed).unwrap()).unwrap();
        (parts[0], parts[2]) =
            (Any::from_der(&signed).unwrap(), Any::encode_from(&signature).unwrap());
        let text = BASE64_STANDARD.encode(parts.to_der().unwrap());
        let lines: Vec<_> = text.as_bytes().chunks(64).map(String::from_utf8_lossy).collect();
        let pem = format!(
            "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n",
            lines.join("\n")
        );
        (pem, key.serialize_pem())
    }

    fn server(&self, asks_for_certificate: &str) -> Server {
        self.start(Server::start_tls, self.issue(), &["--tls-auth-clients", asks_for_certificate])
    }

    fn server_with(&self, identity: Identity) -> Server {
        self.start(Server::start_tls, identity, &["--tls-auth-clients", "no"])
    }

    fn start(&self, start: Start, identity: Identity, options: &[&str]) -> Server {
        self.try_start(start, identity, options).unwrap()
    }

    fn try_start(
        &self,
        start: Start,
        (certificate, key): Identity,
        options: &[&str],
    ) -> io::Result<Server> {
        let folder = tempfile::tempdir().unwrap();
        let mut options = options.iter().map(|option| (*option).to_owned()).collect::<Vec<_>>();
        for (option, pem) in [("ca-cert", self.0.pem()), ("cert", certificate), ("key", key)] {
            let path = folder.path().join(option);
            fs::write(&path, pem).unwrap();
            options.extend([format!("--tls-{option}-file"), path.display().to_string()]);
        }
        start(&options.iter().map(String::as_str).collect::<Vec<_>>())
    }

    fn trusted_for(&self, server: &Server) -> ClientBuilder {
        patient([server.url()]).tls_ca(self.0.pem())
    }
}

#[track_caller]
fn refused(builder: ClientBuilder, cause: &str) {
    let error = builder.connect().unwrap_err();
    assert_eq!(kinds(&error), [NodeErrorKind::Tls], "{error}");
    mentions(error, cause);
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
    let savers: [fn(&str) -> String; 4] = [
        str::to_owned,
        |pem| format!("\u{feff}{}", pem.replace('\n', "\r\n")),
        |pem| format!("\n\n{pem}\n\n"),
        |pem| format!("Bag Attributes\n  {}", pem.replace('\n', " \n  ")),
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
        (secure().tls_identity(certificate.clone(), Authority::new().issue().1), "not the key of"),
        (secure().tls_server_name("host:6379"), "with no port"),
        (secure().tls_ca(certificate.clone()).tls_insecure(true), "not both"),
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
fn a_certificate_for_another_name_is_accepted_only_when_that_name_is_given() {
    let authority = Authority::new();
    let server = authority.server_with(authority.sign(named(&["*.cache.test"])));
    refused(authority.trusted_for(&server), "--tls-server-name");
    locks(authority.trusted_for(&server).tls_server_name("one.cache.test"));
    // The common name counts only where no name is listed.
    refused(authority.trusted_for(&server).tls_server_name("common.test"), "not valid for name");

    let url = server.url() + "?tls_server_name=one.cache.test&ssl_cert_reqs=CERT_REQUIRED";
    locks(patient([url]).tls_ca(authority.0.pem()).tls_server_name("other.test"));
    let for_loopback = authority.server("no");
    refused(
        authority.trusted_for(&for_loopback).tls_server_name("other.test"),
        "not valid for name",
    );
}

#[test]
fn a_certificate_that_is_its_own_authority_is_trusted_while_it_is_valid_and_for_its_names() {
    let as_server = |own: &Authority| own.server_with((own.0.pem(), own.0.key().serialize_pem()));
    let own = Authority::with(named(&["127.0.0.1"]));
    let server = as_server(&own);
    locks(own.trusted_for(&server));
    refused(own.trusted_for(&server).tls_server_name("other.test"), "not valid for name");
    refused(Authority::with(named(&["127.0.0.1"])).trusted_for(&server), "--tls-ca");

    let old = Authority::with(expired(named(&["127.0.0.1"])));
    refused(old.trusted_for(&as_server(&old)), "Expired");
}

#[test]
fn a_certificate_with_only_a_common_name_or_of_version_1_is_checked_like_any_other() {
    let (authority, impostor) = (Authority::new(), Authority::new());
    for sign in [Authority::sign, Authority::sign_version_1] {
        let client = |server: &Server| {
            let (certificate, key) = sign(&authority, named(&[]));
            authority
                .trusted_for(server)
                .tls_identity(certificate, key)
                .tls_server_name("Common.test")
        };
        for version in ["TLSv1.2", "TLSv1.3"] {
            let options = ["--tls-protocols", version];
            let server = authority.start(Server::start_tls, sign(&authority, named(&[])), &options);
            locks(client(&server));
            refused(client(&server).tls_server_name("other.test"), "common.test");
        }
        refused(client(&authority.server_with(sign(&impostor, named(&[])))), "certificate");
        refused(client(&authority.server_with(sign(&authority, expired(named(&[]))))), "xpired");
    }
}

#[test]
fn a_server_that_shows_a_good_certificate_without_having_its_key_is_refused() {
    let authority = Authority::new();
    for sign in [Authority::sign, Authority::sign_version_1] {
        for version in rustls::ALL_VERSIONS {
            let (stolen, _) = sign(&authority, named(&[]));
            let other = PrivateKeyDer::from_pem_slice(authority.issue().1.as_bytes()).unwrap();
            let shown = CertifiedKey::new(
                vec![CertificateDer::from_pem_slice(stolen.as_bytes()).unwrap()],
                rustls::crypto::ring::sign::any_supported_type(&other).unwrap(),
            );
            #[allow(deprecated, reason = "so is the only provider that it could be given")]
            let config = ServerConfig::builder_with_protocol_versions(&[version])
                .with_no_client_auth()
                .with_cert_resolver(Arc::new(SingleCertAndKey::from(shown)));
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let url = format!("rediss://{}", listener.local_addr().unwrap());
            thread::spawn(move || {
                let mut server = ServerConnection::new(config.into()).unwrap();
                server.complete_io(&mut listener.accept().unwrap().0)
            });
            let builder = patient([url]).tls_ca(authority.0.pem());
            refused(builder.tls_server_name("common.test"), "BadSignature");
        }
    }
}

#[test]
fn a_common_name_does_not_get_round_an_authoritys_limits_on_names() {
    let mut params = CertificateParams::default();
    let permitted_subtrees = vec![GeneralSubtree::DnsName("inside.test".into())];
    params.name_constraints =
        Some(NameConstraints { permitted_subtrees, excluded_subtrees: vec![] });
    let limited = Authority::with(params);
    for sign in [Authority::sign, Authority::sign_version_1] {
        let server = limited.server_with(sign(&limited, named(&[])));
        refused(limited.trusted_for(&server).tls_server_name("common.test"), "certificate");
    }
}

#[test]
fn the_check_is_turned_off_only_by_its_setting_and_with_a_warning() {
    logs::record();
    let server = Authority::new().server("no");
    locks(patient([server.url()]).tls_insecure(true));
    logs::written(&format!("node 127.0.0.1:{} is not checked", server.port()), Level::Warn);
}

#[test]
fn the_wrong_scheme_for_a_port_is_answered_with_the_right_one() {
    let (secure, plain) = (Authority::new().server("yes"), Server::start().unwrap());
    let url = secure.url().replace("rediss", "redis");
    refused(patient([&url]), "start its URL with rediss://");
    refused(patient([&url]).password("word"), "start its URL with rediss://");
    // A plain server answers the handshake only if that happens to have a line end.
    let client = hasty([plain.url().replace("redis", "rediss")]).lazy(true).connect().unwrap();
    eventually("it is told", || {
        client.mutex("job").try_lock().unwrap_err().to_string().contains(" redis://")
    });
}

#[test]
fn no_process_wide_provider_is_installed_and_the_applications_own_tls_client_is_used_as_it_is() {
    if !child::is_child() {
        return child::Child::spawn(&mut child::command(&[])).succeeds();
    }
    let authority = Authority::new();
    let server = authority.server("no");
    locks(authority.trusted_for(&server));
    assert!(CryptoProvider::get_default().is_none());

    let own = |trusted: &Authority| {
        let files =
            redis::TlsCertificates { client_tls: None, root_cert: Some(trusted.0.pem().into()) };
        let client = redis::Client::build_with_tls(server.url(), files).unwrap();
        ClientBuilder::from_redis([client]).node_timeout(AMPLE).connect_timeout(AMPLE)
    };
    locks(own(&authority));
    refused(own(&Authority::new()), "certificate");
}

#[test]
fn sentinels_and_clusters_that_point_to_an_address_are_checked_against_the_name_that_was_given() {
    let authority = Authority::new();
    let by_name = || authority.sign(named(&["localhost"]));
    // Each is set up through its plain port, and speaks TLS on the port that a dead server keeps free.
    // A cluster member takes one more port, which may be in use.
    let with_both = |start: Start, options: &[&str]| {
        let attempt = |_| {
            let mut spare = Server::start().unwrap();
            spare.kill().unwrap();
            let port = spare.port().to_string();
            let tls = ["--tls-auth-clients", "no", "--tls-port", &port];
            Some((
                authority.try_start(start, by_name(), &[&tls, options].concat()).ok()?,
                port,
                spare,
            ))
        };
        (0..10).find_map(attempt).unwrap()
    };

    let (sentinel, port, _spare) = with_both(Server::start_sentinel, &["--tls-replication", "yes"]);
    let group = |service: &str, identity| {
        let primary = authority.server_with(identity);
        sentinel.run(&[
            "SENTINEL",
            "MONITOR",
            service,
            "127.0.0.1",
            &primary.port().to_string(),
            "1",
        ]);
        let url = format!("rediss+sentinel://localhost:{port}/{service}");
        (patient([url]).tls_ca(authority.0.pem()), primary)
    };
    for (service, identity) in [("by-name", by_name()), ("by-address", authority.issue())] {
        let (builder, _primary) = group(service, identity);
        locks(builder);
    }
    let (builder, _primary) = group("other", authority.sign(named(&["other.test"])));
    refused(builder.clone(), "its primary 127.0.0.1");
    locks(builder.tls_server_name("other.test"));

    let options = [
        "--cluster-enabled",
        "yes",
        "--tls-cluster",
        "yes",
        "--cluster-require-full-coverage",
        "no",
    ];
    let [(owner, owners_port, _first), (other, port, _second)] =
        [(); 2].map(|()| with_both(Server::start_with, &options));
    let slot: u16 = owner.query(&["CLUSTER", "KEYSLOT", "{locks}"]);
    owner.run(&["CLUSTER", "ADDSLOTS", &slot.to_string()]);
    other.run(&["CLUSTER", "MEET", "127.0.0.1", &owners_port]);
    eventually("the cluster forms", || {
        [&owner, &other]
            .iter()
            .all(|member| member.query::<String>(&["CLUSTER", "INFO"]).contains("state:ok"))
    });
    let url = format!("rediss+cluster://localhost:{port}");
    let builder = patient([url]).prefix("{locks}:").tls_ca(authority.0.pem());
    builder.clone().init().unwrap();
    locks(builder);
}
