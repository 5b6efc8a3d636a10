//! Work that is done once: a mutex, and beside it a record of its runs. Start at [`begin`].

pub(crate) mod begin;
pub(crate) mod each;
pub(crate) mod forget;
pub(crate) mod history;
pub(crate) mod job;
pub(crate) mod period;
pub(super) mod record;
pub(crate) mod run;
