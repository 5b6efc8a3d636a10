//! A connection of its own to a node, for looking at locks and repairing them outside the lanes.

use std::sync::Arc;
use std::time::Duration;

use redis::Value;
use uuid::Uuid;

use super::Node;
use super::claim::Claim;
use super::fault::Fault;
use super::link::{Link, accepted};
use super::pool::Pool;
use super::request::Occupant;
use super::wire::Call;
use crate::clock;
use crate::keys::LockKey;
use crate::target::{Mode, Target};

/// How many keys one `SCAN` looks at, and so about how many names one script call reads.
const PAGE: usize = 200;

pub(crate) struct Visit<'a> {
    pub(super) node: &'a Node,
    pub(super) link: &'a mut Link,
}

/// One name, as one node has it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sighting {
    pub(crate) key: Option<Occupant>,
    /// Each reader's or permit holder's value and time left.
    pub(crate) shares: Vec<(Vec<u8>, Duration)>,
    /// Each waiter's entry and ticket.
    pub(crate) places: Vec<(Vec<u8>, u64)>,
}

impl Node {
    /// Connects, and does `work`. Also returns what identifies the server.
    pub(crate) fn visit<T>(
        &self,
        work: impl FnOnce(&mut Visit<'_>) -> Result<T, Fault>,
    ) -> Result<(String, T), Fault> {
        let pool = Pool::new(self.address.clone(), Arc::clone(&self.settings));
        let mut dialled = pool.check_out(self.stop.signal())?;
        let link = dialled.link.as_mut().map_err(|fault| fault.clone())?;
        Ok((link.identity.id.clone(), work(&mut Visit { node: self, link })?))
    }
}

impl Visit<'_> {
    /// Reads the names whose keys match a `SCAN` pattern, a page at a time, and keeps those that `matter`.
    pub(crate) fn scan(
        &mut self,
        pattern: &[u8],
        matters: fn(&Sighting) -> bool,
    ) -> Result<Vec<(Vec<u8>, Sighting)>, Fault> {
        let (mut found, mut cursor) = (Vec::new(), 0_u64);
        loop {
            let scan = redis::cmd("SCAN")
                .arg(cursor)
                .arg("MATCH")
                .arg(pattern)
                .arg("COUNT")
                .arg(PAGE)
                .take();
            let (next, keys): (u64, Vec<Vec<u8>>) = self.link.query(&scan)?;
            let names: Vec<_> =
                keys.iter().filter_map(|key| self.node.settings.keys.lock_at(key)).collect();
            let spelled: Vec<_> = names.iter().map(|name| name.name().to_vec()).collect();
            if !names.is_empty() {
                found.extend(
                    spelled
                        .into_iter()
                        .zip(self.inspect(names)?)
                        .filter(|(_, sighting)| matters(sighting)),
                );
            }
            cursor = next;
            if cursor == 0 {
                return Ok(found);
            }
        }
    }

    /// Reads each of `names`.
    pub(crate) fn inspect(&mut self, names: Vec<LockKey>) -> Result<Vec<Sighting>, Fault> {
        let mut call = Call::empty(&self.node.settings.keys);
        for name in names {
            let target = Arc::new(Target { names: [name].into(), mode: Mode::Read });
            call.push(
                self.node,
                "i",
                [0, 0],
                &Claim::new(Uuid::nil(), target, String::new(), None),
            );
        }
        self.link
            .run(&call)?
            .into_iter()
            .map(|reply| sighting(accepted(reply)?).ok_or_else(Fault::protocol))
            .collect()
    }

    /// Gives each claim a tombstone that lasts at least as long as is given, and if `frees` releases it too.
    pub(crate) fn revoke(
        &mut self,
        claims: &[(Claim, Duration)],
        frees: bool,
    ) -> Result<(), Fault> {
        for page in claims.chunks(PAGE) {
            let mut call = Call::empty(&self.node.settings.keys);
            page.iter().for_each(|(claim, life)| {
                call.push(self.node, "v", [clock::millis(*life), frees.into()], claim)
            });
            self.link.run(&call)?.into_iter().try_for_each(|reply| accepted(reply).map(drop))?;
        }
        Ok(())
    }
}

fn sighting(reply: Value) -> Option<Sighting> {
    let (key_type, value, pttl, shares, places): (_, _, _, Vec<Value>, Vec<Value>) =
        redis::from_redis_value(reply).ok()?;
    let pairs =
        |list: Vec<Value>| list.into_iter().flat_map(redis::from_redis_value::<(Vec<u8>, u64)>);
    Some(Sighting {
        key: Occupant::new(key_type, value, pttl),
        shares: pairs(shares).map(|(value, left)| (value, Duration::from_millis(left))).collect(),
        places: pairs(places).collect(),
    })
}
