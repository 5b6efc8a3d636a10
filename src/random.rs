//! The system's random source, from which every id comes.

use std::io;

use uuid::{Builder, Uuid};

/// Makes a random id, or says why the system gives no random numbers. One check is enough for a
/// process, because a source that has worked once keeps working.
pub(crate) fn new_id() -> io::Result<Uuid> {
    // This avoids `Uuid::new_v4`, which panics if there is no random source.
    let mut bytes = [0; 16];
    let filled = getrandom::fill(&mut bytes);
    filled.map(|()| Builder::from_random_bytes(bytes).into_uuid()).map_err(|_| {
        io::Error::other(
            "the system gives no random numbers, which make each lock's id unique: allow the \
             system call getrandom, or provide /dev/urandom",
        )
    })
}
