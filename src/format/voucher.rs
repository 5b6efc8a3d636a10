//! The voucher that `init` leaves on a server for every prefix. It is stored data: see `docs/keys.md`.

use redis::{Cmd, Value, cmd};
use uuid::Uuid;

use super::info::{Incarnation, Info};
use super::keys::{HASH_OF_NO_PREFIX, Keys};

/// A statement that a server was new, which spares any key prefix its first quarantine there. It
/// holds until the server restarts, is flushed or evicts a key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Voucher(String);

impl Voucher {
    pub(crate) fn new(id: Uuid, info: Option<&Info>) -> Voucher {
        let server = info.map(|info| info.incarnation.clone()).unwrap_or_default().write();
        let evicted = info.and_then(|info| info.evicted_keys).unwrap_or(0);
        Voucher(format!("{} {server} {evicted}", id.simple()))
    }

    /// Returns the command that uses the server's voucher for the data whose stamp has `stamp_id`.
    /// If `new` is given, the command first stores that as the voucher.
    pub(crate) fn ask(keys: &Keys, stamp_id: &str, new: Option<&Voucher>) -> Vec<u8> {
        call(keys, stamp_id, new.map_or("", |new| &new.0)).get_packed_command()
    }

    /// Returns a command that shows what [`ask`](Voucher::ask) would give, and changes nothing.
    pub(crate) fn peek(keys: &Keys, stamp_id: &str) -> Cmd {
        call(keys, stamp_id, "?")
    }

    /// Reads the reply. Returns `None` if there is no voucher or if the server refused, as an ACL
    /// or a cluster may for a key outside the prefix.
    pub(crate) fn read(reply: Value) -> Option<Voucher> {
        redis::from_redis_value(reply).ok().filter(|text: &String| !text.is_empty()).map(Voucher)
    }

    /// Returns whether the server is still as new as the voucher says. A flush needs no check,
    /// because it would have removed the voucher.
    pub(crate) fn holds(&self, info: Option<&Info>) -> bool {
        let [_, run_id, followed, evicted] = self.0.split(' ').collect::<Vec<_>>()[..] else {
            return false;
        };
        let earlier = Incarnation::parse(run_id, followed);
        info.is_none_or(|info| {
            info.incarnation.run_id == earlier.run_id
                && !info.incarnation.has_replaced(&earlier)
                && evicted.parse() == Ok(info.evicted_keys.unwrap_or(0))
        })
    }

    /// Returns the command that stores the voucher on a server that no client has used.
    #[allow(dead_code, reason = "only the servers for tests need it")]
    pub(crate) fn leave(&self) -> Vec<u8> {
        cmd("HSET").arg(HASH_OF_NO_PREFIX).arg("new").arg(&self.0).get_packed_command()
    }
}

fn call(keys: &Keys, stamp_id: &str, wish: &str) -> Cmd {
    let mut call = cmd("EVAL");
    call.arg(include_str!("lua/voucher.lua")).arg(1).arg(HASH_OF_NO_PREFIX);
    call.arg(keys.start()).arg(stamp_id).arg(wish).take()
}
