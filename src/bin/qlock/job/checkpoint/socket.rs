//! The socket between a job and its `qlock`, and what they say over it.
//!
//! A request is a line with the run's secret, a line with its fencing token, and the text up to a
//! NUL. The reply is an exit status as one byte, and then the message.
//!
//! On Linux the socket has an abstract name, so it needs no folder that can be written and nothing
//! is left of it after a KILL. It serves only those who know a run's secret, which is random and is
//! in that job's environment alone. On other systems it is in a private temporary folder.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

use tempfile::TempDir;

use crate::exit::{Exit, Failure};
use crate::output::millis;

/// No request or reply of ours is longer, so no more than this is read.
const LONGEST_MESSAGE: u64 = 16 * 1024;

/// What a job needs to reach its run. As text, it is `SECRET LEASE-IN-MILLISECONDS SOCKET`.
pub struct RunAddress {
    pub secret: String,
    /// The job waits no longer than this for a reply, because its lock would be lost by then.
    pub lease: Duration,
    pub socket: String,
}

impl RunAddress {
    pub fn parse(text: &str) -> Option<RunAddress> {
        let (secret, rest) = text.split_once(' ')?;
        let (lease, socket) = rest.split_once(' ')?;
        let lease = Duration::from_millis(lease.parse().ok().filter(|millis| *millis > 0)?);
        Some(RunAddress { secret: secret.into(), lease, socket: socket.into() })
    }
}

impl fmt::Display for RunAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.secret, millis(self.lease), self.socket)
    }
}

pub struct CheckpointRequest {
    pub secret: String,
    pub token: String,
    pub text: String,
}

/// Where the socket is. Dropping this removes the socket's folder, if it has one.
pub struct SocketName {
    pub text: String,
    _folder: Option<TempDir>,
}

#[cfg(target_os = "linux")]
fn new_name() -> io::Result<SocketName> {
    Ok(SocketName { text: format!("qlock-{}", uuid::Uuid::new_v4().simple()), _folder: None })
}

#[cfg(target_os = "linux")]
fn resolve(name: &str) -> io::Result<SocketAddr> {
    use std::os::linux::net::SocketAddrExt;

    SocketAddr::from_abstract_name(name)
}

#[cfg(not(target_os = "linux"))]
fn new_name() -> io::Result<SocketName> {
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    let folder = tempfile::Builder::new().prefix("qlock-").permissions(private).tempdir()?;
    Ok(SocketName { text: folder.path().join("run").display().to_string(), _folder: Some(folder) })
}

#[cfg(not(target_os = "linux"))]
fn resolve(name: &str) -> io::Result<SocketAddr> {
    SocketAddr::from_pathname(name)
}

pub fn listen() -> io::Result<(UnixListener, SocketName)> {
    let name = new_name()?;
    Ok((UnixListener::bind_addr(&resolve(&name.text)?)?, name))
}

/// Sends a checkpoint from inside a job, and returns the reply.
pub fn send_checkpoint(run: &RunAddress, token: &str, text: &str) -> io::Result<Exit> {
    let mut stream = UnixStream::connect_addr(&resolve(&run.socket)?)?;
    stream.set_read_timeout(Some(run.lease))?;
    stream.write_all(format!("{}\n{token}\n{text}\0", run.secret).as_bytes())?;
    let mut reply = Vec::new();
    stream.take(LONGEST_MESSAGE).read_to_end(&mut reply)?;
    match reply.split_first() {
        None => Err(io::ErrorKind::UnexpectedEof.into()),
        Some((0, _)) => Ok(Ok(0)),
        Some((code, message)) => Ok(Err(Failure::new(*code, String::from_utf8_lossy(message)))),
    }
}

/// Returns `None` for a request that was cut short, so that half a text is never stored.
pub fn read_request(stream: &UnixStream, timeout: Duration) -> Option<CheckpointRequest> {
    let mut bytes = Vec::new();
    stream.set_read_timeout(Some(timeout)).ok()?;
    BufReader::new(stream.take(LONGEST_MESSAGE)).read_until(0, &mut bytes).ok()?;
    let mut parts = str::from_utf8(&bytes).ok()?.strip_suffix('\0')?.splitn(3, '\n');
    let mut next = || parts.next().map(String::from);
    Some(CheckpointRequest { secret: next()?, token: next()?, text: next()? })
}

/// Sends the reply. A failed write is ignored, because a job that has stopped listening needs no
/// reply.
pub fn write_reply(mut stream: &UnixStream, result: Result<(), Failure>) {
    let (code, message) = match result {
        Ok(()) => (0, String::new()),
        Err(failure) => (failure.code, failure.message),
    };
    let _ = stream.write_all(&[&[code], message.as_bytes()].concat());
}
