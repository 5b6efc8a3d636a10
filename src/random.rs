//! The system's random source, from which every id comes.

use std::io;

use uuid::{Builder, Uuid};

/// A random id, or why the system gives none. A source that has worked once keeps working.
pub(crate) fn new_id() -> io::Result<Uuid> {
    // `Uuid::new_v4` would panic.
    let mut bytes = [0; 16];
    let filled = getrandom::fill(&mut bytes);
    filled.map(|()| Builder::from_random_bytes(bytes).into_uuid()).map_err(|_| {
        io::Error::other(
            "the system gives no random numbers, which make each lock's id unique: allow the \
             system call getrandom, or provide /dev/urandom",
        )
    })
}
