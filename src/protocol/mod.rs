//! Every decision. There is no thread, socket, clock or randomness here: a [`host::Host`] gives the
//! time and ids, and polls these futures. The runtime is one host, and the simulator is another.

pub(crate) mod call;
pub(crate) mod dropping;
pub(crate) mod election;
pub(crate) mod error;
pub(crate) mod force;
mod freed;
pub(crate) mod heal;
pub(crate) mod host;
pub(crate) mod init;
pub(crate) mod lease;
pub(crate) mod look;
pub(crate) mod node;
pub(crate) mod once;
pub(crate) mod quarantine;
pub(crate) mod quorum;
pub(crate) mod repair;
pub(crate) mod settings;
pub(crate) mod status;
pub(crate) mod survey;
pub(crate) mod time;
pub(crate) mod validity;
pub(crate) mod vote;
