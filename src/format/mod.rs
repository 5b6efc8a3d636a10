//! What is stored and what is sent: keys, values, guard strings, the script, its calls and replies.

pub(crate) mod call;
pub(crate) mod fault;
pub(crate) mod greeting;
pub(crate) mod guard_string;
pub(crate) mod holder;
pub(crate) mod info;
pub(crate) mod invalid;
pub(crate) mod keys;
pub(crate) mod lists;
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
