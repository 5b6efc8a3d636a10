//! Work that is done once: a mutex, and beside it a record of its runs. Start at [`run`].

pub(crate) mod each;
pub(crate) mod history;
pub(crate) mod job;
pub(super) mod record;
pub(crate) mod run;
