//! Lets the `redis` crate make the connection, for an application that gave its own client. That
//! client's TLS settings are private to the crate, so our own sockets cannot use them.

use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use redis::{Connection, ConnectionAddr, ConnectionInfo, RedisConnectionInfo, Value};

use super::stream::{LISTENING_STEP, PING_EVERY, Stream};
use crate::clock;
use crate::format::fault::{Fault, NodeErrorKind};
use crate::transport::url::address_map::HostPort;

/// Connects to `host_port` with the application's `settings`. Their login is left out, because our
/// own handshake signs in.
pub(crate) fn connect(
    settings: &ConnectionInfo,
    host_port: &HostPort,
    timeout: Duration,
) -> Result<Connection, Fault> {
    let mut address = settings.addr().clone();
    if let ConnectionAddr::TcpTls { host, port, .. } = &mut address {
        (*host, *port) = (host_port.host.clone(), host_port.port);
    }
    let server = settings
        .clone()
        .set_addr(address)
        .set_redis_settings(RedisConnectionInfo::default().set_skip_set_lib_name())
        .set_tcp_settings(settings.tcp_settings().clone().set_nodelay(true));
    let connect = || redis::Client::open(server)?.get_connection_with_timeout(timeout);
    let message = "the redis crate panicked: install a rustls CryptoProvider for it";
    Ok(catch_unwind(AssertUnwindSafe(connect))
        .map_err(|_| Fault::new(NodeErrorKind::Tls, message))??)
}

impl Stream for Connection {
    fn send(&mut self, packed: &[u8]) -> Result<(), Fault> {
        Ok(self.send_packed_command(packed)?)
    }

    fn receive(&mut self) -> Result<Value, Fault> {
        Ok(self.recv_response()?)
    }

    fn set_timeout(&mut self, timeout: Duration) -> Result<(), Fault> {
        self.set_read_timeout(Some(timeout))?;
        Ok(self.set_write_timeout(Some(timeout))?)
    }

    fn listen(
        &mut self,
        timeout: Duration,
        hear: &mut dyn FnMut(&[u8]) -> bool,
    ) -> Result<(), Fault> {
        // Dropping a `PubSub` would wait for the server to unsubscribe us. It is never dropped, and
        // the caller closes the connection instead.
        let mut messages = ManuallyDrop::new(self.as_pubsub());
        messages.set_read_timeout(Some(LISTENING_STEP))?;
        let (mut heard, mut text) = (clock::now(), None::<Vec<u8>>);
        while hear(&text.take().unwrap_or_default()) {
            match messages.get_message() {
                Ok(message) => (heard, text) = (clock::now(), message.get_payload().ok()),
                Err(error) if !error.is_timeout() => return Err(error.into()),
                Err(_) if clock::has_passed(heard + PING_EVERY) => {
                    messages.set_read_timeout(Some(timeout))?;
                    match messages.ping::<Value>() {
                        // An error with a code came from the server, which shows that it is alive.
                        Err(error) if error.code().is_none() => return Err(error.into()),
                        _ => messages.set_read_timeout(Some(LISTENING_STEP))?,
                    }
                    heard = clock::now();
                }
                Err(_) => {}
            }
        }
        Ok(())
    }
}
