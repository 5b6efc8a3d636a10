//! Every decision that a lock makes. There is no thread, socket, clock or randomness here: a
//! [`host::Host`] gives the time and ids, and polls these futures. The runtime is one host, and the
//! simulator is another. `docs/code.md` explains the words, and gives the order in which to read.
//!
//! # A lock on three nodes
//!
//! Ann and Bob both want the lock `report`, with a lease of 30 s. The nodes are Oslo, Paris and
//! Rome, so any two are a majority. Any two majorities share a node, and a node gives the key to
//! one holder at a time. That is why only one of them can win.
//!
//! **Acquire.** Ann makes a claim with a new random id. She reads her clock, which says 0 s, and
//! asks all three nodes to store the key for 30 s unless they have it already. Oslo and Paris grant
//! it, so she has won, and does not wait for Rome. Her guard is valid until 29.698 s: the lease,
//! less 1 % and 2 ms for a node whose clock runs fast. It counts from before she asked, so it ends
//! before any node drops the key. (If Ann has not heard from Rome lately, she does give it a
//! moment, because it may know of a client with another list of nodes.)
//!
//! **Renew.** At 10 s the timer asks all three to keep the key for another 30 s. If two confirm
//! that while the guard is still valid, it is valid until 39.698 s. If not, the timer tries again,
//! and at 29.698 s the lock is lost.
//!
//! **Release.** Ann asks each node to delete the key if it still has her id, and waits for two
//! answers.
//!
//! # The hard case
//!
//! Now Ann and Bob ask at the same moment, and Rome is frozen.
//!
//! | | Oslo | Paris | Rome |
//! |---|---|---|---|
//! | Ann | grant | refusal | no answer |
//! | Bob | refusal | grant | no answer |
//!
//! This is a *split vote*. Rome could decide it, so each waits a moment for Rome. Then:
//!
//! 1. Each undoes its acquire, because its one grant would be in the other's way for 30 s.
//! 2. Rome has not refused, and may run either acquire when it thaws. So the undo goes to Rome too,
//!    behind the acquire on the same connection. If that connection times out, the undo is also
//!    kept and sent on the next one. It may now run at any time, so Rome never again votes on that
//!    id.
//! 3. Neither reports that the lock is busy, because nobody holds it. Each takes a place in the queue,
//!    and all nodes sort the queue alike. Say Ann is first: Oslo and Paris now refuse Bob and grant
//!    her next acquire. That has a new id, so no late undo can delete its key.
//!
//! # Layers
//!
//! The plain lock is in [`call`], [`quorum`], [`vote`], [`lease`] and [`node::lane`]. The rest are
//! layers over it, which its reader can skip: `call::waiting` for the queue and parking,
//! `call::permits` for semaphores, [`once`] for jobs, and [`node::trust`], [`quarantine`] and
//! [`heal`] for nodes that forget.

pub(crate) mod call;
mod connecting;
pub(crate) mod cutoff;
pub(crate) mod dropping;
pub(crate) mod election;
pub(crate) mod error;
pub(crate) mod force;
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
mod unavailable;
pub(crate) mod validity;
pub(crate) mod vote;
