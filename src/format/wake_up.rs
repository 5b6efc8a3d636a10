//! What a node publishes to a waiter: see `lua/waking.lua`.

use uuid::Uuid;

use super::reply::TOKENS_END;

/// A message from a node that tells a waiter what to do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WakeUp {
    /// The waiter's turn may have come, so it should ask again.
    Look,
    /// The waiter's turn has come, and this slot of the semaphore is free for it.
    Slot(u16),
    /// The waiter's turn is near and it has no parked acquire that will last, so it should park
    /// one.
    GetReady,
    /// The node at this position has run the waiter's parked acquire. `token` is the one that it
    /// stored, or 0 if it stored the proposed one.
    Granted { id: Uuid, node: usize, token: u64 },
}

impl WakeUp {
    /// Reads a message, and returns the waiter's number with what it is told.
    pub(crate) fn parse(message: &[u8]) -> Option<(u64, WakeUp)> {
        let mut words = str::from_utf8(message).ok()?.split(' ');
        let number = words.next()?.parse().ok()?;
        let wake_up = match words.next() {
            Some("slot") => WakeUp::Slot(words.next()?.parse().ok()?),
            Some("ready") => WakeUp::GetReady,
            Some("granted") => WakeUp::Granted {
                id: words.next()?.parse().ok()?,
                node: words.next()?.parse().ok()?,
                token: words.next()?.parse().ok().filter(|token| *token < TOKENS_END as u64)?,
            },
            _ => WakeUp::Look,
        };
        Some((number, wake_up))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_from_a_later_release_is_a_plain_wake_up_and_junk_is_none() {
        assert_eq!(WakeUp::parse(b"7 later 1 2"), Some((7, WakeUp::Look)));
        let huge = format!("7 granted {} 0 {}", Uuid::nil().simple(), u64::MAX);
        for junk in [&b""[..], b"\xff", b"x", b"7 slot", b"7 slot 70000", huge.as_bytes()] {
            assert_eq!(WakeUp::parse(junk), None);
        }
    }
}
