//! Sets up TLS for `rediss://` nodes. It brings its own cryptography provider, so that it neither
//! needs nor changes the application's process-wide one.

mod certificate;
pub(crate) mod pem;
mod verifier;

use std::io;
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use rustls::client::Resumption;
use rustls::crypto::ring;
use rustls::pki_types::ServerName;
use rustls::sign::SingleCertAndKey;
use rustls::{CertificateError, ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use self::verifier::{Authorities, Verifier};
use crate::format::fault::{Fault, NodeErrorKind};
use crate::format::invalid::Invalid;
use crate::text::printable;
use crate::transport::connection::socket::{self, Socket};
use crate::transport::url::login::Secret;

/// The TLS settings as the user gave them. Certificates and keys are PEM text.
#[derive(Clone, Default)]
pub(crate) struct TlsSettings {
    pub(crate) ca: Option<Vec<u8>>,
    pub(crate) identity: Option<(Vec<u8>, Secret<Vec<u8>>)>,
    pub(crate) server_name: Option<String>,
    pub(crate) is_insecure: bool,
}

/// The TLS settings once they have been read and checked, from which connections are made.
pub(crate) struct Tls {
    /// Each connection clones this and adds a verifier, because the accepted names differ by
    /// server.
    config: ClientConfig,
    authorities: Arc<Authorities>,
}

type TlsStream = StreamOwned<ClientConnection, TcpStream>;

impl Socket for TlsStream {
    fn set_timeout(&self, timeout: Duration) -> io::Result<()> {
        self.sock.set_timeout(timeout)
    }
}

impl TlsSettings {
    pub(crate) fn is_given(&self) -> bool {
        self.ca.is_some()
            || self.identity.is_some()
            || self.server_name.is_some()
            || self.is_insecure
    }
}

impl Tls {
    pub(crate) fn new(settings: &TlsSettings) -> Result<Tls, Invalid> {
        let authorities = match (&settings.ca, settings.is_insecure) {
            (Some(_), true) => {
                return Err(Invalid::new(
                    "give a TLS CA certificate or turn the check off, and not both",
                ));
            }
            (Some(ca), false) => Authorities::given(pem::authorities(ca)?)?,
            (None, true) => Authorities::Anyone,
            (None, false) => Authorities::System(Default::default()),
        };
        #[allow(deprecated, reason = "it has no post-quantum key exchange, but builds in seconds")]
        let builder = ClientConfig::builder_with_provider(Arc::new(ring::default_provider()))
            .with_safe_default_protocol_versions()
            .map_err(|error| Invalid::new(format!("TLS cannot be set up: {error}")))?
            .with_root_certificates(RootCertStore::empty());
        let mut config = match &settings.identity {
            Some((chain, key)) => builder.with_client_cert_resolver(Arc::new(
                SingleCertAndKey::from(pem::identity(chain, &key.0)?),
            )),
            None => builder.with_no_client_auth(),
        };
        config.resumption = Resumption::disabled();
        Ok(Tls { config, authorities: Arc::new(authorities) })
    }

    pub(crate) fn trusts_anyone(&self) -> bool {
        matches!(*self.authorities, Authorities::Anyone)
    }

    /// Shakes hands with a server whose certificate must have one of `names`.
    pub(crate) fn secure(
        &self,
        socket: TcpStream,
        names: &[String],
        timeout: Duration,
    ) -> Result<TlsStream, Fault> {
        self.shake_hands(socket, names, timeout).map_err(|error| match cause(&error) {
            Some(cause) => Fault::new(NodeErrorKind::Tls, explained(cause)),
            None => Fault::from(error).of("the TLS handshake"),
        })
    }

    fn shake_hands(
        &self,
        mut socket: TcpStream,
        names: &[String],
        timeout: Duration,
    ) -> io::Result<TlsStream> {
        let names: Vec<_> = names.iter().filter_map(|name| name.clone().try_into().ok()).collect();
        let unnamed =
            || rustls::Error::General("its host is no name that a certificate can have".into());
        let sent: ServerName<'_> =
            names.first().cloned().ok_or_else(|| io::Error::other(unnamed()))?;
        let mut config = self.config.clone();
        let verifier = Verifier::new(&self.authorities, names, config.crypto_provider());
        config.dangerous().set_certificate_verifier(Arc::new(verifier));
        let mut connection =
            ClientConnection::new(config.into(), sent).map_err(io::Error::other)?;
        socket.set_timeout(timeout)?;
        while connection.is_handshaking() {
            connection.complete_io(&mut socket)?;
        }
        Ok(StreamOwned::new(connection, socket))
    }
}

pub(crate) fn check_server_name(name: &str) -> Result<(), Invalid> {
    ServerName::try_from(name).map(drop).map_err(|_| {
        Invalid::new(
            "the TLS server name is not a host name or an IP address: give it with no port",
        )
    })
}

/// Returns whether a TLS server is at `address`, in order to explain why a `redis://` connection
/// failed. Only a handshake is sent, so the certificate need not be checked.
pub(crate) fn is_spoken(address: SocketAddr, timeout: Duration) -> bool {
    let tls = Tls::new(&TlsSettings { is_insecure: true, ..TlsSettings::default() });
    let (Ok(tls), Ok(socket)) = (tls, socket::tcp(address, timeout)) else { return false };
    match tls.shake_hands(socket, &[address.ip().to_string()], timeout) {
        Ok(_) => true,
        Err(error) => matches!(cause(&error), Some(rustls::Error::AlertReceived(_))),
    }
}

fn cause(error: &io::Error) -> Option<&rustls::Error> {
    error.get_ref()?.downcast_ref()
}

fn explained(error: &rustls::Error) -> String {
    use CertificateError::*;

    printable(match error {
        rustls::Error::InvalidMessage(_) => "it speaks no TLS: start its URL with redis://".into(),
        rustls::Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }) => {
            format!("{error} (give the certificate's name as tls_server_name or --tls-server-name)")
        }
        rustls::Error::InvalidCertificate(UnknownIssuer) => {
            format!(
                "{error} (give its authority, or the certificate itself, as tls_ca or --tls-ca)"
            )
        }
        _ => error.to_string(),
    })
}
