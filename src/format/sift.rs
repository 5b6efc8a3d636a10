//! Picking out the keys that may be locks from a page of keys, with `lua/sift.lua`.

use redis::Value;

use super::fault::Fault;
use super::holder::StoredKey;
use super::keys::Keys;
use super::reply::{accepted, stored_key};

/// Returns the command that sifts the keys in `page`.
pub(crate) fn call(keys: &Keys, page: &[Vec<u8>], wants_foreign: bool) -> Vec<u8> {
    let mut call = redis::cmd("EVAL");
    call.arg(include_str!("lua/sift.lua")).arg(page.len()).arg(page);
    call.arg(keys.start().len()).arg(keys.queue(b"")).arg(wants_foreign).get_packed_command()
}

/// Returns the position in the page of each key that may be a lock. Another program's key that
/// nobody waits for comes with its type and expiry, because there is no more to learn about it.
pub(crate) fn read(reply: Value) -> Result<Vec<(usize, Option<StoredKey>)>, Fault> {
    let text: String = redis::from_redis_value(accepted(reply)?).map_err(|_| Fault::protocol())?;
    let words: Vec<_> = text.split_ascii_whitespace().collect();
    let one = |words: &[&str]| {
        let [at, key_type, pttl] = *words else { return None };
        let key = stored_key(key_type.into(), Vec::new(), pttl.parse().ok()?);
        Some((at.parse().ok()?, key.filter(|_| key_type != "-")))
    };
    words.chunks(3).map(one).collect::<Option<_>>().ok_or_else(Fault::protocol)
}
