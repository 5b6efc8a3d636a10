//! Opens TCP and Unix sockets, and reads replies from them with the `redis` crate's parser.
//!
//! The crate's own connections cannot limit the size of a reply or take our TLS settings, which is
//! why we open the sockets ourselves.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::time::Duration;

use redis::{Parser, Value, cmd};

use super::reply_limit::ReplyLimit;
use super::stream::{LISTENING_STEP, PING_EVERY, Stream};
use crate::clock;
use crate::format::fault::{Fault, NodeErrorKind};

/// A TCP, TLS or Unix socket.
pub(crate) trait Socket: Read + Write + Send + 'static {
    /// Sets the timeout of each read and each write.
    fn set_timeout(&self, timeout: Duration) -> io::Result<()>;
}

impl Socket for TcpStream {
    fn set_timeout(&self, timeout: Duration) -> io::Result<()> {
        self.set_read_timeout(Some(timeout)).and(self.set_write_timeout(Some(timeout)))
    }
}

#[cfg(unix)]
impl Socket for std::os::unix::net::UnixStream {
    fn set_timeout(&self, timeout: Duration) -> io::Result<()> {
        self.set_read_timeout(Some(timeout)).and(self.set_write_timeout(Some(timeout)))
    }
}

pub(crate) fn tcp(address: SocketAddr, timeout: Duration) -> Result<TcpStream, Fault> {
    let socket = TcpStream::connect_timeout(&address, timeout)?;
    socket.set_nodelay(true)?;
    Ok(socket)
}

#[cfg(unix)]
pub(crate) fn unix(path: &Path) -> Result<SocketStream, Fault> {
    Ok(SocketStream::new(std::os::unix::net::UnixStream::connect(path)?))
}

#[cfg(not(unix))]
pub(crate) fn unix(_: &Path) -> Result<SocketStream, Fault> {
    Err(Fault::new(NodeErrorKind::Unsuitable, "this system has no Unix sockets"))
}

/// A [`Stream`] over one of our own sockets.
pub(crate) struct SocketStream {
    socket: ReplyLimit<Box<dyn Socket>>,
    parser: Parser,
}

impl SocketStream {
    pub(crate) fn new(socket: impl Socket) -> SocketStream {
        SocketStream { socket: ReplyLimit::new(Box::new(socket)), parser: Parser::new() }
    }
}

impl Stream for SocketStream {
    fn send(&mut self, packed: &[u8]) -> Result<(), Fault> {
        self.socket.inner.write_all(packed)?;
        Ok(self.socket.inner.flush()?)
    }

    fn receive(&mut self) -> Result<Value, Fault> {
        let reply = self.parser.parse_value(&mut self.socket);
        let reply = reply.map_err(|error| self.socket.excess().unwrap_or_else(|| error.into()))?;
        // Only a whole reply restarts the count, because the parser keeps its bytes after a
        // timeout.
        self.socket.start_next_reply();
        Ok(reply)
    }

    fn set_timeout(&mut self, timeout: Duration) -> Result<(), Fault> {
        Ok(self.socket.inner.set_timeout(timeout)?)
    }

    fn listen(
        &mut self,
        timeout: Duration,
        hear: &mut dyn FnMut(&[u8]) -> bool,
    ) -> Result<(), Fault> {
        self.set_timeout(LISTENING_STEP)?;
        let (mut heard, mut pinged, mut text) = (clock::now(), None, None::<Vec<u8>>);
        while hear(&text.take().unwrap_or_default()) {
            // A timeout in the middle of a message loses nothing, because the parser keeps its
            // bytes.
            match self.receive() {
                // Any reply shows that the server is alive, even one that refuses the ping.
                Ok(message) => (heard, pinged, text) = (clock::now(), None, payload(message)),
                Err(fault) if fault.kind != NodeErrorKind::Timeout => return Err(fault),
                Err(fault) => match pinged {
                    Some(at) if clock::has_passed(at + timeout) => return Err(fault),
                    None if clock::has_passed(heard + PING_EVERY) => {
                        self.send(&cmd("PING").get_packed_command())?;
                        pinged = Some(clock::now());
                    }
                    _ => {}
                },
            }
        }
        Ok(())
    }
}

fn payload(message: Value) -> Option<Vec<u8>> {
    redis::Msg::from_owned_value(message)?.get_payload().ok()
}
