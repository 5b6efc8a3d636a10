//! Why one node could not vote.

use std::error::Error as _;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use redis::{RedisError, ServerError};

use super::advice::Advice;
use crate::text::{excerpt, printable};

/// Why one node could not vote.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{node}: {fault}")]
pub struct NodeError {
    node: Arc<str>,
    fault: Fault,
}

/// The cases of [`NodeError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum NodeErrorKind {
    /// No connection could be made.
    Unreachable,
    /// The connection ended before the answer came.
    Disconnected,
    /// The node did not answer in time.
    Timeout,
    /// The password was wrong, missing or not to be had, or the user lacks a right that we need.
    Auth,
    /// The TLS handshake failed.
    Tls,
    /// The server cannot be a node as it is addressed: it has no such database, say, or no scripts.
    Unsuitable,
    /// The server answered with an error, such as `OOM` or `LOADING`.
    Server,
    /// The server is a replica.
    Replica,
    /// The server is the same as another node's.
    Duplicate,
    /// The server restarted, took over or was flushed recently, so its vote does not count yet.
    Restarted,
    /// The server has live locks of clients whose list of nodes need not overlap with ours. Or it is
    /// part of a cluster that is in use with another count of votes.
    OtherList,
    /// Fewer replicas than `min_replicas` confirmed the server's grant in time.
    Unreplicated,
    /// Too many of this client's requests are waiting for the node, or the system refused a thread.
    Overloaded,
    /// The answer was not one that a Redis server gives, or was too large.
    Protocol,
}

impl NodeError {
    pub(crate) fn new(node: Arc<str>, fault: Fault) -> NodeError {
        NodeError { node, fault }
    }

    pub(crate) fn is_lasting(&self) -> bool {
        self.fault.is_lasting()
    }

    /// How much of the node's quarantine was left, if that is the cause.
    pub(crate) fn quarantine_left(&self) -> Option<Duration> {
        if let Cure::Quarantine(left) = self.fault.cure { Some(left) } else { None }
    }

    /// The node, as `host:port`, `host:port/service` or the path of its socket.
    pub fn node(&self) -> &str {
        &self.node
    }

    /// What went wrong, in words and without the node's name.
    pub fn cause(&self) -> &str {
        &self.fault.message
    }

    /// What to do about it, in whole sentences. There is none if the [`cause`](NodeError::cause) says
    /// that itself, or if nothing is known to help.
    pub fn advice(&self) -> Option<&'static str> {
        self.fault.advice.map(Advice::text)
    }

    /// Whether another program has overwritten one of our keys on the node. The node goes on voting
    /// for the names that do not need that key.
    pub fn is_overwritten_key(&self) -> bool {
        self.fault.is_overwritten_key()
    }

    pub(crate) fn is_refused_thread(&self) -> bool {
        self.fault.advice == Some(Advice::NoThread)
    }

    /// Which case this is.
    pub fn kind(&self) -> NodeErrorKind {
        self.fault.kind
    }
}

/// A [`NodeError`] without its node.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Fault {
    pub(crate) kind: NodeErrorKind,
    message: Arc<str>,
    cure: Cure,
    advice: Option<Advice>,
}

/// What may end a fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cure {
    Waiting,
    /// The node's quarantine, which has this much left.
    Quarantine(Duration),
    /// The server has become a replica, or our login has run out.
    NewConnection,
    Settings,
}

/// What to do when a server or a proxy wants all keys of a script in one slot.
pub(crate) const USE_A_HASH_TAG: &str = "set the key prefix to a hash tag, such as {locks}:";

impl Fault {
    pub(crate) fn new(kind: NodeErrorKind, message: impl Into<Arc<str>>) -> Fault {
        use NodeErrorKind::*;

        let is_lasting = matches!(kind, Auth | Tls | Unsuitable | Duplicate | OtherList | Protocol);
        let cure = if is_lasting { Cure::Settings } else { Cure::Waiting };
        let advice = match kind {
            Timeout => Some(Advice::Silent),
            Replica => Some(Advice::Replica),
            Duplicate => Some(Advice::Duplicate),
            Unreplicated => Some(Advice::Unreplicated),
            _ => None,
        };
        Fault { kind, message: message.into(), cure, advice }
    }

    /// The same fault, with this advice in place of any other.
    pub(crate) fn advised(self, advice: Advice) -> Fault {
        Fault { advice: Some(advice), ..self }
    }

    /// The same fault, said of a server whose address another has announced.
    pub(crate) fn of_announced(self) -> Fault {
        match self.advice {
            Some(Advice::Unreachable | Advice::UnknownHost | Advice::Silent) => {
                self.advised(Advice::Announced)
            }
            _ => self,
        }
    }

    pub(crate) fn is_overwritten_key(&self) -> bool {
        self.advice == Some(Advice::Overwritten)
    }

    /// The same fault, where waiting may cure it whatever its kind.
    pub(crate) fn passing(self) -> Fault {
        Fault { cure: Cure::Waiting, ..self }
    }

    pub(crate) fn quarantine(message: String, left: Duration) -> Fault {
        Fault { cure: Cure::Quarantine(left), ..Fault::new(NodeErrorKind::Restarted, message) }
    }

    pub(crate) fn timeout() -> Fault {
        Fault::new(NodeErrorKind::Timeout, "timed out")
    }

    pub(crate) fn closed() -> Fault {
        Fault::new(NodeErrorKind::Unreachable, "the client is closed")
    }

    pub(crate) fn overloaded() -> Fault {
        Fault::new(NodeErrorKind::Overloaded, "too many requests are waiting for it")
    }

    pub(crate) fn no_thread(cause: impl fmt::Display) -> Fault {
        Fault::new(NodeErrorKind::Overloaded, format!("cannot start a thread: {cause}"))
            .advised(Advice::NoThread)
    }

    /// Like a closed connection, it calls for a new one and says nothing of the node's health.
    pub(crate) fn moved() -> Fault {
        Fault::new(NodeErrorKind::Disconnected, "another server has taken over")
    }

    /// The same fault, said of one `part` of the node.
    pub(crate) fn of(self, part: &str) -> Fault {
        Fault { message: format!("{}: {self}", excerpt(part)).into(), ..self }
    }

    /// The same fault, with advice after it.
    pub(crate) fn with_hint(self, hint: &str) -> Fault {
        Fault { message: format!("{self} ({hint})").into(), ..self }
    }

    /// One fault for the addresses of a node that each failed. That one is down says less than
    /// what another answered, so the kind is that of the most telling.
    pub(crate) fn of_each(faults: &[(String, Fault)]) -> Fault {
        let rank = |fault: &&Fault| {
            (!fault.is_lasting(), matches!(fault.kind, NodeErrorKind::Unreachable))
        };
        let alike =
            faults.chunk_by(|(_, one), (_, next)| one.message == next.message).map(|alike| {
                let names: Vec<_> = alike.iter().map(|(name, _)| printable(name)).collect();
                format!("{}: {}", names.join(" and "), alike[0].1)
            });
        let telling = faults.iter().map(|(_, fault)| fault).min_by_key(rank).cloned();
        let message = alike.collect::<Vec<_>>().join(", and ").into();
        Fault { message, ..telling.unwrap_or_else(Fault::timeout) }
    }

    pub(crate) fn duplicate(twin: &str) -> Fault {
        Fault::new(NodeErrorKind::Duplicate, format!("is the same server as {twin}"))
    }

    pub(crate) fn protocol() -> Fault {
        Fault::new(NodeErrorKind::Protocol, "unexpected reply (is this a Redis server?)")
            .advised(Advice::NotRedis)
    }

    /// Whether it will last until someone changes a setting.
    pub(crate) fn is_lasting(&self) -> bool {
        self.cure == Cure::Settings
            || (self.cure == Cure::NewConnection && self.kind == NodeErrorKind::Auth)
    }

    /// Whether the server will refuse all that comes on this connection, though a new one may work.
    pub(crate) fn ends_connection(&self) -> bool {
        self.cure == Cure::NewConnection
    }

    /// The same words, as the end of a connection.
    pub(crate) fn disconnected(&self) -> Fault {
        Fault::new(NodeErrorKind::Disconnected, Arc::clone(&self.message))
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Fault {
        RedisError::from(error).into()
    }
}

impl From<RedisError> for Fault {
    fn from(error: RedisError) -> Fault {
        use io::ErrorKind::*;

        if error.is_timeout() {
            return Fault::timeout();
        }
        let words = || excerpt(&error.to_string());
        match io_kind(&error) {
            Some(
                UnexpectedEof | ConnectionReset | ConnectionAborted | BrokenPipe | Interrupted,
            ) => Fault::new(NodeErrorKind::Disconnected, "the connection was closed")
                .advised(Advice::ServerLog),
            // This is how rustls reports a certificate that either side refused.
            Some(InvalidData) => Fault::new(NodeErrorKind::Tls, words()),
            None if error.kind() == redis::ErrorKind::Parse => Fault::protocol(),
            _ => Fault::new(NodeErrorKind::Unreachable, words()).advised(Advice::Unreachable),
        }
    }
}

fn io_kind(error: &RedisError) -> Option<io::ErrorKind> {
    let inner = error.source()?.downcast_ref::<Arc<dyn std::error::Error + Send + Sync>>()?;
    inner.downcast_ref().map(io::Error::kind)
}

impl From<&ServerError> for Fault {
    fn from(error: &ServerError) -> Fault {
        let text = format!("{} {}", error.code(), error.details().unwrap_or_default());
        let says = |words: &[&str]| words.iter().any(|word| text.contains(word));
        // Inside a script, servers before 7.2 report a missing right in words and with no code.
        let is_denied =
            says(&["NOAUTH", "NOPERM", "WRONGPASS", "user executing the script", "ACL failure"]);
        let is_sharded = says(&["CROSSSLOT", "same slot"]);
        // Inside a script, Redis says "Unknown Redis command" and Valkey says "Unknown command".
        let is_unknown = says(&["unknown command", "unsupported command"])
            || says(&["Unknown Redis command", "Unknown command"]);
        let kind = if is_denied {
            NodeErrorKind::Auth
        } else if is_sharded || is_unknown || says(&["DB index", "cluster mode"]) {
            NodeErrorKind::Unsuitable
        } else {
            NodeErrorKind::Server
        };
        let ends_connection = error.code() == "NOAUTH"
            || (kind == NodeErrorKind::Server && says(&["READONLY", "MASTERDOWN"]));
        let advice = Advice::for_code(error.code()).or(match kind {
            NodeErrorKind::Auth => Some(Advice::Rights),
            NodeErrorKind::Unsuitable if is_unknown => Some(Advice::NoScripts),
            NodeErrorKind::Unsuitable if !is_sharded => Some(Advice::Database),
            _ => None,
        });
        // The server quotes the arguments of a command that it does not know, AUTH's too.
        let text = text.split(", with args").next().unwrap_or_default();
        let fault = Fault { advice, ..Fault::new(kind, excerpt(text.trim_end())) };
        if ends_connection {
            Fault { cure: Cure::NewConnection, ..fault }
        } else if is_sharded {
            fault.with_hint(USE_A_HASH_TAG)
        } else {
            fault
        }
    }
}
