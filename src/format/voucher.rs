//! The voucher that `init` leaves on a server for every prefix. It is stored data: see `docs/keys.md`.

use redis::{Cmd, Value, cmd};
use uuid::Uuid;

use super::info::{Incarnation, Info};
use super::keys::{HASH_OF_NO_PREFIX, Keys};

/// It says that a server was new, and holds until that restarts, flushes or evicts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Voucher(String);

impl Voucher {
    pub(crate) fn new(id: Uuid, info: Option<&Info>) -> Voucher {
        let server = info.map(|info| info.incarnation.clone()).unwrap_or_default().write();
        let evicted = info.and_then(|info| info.evicted_keys).unwrap_or(0);
        Voucher(format!("{} {server} {evicted}", id.simple()))
    }

    /// The call that takes the server's voucher for the data whose stamp has `stamp_id`, after it has
    /// left `new` there.
    pub(crate) fn ask(keys: &Keys, stamp_id: &str, new: Option<&Voucher>) -> Vec<u8> {
        call(keys, stamp_id, new.map_or("", |new| &new.0)).get_packed_command()
    }

    /// The call that only shows what [`ask`](Voucher::ask) would give.
    pub(crate) fn peek(keys: &Keys, stamp_id: &str) -> Cmd {
        call(keys, stamp_id, "?")
    }

    /// `None` also if the server refused, as an ACL or a cluster may for a key outside the prefix.
    pub(crate) fn read(reply: Value) -> Option<Voucher> {
        redis::from_redis_value(reply).ok().filter(|text: &String| !text.is_empty()).map(Voucher)
    }

    /// Whether it still holds. A flush would have taken it away.
    pub(crate) fn holds(&self, info: Option<&Info>) -> bool {
        let [_, run_id, followed, evicted] = self.0.split(' ').collect::<Vec<_>>()[..] else {
            return false;
        };
        let earlier = Incarnation::parse(run_id, followed);
        info.is_none_or(|info| {
            info.incarnation.run_id == earlier.run_id
                && !info.incarnation.has_succeeded(&earlier)
                && evicted.parse() == Ok(info.evicted_keys.unwrap_or(0))
        })
    }

    /// The command that leaves it on a server that no client has used.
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
