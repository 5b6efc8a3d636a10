//! What is stored on the nodes and what is sent to them: keys, values, guard strings, the Lua
//! script, its calls and its replies. Nothing here does any I/O.
//!
//! `docs/keys.md` describes the stored data. These words come up throughout:
//!
//! | word | meaning |
//! |---|---|
//! | the hash | The one key on each node that never expires |
//! | witness | A copy of an expiring key in the hash, from which a lost key can be put back |
//! | tombstone | A key that forbids one holder to renew |
//! | stamp | A random id for a node's data, which changes when that data is lost |
//! | papers | The fields of the hash that say how old the data is, and who uses it |
//! | list | The nodes that a client was given, which each of those nodes remembers |
//! | plain | Said of an operation on one exclusive lock with no place in the queue and no note |
//! | share | One reader's or permit holder's part in a lock |
//! | place, ticket | A waiter's entry in the queue, and the number that orders it |
//! | parked acquire | An acquire that a node keeps for a waiter, and runs when the lock is released |
//!
//! For a plain lock, read `keys.rs`, `holder.rs`, `operation.rs`, `call.rs` and `reply.rs`.

pub(crate) mod advice;
pub(crate) mod call;
pub(crate) mod fault;
pub(crate) mod greeting;
pub(crate) mod guard_string;
pub(crate) mod holder;
pub(crate) mod info;
pub(crate) mod invalid;
pub(crate) mod keys;
pub(crate) mod lists;
pub(crate) mod operation;
pub(crate) mod page;
pub(crate) mod papers;
pub(crate) mod reason;
pub(crate) mod remarks;
pub(crate) mod replicas;
pub(crate) mod reply;
pub(crate) mod run;
pub(crate) mod runs;
pub(crate) mod sift;
pub(crate) mod stamp;
pub(crate) mod target;
pub(crate) mod unanswered;
pub(crate) mod votes;
pub(crate) mod voucher;
pub(crate) mod wake_up;
mod words;
