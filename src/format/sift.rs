//! Picking what may be a lock from many keys, with `lua/sift.lua`.

use redis::Value;

use super::fault::Fault;
use super::holder::Occupant;
use super::keys::Keys;
use super::reply::{accepted, occupant};

/// The call for these keys.
pub(crate) fn call(keys: &Keys, page: &[Vec<u8>]) -> Vec<u8> {
    let mut call = redis::cmd("EVAL");
    call.arg(include_str!("lua/sift.lua")).arg(page.len()).arg(page);
    call.arg(keys.start().len()).arg(keys.queue(b"")).get_packed_command()
}

/// The position of each key that may be a lock, and the key if there is no more to learn of it.
pub(crate) fn read(reply: Value) -> Result<Vec<(usize, Option<Occupant>)>, Fault> {
    let found: Vec<Value> =
        redis::from_redis_value(accepted(reply)?).map_err(|_| Fault::protocol())?;
    let one = |found| {
        let (at, key_type, pttl): (_, String, _) =
            redis::from_redis_value(found).map_err(|_| Fault::protocol())?;
        Ok((at, occupant(key_type, Vec::new(), pttl).filter(|key| !key.key_type.is_empty())))
    };
    found.into_iter().map(one).collect()
}
