//! One connection to a server.

use std::time::Duration;

use redis::{Cmd, Connection, ConnectionInfo, FromRedisValue, Value, cmd};

use super::address::Login;
use super::fault::{Fault, NodeErrorKind};
use super::roster::Identity;
use super::route::Voucher;
use super::wire::Call;
use crate::clock::{self, Moment};

pub(super) struct Link {
    pub(super) connection: Connection,
    pub(super) identity: Identity,
    pub(super) voucher: Option<Box<Voucher>>,
    pub(super) last_used: Moment,
    /// After a failed read or write, replies can no longer be paired with requests.
    pub(super) broken: bool,
}

impl Link {
    pub(super) fn connect(server: &ConnectionInfo, timeout: Duration) -> Result<Link, Fault> {
        let link = Link {
            connection: redis::Client::open(server.clone())?
                .get_connection_with_timeout(timeout)?,
            identity: Identity::default(),
            voucher: None,
            last_used: Moment::now(),
            broken: false,
        };
        link.set_timeout(timeout)?;
        Ok(link)
    }

    /// Signs in, and sends `more` in the same round trip. Its replies are left to be received.
    pub(super) fn sign_in(&mut self, login: &Login, more: &[u8]) -> Result<(), Fault> {
        if login.username.is_none() && login.password.is_none() {
            return if more.is_empty() { Ok(()) } else { self.send(more) };
        }
        let username = login.username.as_ref().map(|name| &name.0);
        let password = login.password.as_ref().map_or("", |word| &word.0);
        self.send(&[&cmd("AUTH").arg(username).arg(password).get_packed_command(), more].concat())?;
        accepted(self.receive()?).map(drop).map_err(sign_in_fault)
    }

    /// Runs one command.
    pub(super) fn query<T: FromRedisValue>(&mut self, command: &Cmd) -> Result<T, Fault> {
        self.send(&command.get_packed_command())?;
        redis::from_redis_value(accepted(self.receive()?)?).map_err(|_| Fault::protocol())
    }

    pub(super) fn set_timeout(&self, timeout: Duration) -> Result<(), Fault> {
        self.connection.set_read_timeout(Some(timeout))?;
        Ok(self.connection.set_write_timeout(Some(timeout))?)
    }

    pub(super) fn send(&mut self, packed: &[u8]) -> Result<(), Fault> {
        let sent = self.connection.send_packed_command(packed);
        self.broken |= sent.is_err();
        Ok(sent?)
    }

    pub(super) fn receive(&mut self) -> Result<Value, Fault> {
        let reply = self.connection.recv_response();
        self.broken |= reply.is_err();
        self.last_used = Moment::now();
        Ok(reply?)
    }

    /// Checks that the server is still there. An error reply shows that too.
    pub(super) fn ping(&mut self) -> Result<(), Fault> {
        self.send(&cmd("PING").get_packed_command())?;
        self.receive().map(drop)
    }

    /// Waits until `wanted` replicas have all that this connection has written.
    pub(super) fn replicate(&mut self, wanted: u8, timeout: Duration) -> Result<(), Fault> {
        let count: u64 = self.query(cmd("WAIT").arg(wanted).arg(clock::millis(timeout)))?;
        if count < wanted.into() {
            let message = format!("only {count} of {wanted} replicas confirmed in time");
            return Err(Fault::new(NodeErrorKind::Unreplicated, message));
        }
        Ok(())
    }

    /// Runs a call of the batch script. If it fails and the link is not broken, the server refused it.
    pub(super) fn run(&mut self, call: &Call) -> Result<Vec<Value>, Fault> {
        self.send(&call.by_digest())?;
        let mut reply = self.receive()?;
        if is_missing_script(&reply) {
            self.send(&call.with_source())?;
            reply = self.receive()?;
        }
        self.replies(reply, call.len())
    }

    /// Takes apart the reply to a call of `count` operations. It fails as [`run`](Link::run) does.
    pub(super) fn replies(&mut self, reply: Value, count: usize) -> Result<Vec<Value>, Fault> {
        if moved_to(&reply).is_some() {
            self.broken = true;
            return Err(Fault::moved());
        }
        match accepted(reply)? {
            Value::Array(replies) if replies.len() == count => Ok(replies),
            _ => {
                self.broken = true;
                Err(Fault::protocol())
            }
        }
    }
}

pub(super) fn accepted(reply: Value) -> Result<Value, Fault> {
    match reply {
        Value::ServerError(error) => Err(Fault::from(&error)),
        reply => Ok(reply),
    }
}

/// Where a cluster now keeps our keys, if that is the reply.
pub(super) fn moved_to(reply: &Value) -> Option<&str> {
    match reply {
        Value::ServerError(error) if error.code() == "MOVED" => error.details()?.split(' ').nth(1),
        _ => None,
    }
}

pub(super) fn is_missing_script(reply: &Value) -> bool {
    matches!(reply, Value::ServerError(error) if error.code() == "NOSCRIPT")
}

/// A server that has no password refuses one with a plain `ERR`.
fn sign_in_fault(fault: Fault) -> Fault {
    match fault.to_string() {
        text if text.contains("password") => Fault::new(NodeErrorKind::Auth, text),
        _ => fault,
    }
}
