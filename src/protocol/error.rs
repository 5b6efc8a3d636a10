//! The error type.

use std::time::Duration;
use std::{fmt, io};

use crate::format::advice::Advice;
use crate::format::fault::{Fault, NodeError};
use crate::format::holder::Holder;
use crate::format::invalid::Invalid;
use crate::text::printable;

/// Why a call failed. [`kind`](Error::kind) or the `is_…` methods tell the cases apart.
///
/// No message ever contains a password.
#[derive(Clone, thiserror::Error)]
#[error(transparent)]
pub struct Error(Box<Details>);

/// The cases of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Someone else has the lock. See [`Error::holder`].
    Busy,
    /// Too few nodes gave a usable answer in time. See [`Error::node_errors`].
    Unavailable,
    /// The lock is no longer held, and this guard will never hold it again.
    Lost,
    /// The wait was cancelled, or the client was shut down.
    Cancelled,
    /// A setting or an argument is wrong. No lock was taken or changed.
    Config,
    /// A job has failed as often as its [`attempts`](crate::Once::attempts) allow, and was not run.
    OutOfAttempts,
}

/// What an [`Error`] contains, and how its message is put together.
#[derive(Clone, Debug, thiserror::Error)]
enum Details {
    #[error("lock {name} is busy: {in_the_way}{}", in_the_way.advice())]
    Busy { name: String, in_the_way: InTheWay, nodes: Vec<NodeError> },
    #[error("{what}{}", Causes(nodes, None))]
    Unavailable { what: String, nodes: Vec<NodeError>, lasting: bool, resumes_in: Option<Duration> },
    /// This machine's operating system has refused something. Users see the kind `Unavailable`.
    #[error("{0}")]
    System(String),
    #[error("lock {name} is no longer held: {why}{}{}", because(reason), Causes(nodes, why.advice()))]
    Lost { name: String, why: Loss, reason: String, nodes: Vec<NodeError> },
    #[error("{0}")]
    Cancelled(&'static str),
    #[error("{0}")]
    Config(String),
    #[error("{0}")]
    OutOfAttempts(String),
}

/// How a guard stopped holding its lock. See [`Error::loss`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum Loss {
    /// Its lease ran out before a renewal was confirmed.
    #[error("its lease ran out")]
    Expired,
    /// It reached its `max_hold`.
    #[error("it reached its max_hold")]
    MaxHold,
    /// A majority of the nodes no longer had its key, or any trace of it.
    #[error("a majority of nodes no longer had its key")]
    Gone,
    /// Someone forced its release.
    #[error("someone forced its release")]
    Forced,
    /// It was turned into a string.
    #[error("it was handed over")]
    HandedOver,
    /// Its client was closed.
    #[error("its client was closed")]
    Closed,
    /// It was released, perhaps by another process that had its string.
    #[error("it was released")]
    Released,
    /// A node that answered its acquire late said that clients with another list of nodes use it.
    #[error("a node said too late that clients with another list of nodes use it")]
    OtherList,
}

/// Why a lock is busy.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum InTheWay {
    #[error("held by {0}")]
    Holder(Box<Holder>),
    #[error("others are waiting for it, and come first")]
    Waiters,
    #[error("other keys are in the way, but no holder was seen on a majority of the nodes")]
    Unknown,
}

impl Loss {
    fn advice(self) -> Option<&'static str> {
        match self {
            Loss::Expired => Some(
                "Someone else may have it now. If the work or a pause can take that long, ask for a longer lease.",
            ),
            Loss::Gone => Some(
                "Someone else may have it now. `qlock doctor` shows whether the servers lost their data.",
            ),
            _ => None,
        }
    }
}

impl InTheWay {
    fn advice(&self) -> &'static str {
        match self {
            InTheWay::Holder(holder) if holder.is_foreign() => {
                ". If that key is not a lock, choose another name or set a key prefix."
            }
            _ => "",
        }
    }
}

fn because(reason: &str) -> String {
    if reason.is_empty() { String::new() } else { format!(" ({})", printable(reason)) }
}

/// Displays each node's cause, and then each piece of advice once. The second field is advice on
/// the whole error, which comes before that on the nodes.
struct Causes<'a>(&'a [NodeError], Option<&'static str>);

impl fmt::Display for Causes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|node| write!(f, "; {node}"))?;
        let mut given = Vec::new();
        for advice in self.1.into_iter().chain(self.0.iter().filter_map(NodeError::advice)) {
            if !given.contains(&advice) {
                given.push(advice);
            }
        }
        if given.is_empty() { Ok(()) } else { write!(f, ". {}", given.join(" ")) }
    }
}

impl Error {
    pub(crate) fn busy(name: String, in_the_way: InTheWay, nodes: Vec<NodeError>) -> Error {
        Error(Box::new(Details::Busy { name, in_the_way, nodes }))
    }

    /// Whether the lock is busy, and the votes did not show who has it.
    pub(crate) fn lacks_its_holder(&self) -> bool {
        matches!(*self.0, Details::Busy { in_the_way: InTheWay::Unknown, .. })
    }

    /// Adds the holder to a busy error.
    pub(crate) fn with_holder(mut self, holder: Holder) -> Error {
        if let Details::Busy { in_the_way, .. } = &mut *self.0 {
            *in_the_way = InTheWay::Holder(Box::new(holder));
        }
        self
    }

    /// Makes the error for too few nodes. `lasting` says that waiting cannot help.
    pub(crate) fn unavailable(what: String, nodes: Vec<NodeError>, lasting: bool) -> Error {
        Error(Box::new(Details::Unavailable { what, nodes, lasting, resumes_in: None }))
    }

    /// Makes the error for something that this machine's operating system has refused.
    pub(crate) fn system(cause: impl fmt::Display) -> Error {
        Error(Box::new(Details::System(cause.to_string())))
    }

    pub(crate) fn no_thread(cause: io::Error) -> Error {
        Error::system(format_args!("{}. {}", Fault::no_thread(cause), Advice::NoThread.text()))
    }

    /// Makes the error for nodes that answer, but whose quarantine has this much time `left`.
    pub(crate) fn quarantined(what: String, nodes: Vec<NodeError>, left: Duration) -> Error {
        Error(Box::new(Details::Unavailable {
            what,
            nodes,
            lasting: false,
            resumes_in: Some(left),
        }))
    }

    /// Makes the error for a lost lock. `reason` is empty unless a forced release gave one.
    pub(crate) fn lost(name: String, why: Loss, reason: &str, nodes: Vec<NodeError>) -> Error {
        Error(Box::new(Details::Lost { name, why, reason: reason.into(), nodes }))
    }

    pub(crate) fn cancelled(message: &'static str) -> Error {
        Error(Box::new(Details::Cancelled(message)))
    }

    pub(crate) fn config(message: impl Into<String>) -> Error {
        Error(Box::new(Details::Config(message.into())))
    }

    pub(crate) fn out_of_attempts(message: String) -> Error {
        Error(Box::new(Details::OutOfAttempts(message)))
    }

    /// Whether a later attempt might succeed.
    pub(crate) fn may_pass(&self) -> bool {
        matches!(*self.0, Details::Busy { .. } | Details::Unavailable { lasting: false, .. })
    }

    /// Which case this is.
    pub fn kind(&self) -> ErrorKind {
        match *self.0 {
            Details::Busy { .. } => ErrorKind::Busy,
            Details::Unavailable { .. } | Details::System(_) => ErrorKind::Unavailable,
            Details::Lost { .. } => ErrorKind::Lost,
            Details::Cancelled(_) => ErrorKind::Cancelled,
            Details::Config(_) => ErrorKind::Config,
            Details::OutOfAttempts(_) => ErrorKind::OutOfAttempts,
        }
    }

    /// Whether the kind is [`ErrorKind::Busy`].
    pub fn is_busy(&self) -> bool {
        self.kind() == ErrorKind::Busy
    }

    /// Whether the kind is [`ErrorKind::Unavailable`].
    pub fn is_unavailable(&self) -> bool {
        self.kind() == ErrorKind::Unavailable
    }

    /// Whether the kind is [`ErrorKind::Lost`].
    pub fn is_lost(&self) -> bool {
        self.kind() == ErrorKind::Lost
    }

    /// Whether the kind is [`ErrorKind::Cancelled`].
    pub fn is_cancelled(&self) -> bool {
        self.kind() == ErrorKind::Cancelled
    }

    /// Whether the kind is [`ErrorKind::Config`].
    pub fn is_config(&self) -> bool {
        self.kind() == ErrorKind::Config
    }

    /// Whether the kind is [`ErrorKind::OutOfAttempts`].
    pub fn is_out_of_attempts(&self) -> bool {
        self.kind() == ErrorKind::OutOfAttempts
    }

    /// Whether the trouble is on this machine, whose operating system refused a thread or random
    /// numbers. The kind is then [`ErrorKind::Unavailable`], though the servers may be well.
    pub fn is_system_refusal(&self) -> bool {
        match &*self.0 {
            Details::System(_) => true,
            Details::Unavailable { nodes, .. } => nodes.iter().any(NodeError::is_refused_thread),
            _ => false,
        }
    }

    /// Whether another try for the lock may succeed without any change of settings, and without
    /// overriding someone who meant to stop it.
    ///
    /// That is so for a busy lock, an outage that can pass, and a lock that expired or vanished. It is
    /// not so for a wrong password or setting, a cancellation, a forced release or `max_hold`.
    pub fn is_retryable(&self) -> bool {
        self.may_pass() || matches!(self.loss(), Some(Loss::Expired | Loss::Gone))
    }

    /// How long it is until locking resumes, if the nodes are unavailable only because they may
    /// have forgotten locks in a restart, a flush or a failover. It counts from when the call
    /// failed.
    pub fn resumes_in(&self) -> Option<Duration> {
        match *self.0 {
            Details::Unavailable { resumes_in, .. } => resumes_in,
            _ => None,
        }
    }

    /// How the lock was lost, if it was.
    pub fn loss(&self) -> Option<Loss> {
        match *self.0 {
            Details::Lost { why, .. } => Some(why),
            _ => None,
        }
    }

    /// The [reason](crate::ForceRelease::reason) of the forced release by which it was lost, if any.
    pub fn break_reason(&self) -> Option<&str> {
        match &*self.0 {
            Details::Lost { reason, .. } if !reason.is_empty() => Some(reason),
            _ => None,
        }
    }

    /// Who has the lock, if it is busy. This is also `None` if the lock is free but kept for an
    /// earlier waiter, or if the nodes that answered do not show who has a majority.
    pub fn holder(&self) -> Option<&Holder> {
        match &*self.0 {
            Details::Busy { in_the_way: InTheWay::Holder(holder), .. } => Some(holder),
            _ => None,
        }
    }

    /// The nodes that could not vote, each with its cause, in the order of configuration.
    pub fn node_errors(&self) -> &[NodeError] {
        match &*self.0 {
            Details::Busy { nodes, .. }
            | Details::Unavailable { nodes, .. }
            | Details::Lost { nodes, .. } => nodes,
            Details::System(_)
            | Details::Cancelled(_)
            | Details::Config(_)
            | Details::OutOfAttempts(_) => &[],
        }
    }
}

impl From<Invalid> for Error {
    fn from(invalid: Invalid) -> Error {
        Error::config(invalid.0)
    }
}

/// Shows the message, because this is what `unwrap` and a failing `main` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}({self})", self.kind())
    }
}

/// Busy becomes `WouldBlock`, as for a file lock. The original is the `io::Error`'s inner error.
impl From<Error> for io::Error {
    fn from(error: Error) -> io::Error {
        let kind = match error.kind() {
            ErrorKind::Busy => io::ErrorKind::WouldBlock,
            ErrorKind::Unavailable => io::ErrorKind::NotConnected,
            ErrorKind::Config => io::ErrorKind::InvalidInput,
            // These must not become `Interrupted`, because callers retry that without looking.
            ErrorKind::Lost | ErrorKind::Cancelled | ErrorKind::OutOfAttempts => {
                io::ErrorKind::Other
            }
        };
        io::Error::new(kind, error)
    }
}
