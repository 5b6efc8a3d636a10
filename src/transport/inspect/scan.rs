//! Searches one server's keys for locks and for the records of jobs.

use crate::clock;
use crate::format::call::Call;
use crate::format::fault::Fault;
use crate::format::keys::{Keys, LockKey};
use crate::format::reply::Contents;
use crate::format::sift;
use crate::transport::connection::link::Link;

/// The count of a `SCAN` doubles from the first of these to the second, so that progress shows
/// early and a large database still takes few round trips.
const SCANNED: (usize, usize) = (200, 10_000);
/// A script blocks its server, so one call handles only as many keys as take a few milliseconds.
/// This is the limit for sifting, and the next is the limit for inspecting.
const SIFTED: usize = 1000;
const INSPECTED: usize = 250;

/// A lock's name, and what one server stores for it. That is a fault if another program has
/// overwritten one of its keys.
pub(crate) type InspectedName = (Vec<u8>, Result<Contents, Fault>);

/// Gives `each` the keys that match a `SCAN` pattern, a page at a time.
pub(crate) fn scan(
    link: &mut Link,
    pattern: &[u8],
    mut each: impl FnMut(&mut Link, Vec<Vec<u8>>) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let (mut cursor, mut count) = (0_u64, SCANNED.0);
    loop {
        let scan =
            redis::cmd("SCAN").arg(cursor).arg("MATCH").arg(pattern).arg("COUNT").arg(count).take();
        let page;
        (cursor, page) = link.query(&scan)?;
        each(link, page)?;
        if cursor == 0 {
            return Ok(());
        }
        count = SCANNED.1.min(2 * count);
    }
}

/// Returns the keys that match `pattern` and have a witness of this `kind`. A witness outlives a
/// key that was evicted, so this finds what `SCAN` misses. A user who may not run `HSCAN` finds
/// none.
pub(crate) fn witnessed(
    link: &mut Link,
    keys: &Keys,
    kind: &str,
    pattern: &[u8],
) -> Result<Vec<Vec<u8>>, Fault> {
    let (mut cursor, mut found, pattern) = (0_u64, Vec::new(), [kind.as_bytes(), pattern].concat());
    loop {
        let mut scan = redis::cmd("HSCAN");
        scan.arg(keys.hash()).arg(cursor).arg("MATCH").arg(&pattern).arg("COUNT").arg(SIFTED);
        let page: Vec<(Vec<u8>, Vec<u8>)>;
        (cursor, page) = match link.query(&scan) {
            Err(_) if !link.broken => return Ok(found),
            reply => reply?,
        };
        found.extend(page.iter().filter_map(|(field, _)| Some(field.get(kind.len()..)?.to_vec())));
        if cursor == 0 {
            return Ok(found);
        }
    }
}

/// Returns the names in `page` that may be locks, with what the server stores for each.
pub(crate) fn locks(
    link: &mut Link,
    keys: &Keys,
    page: &[Vec<u8>],
    wants_foreign: bool,
) -> Result<Vec<InspectedName>, Fault> {
    let (mut found, mut ours) = (Vec::new(), Vec::new());
    page.chunks(SIFTED).try_for_each(|part| link.send(&sift::call(keys, part, wants_foreign)))?;
    let replies: Vec<_> = page.chunks(SIFTED).map(|_| link.receive()).collect::<Result<_, _>>()?;
    for (part, reply) in page.chunks(SIFTED).zip(replies) {
        for (at, key) in sift::read(reply)? {
            match (part.get(at).and_then(|key| keys.lock_at(key)), key) {
                (Some(name), None) => ours.push(name),
                (Some(name), key) => {
                    found.push((name.name().to_vec(), Ok(Contents { key, ..Contents::default() })))
                }
                (None, _) => {}
            }
        }
    }
    found.extend(inspect(link, keys, &ours)?);
    Ok(found)
}

/// Returns what the server stores for each of these names.
pub(crate) fn inspect(
    link: &mut Link,
    keys: &Keys,
    names: &[LockKey],
) -> Result<Vec<InspectedName>, Fault> {
    let mut found = Vec::new();
    for names in names.chunks(INSPECTED) {
        let reply = link.run(&Call::inspect(keys, clock::wall(), names))?;
        for (name, contents) in names.iter().zip(reply.contents_of_each()) {
            match contents {
                Err(fault) if !fault.is_overwritten_key() => return Err(fault),
                contents => found.push((name.name().to_vec(), contents)),
            }
        }
    }
    Ok(found)
}

/// Tells for each prefix whether any client has locked with it. A prefix that our user may not read
/// counts as unused.
pub(crate) fn in_use<'a>(
    link: &mut Link,
    prefixes: impl Iterator<Item = &'a Keys>,
) -> Result<Vec<bool>, Fault> {
    let questions: Vec<_> =
        prefixes.map(|keys| redis::cmd("EXISTS").arg(keys.hash()).get_packed_command()).collect();
    link.send(&questions.concat())?;
    questions.iter().map(|_| Ok(link.receive()? == redis::Value::Int(1))).collect()
}
