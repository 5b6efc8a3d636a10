//! One connection to a server, and the greeting that opens it.

use std::time::Duration;

use redis::{Cmd, Connection, FromRedisValue, InfoDict, Value};
use uuid::Uuid;

use super::Settings;
use super::address::Address;
use super::fault::{Fault, NodeErrorKind};
use super::roster::Identity;
use super::wire::Call;
use crate::clock::Moment;

/// A connection that has signed in to a primary server.
pub(super) struct Link {
    pub(super) connection: Connection,
    pub(super) identity: Identity,
    pub(super) last_used: Moment,
    /// After a failed read or write, replies can no longer be paired with requests.
    pub(super) broken: bool,
}

impl Link {
    /// Connects, and in one round trip signs in, learns who the server is and tries the script.
    pub(super) fn open(address: &Address, settings: &Settings) -> Result<Link, Fault> {
        let client = redis::Client::open(address.transport.clone())?;
        let mut link = Link {
            connection: client.get_connection_with_timeout(settings.connect_timeout)?,
            identity: Identity::default(),
            last_used: Moment::now(),
            broken: false,
        };
        link.set_timeout(settings.connect_timeout)?;

        let mut greeting = redis::pipe();
        let signs_in = address.username.is_some() || address.password.is_some();
        if signs_in {
            let username = address.username.as_ref().map(|name| &name.0);
            let password = address.password.as_ref().map_or("", |word| &word.0);
            greeting.cmd("AUTH").arg(username).arg(password);
        }
        if address.database != 0 {
            greeting.cmd("SELECT").arg(address.database);
        }
        greeting.cmd("HELLO").arg(2).cmd("INFO").arg("server");
        link.send(
            &[greeting.get_packed_pipeline(), Call::empty(&settings.keys).by_digest()].concat(),
        )?;

        if signs_in {
            accepted(link.receive()?).map_err(sign_in_fault)?;
        }
        if address.database != 0 {
            accepted(link.receive()?)?;
        }
        let hello = link.receive()?;
        // The reason for a refused connection comes first, and nothing after it.
        if let Value::ServerError(error) = &hello
            && (error.code() == "DENIED"
                || error.details().is_some_and(|text| text.contains("max number")))
        {
            return Err(error.into());
        }
        let info = link.receive()?;
        let heard = Moment::now();
        let trial = link.receive()?;
        if !is_missing_script(&trial) {
            accepted(trial)?;
        }
        check_role(hello)?;
        link.identity = match identity(info, heard) {
            Some(identity) => identity,
            None => link.identity_from_data(settings)?,
        };
        link.set_timeout(settings.node_timeout)?;
        Ok(link)
    }

    fn identity_from_data(&mut self, settings: &Settings) -> Result<Identity, Fault> {
        let mut identify = redis::cmd("EVAL");
        identify.arg(include_str!("../lua/identify.lua")).arg(1).arg(settings.keys.counters());
        let id = self.query(identify.arg(Uuid::new_v4().simple().to_string()))?;
        Ok(Identity { id, started: None })
    }

    /// Runs one command.
    pub(super) fn query<T: FromRedisValue>(&mut self, command: &Cmd) -> Result<T, Fault> {
        self.send(&command.get_packed_command())?;
        redis::from_redis_value(accepted(self.receive()?)?).map_err(|_| Fault::protocol())
    }

    fn set_timeout(&self, timeout: Duration) -> Result<(), Fault> {
        self.connection.set_read_timeout(Some(timeout))?;
        Ok(self.connection.set_write_timeout(Some(timeout))?)
    }

    pub(super) fn send(&mut self, packed: &[u8]) -> Result<(), Fault> {
        let sent = self.connection.send_packed_command(packed);
        self.broken |= sent.is_err();
        Ok(sent?)
    }

    fn receive(&mut self) -> Result<Value, Fault> {
        let reply = self.connection.recv_response();
        self.broken |= reply.is_err();
        self.last_used = Moment::now();
        Ok(reply?)
    }

    /// Checks that the server is still there. An error reply shows that too.
    pub(super) fn ping(&mut self) -> Result<(), Fault> {
        self.send(&redis::cmd("PING").get_packed_command())?;
        self.receive().map(drop)
    }

    /// Runs a call of the batch script. If it fails and the link is not broken, the server refused it.
    pub(super) fn run(&mut self, call: &Call) -> Result<Vec<Value>, Fault> {
        self.send(&call.by_digest())?;
        let mut reply = self.receive()?;
        if is_missing_script(&reply) {
            self.send(&call.with_source())?;
            reply = self.receive()?;
        }
        match accepted(reply)? {
            Value::Array(replies) if replies.len() == call.len() => Ok(replies),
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

fn is_missing_script(reply: &Value) -> bool {
    matches!(reply, Value::ServerError(error) if error.code() == "NOSCRIPT")
}

/// A server that has no password refuses one with a plain `ERR`.
fn sign_in_fault(fault: Fault) -> Fault {
    match fault.to_string() {
        text if text.contains("password") => Fault::new(NodeErrorKind::Auth, text),
        _ => fault,
    }
}

/// `HELLO` gives the role to users who may not run `INFO`.
fn check_role(hello: Value) -> Result<(), Fault> {
    let role = hello.as_map_iter().and_then(|mut fields| {
        let is = |value: &Value, text: &str| matches!(value, Value::BulkString(bytes) if bytes == text.as_bytes());
        fields.find(|(key, _)| is(key, "role")).map(|(_, role)| is(role, "replica"))
    });
    if role == Some(true) {
        return Err(Fault::new(
            NodeErrorKind::Replica,
            "is a replica, and only independent primaries can vote",
        ));
    }
    Ok(())
}

fn identity(info: Value, heard: Moment) -> Option<Identity> {
    let info: InfoDict = redis::from_redis_value(info).ok()?;
    // The server counts its uptime from the start of the second in which it started.
    let started = info.get::<i64>("uptime_in_seconds").map(|seconds| {
        let micros = info.get::<u64>("server_time_usec").unwrap_or(0) % 1_000_000;
        heard - Duration::from_secs(seconds.max(0).unsigned_abs()) - Duration::from_micros(micros)
    });
    Some(Identity { id: info.get("run_id")?, started })
}
