//! The system's random source, from which every id comes.

use std::{io, panic};

use uuid::Uuid;

/// A random id, or why the system gives none. A source that has worked once keeps working.
pub(crate) fn new_id() -> io::Result<Uuid> {
    // `uuid` has no other way to report the failure.
    panic::catch_unwind(Uuid::new_v4).map_err(|_| {
        io::Error::other(
            "the system gives no random numbers, which make each lock's id unique: allow the \
             system call getrandom, or provide /dev/urandom",
        )
    })
}
