//! The socket between a job and its `qlock`, and what they say over it.
//!
//! A question is a line with the run's key, a line with its fencing token, and the text up to a
//! NUL. The answer is an exit status as one byte, and then the message.
//!
//! On Linux the socket has an abstract name, so it needs no folder that can be written and nothing
//! is left of it after a KILL. It serves only those who know a run's key, which is random and is in
//! that job's environment alone. On other systems it is in a private temporary folder.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

use tempfile::TempDir;

use crate::exit::{Exit, Failure};

/// No question or answer of ours is longer.
const LONGEST_MESSAGE: u64 = 16 * 1024;

pub struct Question {
    pub key: String,
    pub token: String,
    pub text: String,
}

/// Where the socket is. Dropping it removes the folder, if there is one.
pub struct Address {
    pub text: String,
    _folder: Option<TempDir>,
}

#[cfg(target_os = "linux")]
fn new_address() -> io::Result<Address> {
    Ok(Address { text: format!("qlock-{}", uuid::Uuid::new_v4().simple()), _folder: None })
}

#[cfg(target_os = "linux")]
fn resolve(address: &str) -> io::Result<SocketAddr> {
    use std::os::linux::net::SocketAddrExt;

    SocketAddr::from_abstract_name(address)
}

#[cfg(not(target_os = "linux"))]
fn new_address() -> io::Result<Address> {
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    let folder = tempfile::Builder::new().prefix("qlock-").permissions(private).tempdir()?;
    Ok(Address { text: folder.path().join("run").display().to_string(), _folder: Some(folder) })
}

#[cfg(not(target_os = "linux"))]
fn resolve(address: &str) -> io::Result<SocketAddr> {
    SocketAddr::from_pathname(address)
}

pub fn listen() -> io::Result<(UnixListener, Address)> {
    let address = new_address()?;
    Ok((UnixListener::bind_addr(&resolve(&address.text)?)?, address))
}

/// The job's side.
pub fn ask(address: &str, question: &Question, timeout: Duration) -> io::Result<Exit> {
    let Question { key, token, text } = question;
    let (mut stream, mut answer) = (UnixStream::connect_addr(&resolve(address)?)?, Vec::new());
    stream.set_read_timeout(Some(timeout))?;
    stream.write_all(format!("{key}\n{token}\n{text}\0").as_bytes())?;
    stream.take(LONGEST_MESSAGE).read_to_end(&mut answer)?;
    match answer.split_first() {
        None => Err(io::ErrorKind::UnexpectedEof.into()),
        Some((0, _)) => Ok(Ok(0)),
        Some((code, message)) => Ok(Err(Failure::new(*code, String::from_utf8_lossy(message)))),
    }
}

/// A question that was cut short is none, so that half a text is never stored.
pub fn read_question(stream: &UnixStream, timeout: Duration) -> Option<Question> {
    let mut bytes = Vec::new();
    stream.set_read_timeout(Some(timeout)).ok()?;
    BufReader::new(stream.take(LONGEST_MESSAGE)).read_until(0, &mut bytes).ok()?;
    let mut parts = str::from_utf8(&bytes).ok()?.strip_suffix('\0')?.splitn(3, '\n');
    let mut next = || parts.next().map(String::from);
    Some(Question { key: next()?, token: next()?, text: next()? })
}

/// A job that has stopped listening needs no answer.
pub fn answer(mut stream: &UnixStream, result: Result<(), Failure>) {
    let (code, message) = match result {
        Ok(()) => (0, String::new()),
        Err(failure) => (failure.code, failure.message),
    };
    let _ = stream.write_all(&[&[code], message.as_bytes()].concat());
}
