//! Why one node could not vote.

use std::error::Error as _;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use redis::{RedisError, ServerError};

use super::advice::Advice;
use crate::text::{excerpt, printable};

/// The reason why one node could not vote, with the node's name.
/// [`Error::node_errors`](crate::Error::node_errors) lists these.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{node}: {fault}")]
pub struct NodeError {
    node: Arc<str>,
    fault: Fault,
}

/// The kinds of [`NodeError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum NodeErrorKind {
    /// No connection could be made.
    Unreachable,
    /// The connection ended before the answer came.
    Disconnected,
    /// The node did not answer in time.
    Timeout,
    /// The password was wrong, missing or could not be fetched, or the user lacks a right that
    /// locking needs.
    Auth,
    /// The TLS handshake failed.
    Tls,
    /// The server cannot be used as its URL says. For example, it has no such database, or runs no
    /// scripts.
    Unsuitable,
    /// The server answered with an error, such as `OOM` or `LOADING`.
    Server,
    /// The server is a replica.
    Replica,
    /// The server is also listed as another node.
    Duplicate,
    /// The server recently restarted, took over from a primary or was flushed. It is in quarantine,
    /// so its vote does not count yet.
    Restarted,
    /// Fewer replicas than `min_replicas` confirmed the server's grant in time.
    Unreplicated,
    /// Too many of this client's requests are waiting for the node, or the system refused a thread.
    Overloaded,
    /// The answer was not one that a Redis server gives, or was too large.
    Protocol,
    /// The server has live locks of clients with another list of nodes, and a majority of their
    /// list need not overlap with a majority of ours. Or it is part of a cluster that is in use
    /// with another count of votes.
    OtherList,
}

impl NodeError {
    pub(crate) fn new(node: Arc<str>, fault: Fault) -> NodeError {
        NodeError { node, fault }
    }

    pub(crate) fn is_lasting(&self) -> bool {
        self.fault.is_lasting()
    }

    /// Returns how much of the node's quarantine was left, if that is the cause.
    pub(crate) fn quarantine_left(&self) -> Option<Duration> {
        if let Cure::Quarantine(left) = self.fault.cure { Some(left) } else { None }
    }

    /// Returns the node's name: `host:port`, `host:port/service` or the path of its socket.
    pub fn node(&self) -> &str {
        &self.node
    }

    /// Returns what went wrong, in words and without the node's name.
    pub fn cause(&self) -> &str {
        &self.fault.message
    }

    /// Returns what to do about the error, in whole sentences. There is no advice if the
    /// [`cause`](NodeError::cause) already gives it, or if nothing is known to help.
    pub fn advice(&self) -> Option<&'static str> {
        self.fault.advice.map(Advice::text)
    }

    /// Returns whether another program has overwritten one of our keys on the node. The node still
    /// votes on the names that do not need that key.
    pub fn is_overwritten_key(&self) -> bool {
        self.fault.is_overwritten_key()
    }

    pub(crate) fn is_refused_thread(&self) -> bool {
        self.fault.advice == Some(Advice::NoThread)
    }

    /// Returns which kind of error this is.
    pub fn kind(&self) -> NodeErrorKind {
        self.fault.kind
    }
}

/// A [`NodeError`] without the node's name, for code that deals with one node.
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
    /// It may pass by itself.
    Waiting,
    /// It ends with the node's quarantine, which has this much left.
    Quarantine(Duration),
    /// A new connection may work, because the server has become a replica or our login has run out.
    NewConnection,
    /// Someone must change a setting.
    Settings,
}

/// This is the hint for when a server or a proxy wants all keys of a script in one slot.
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

    /// Replaces the fault's advice.
    pub(crate) fn advised(self, advice: Advice) -> Fault {
        Fault { advice: Some(advice), ..self }
    }

    /// Adapts the advice to a server whose address came from a Sentinel or a cluster member, and so
    /// cannot be corrected in the URL.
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

    /// Marks the fault as one that waiting may cure, whatever its kind.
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

    /// Makes the fault for a node whose keys are now on another server. Like a closed connection,
    /// it calls for a new connection and says nothing about the node's health.
    pub(crate) fn moved() -> Fault {
        Fault::new(NodeErrorKind::Disconnected, "another server has taken over")
    }

    /// Says in the message which `part` of the node has failed, such as `its Sentinel`.
    pub(crate) fn of(self, part: &str) -> Fault {
        Fault { message: format!("{}: {self}", excerpt(part)).into(), ..self }
    }

    /// Adds `hint` to the message, in brackets.
    pub(crate) fn with_hint(self, hint: &str) -> Fault {
        Fault { message: format!("{self} ({hint})").into(), ..self }
    }

    /// Joins the faults of a node's addresses, all of which failed. The result takes its kind and
    /// advice from the fault that helps most. A lasting fault comes first, and an unreachable
    /// address last, because what one server answered says more than that another is down.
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

    /// Returns whether the fault will last until someone changes a setting.
    pub(crate) fn is_lasting(&self) -> bool {
        self.cure == Cure::Settings
            || (self.cure == Cure::NewConnection && self.kind == NodeErrorKind::Auth)
    }

    /// Returns whether the server will refuse everything on this connection, though a new one may
    /// work.
    pub(crate) fn ends_connection(&self) -> bool {
        self.cure == Cure::NewConnection
    }

    /// Makes a fault of the kind `Disconnected` with the same message.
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
        // The server quotes the arguments of a command that it does not know. They are cut off,
        // because those of AUTH are a password.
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
