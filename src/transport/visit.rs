//! Looking for locks among a server's keys.

use super::link::Link;
use crate::format::call::Call;
use crate::format::fault::Fault;
use crate::format::keys::Keys;
use crate::format::reply::Contents;

/// How many keys one `SCAN` looks at, and so about how many names one script call reads.
const PAGE: usize = 200;

/// Reads the names whose keys match a `SCAN` pattern, a page at a time, and keeps those that may be locks.
pub(crate) fn scan(
    link: &mut Link,
    keys: &Keys,
    pattern: &[u8],
) -> Result<Vec<(Vec<u8>, Contents)>, Fault> {
    let may_be_a_lock = |(_, contents): &(_, Contents)| {
        contents.key.as_ref().is_some_and(|key| key.expires_in.is_some() || !key.value.is_empty())
    };
    let (mut found, mut cursor) = (Vec::new(), 0_u64);
    loop {
        let scan =
            redis::cmd("SCAN").arg(cursor).arg("MATCH").arg(pattern).arg("COUNT").arg(PAGE).take();
        let (next, page): (u64, Vec<Vec<u8>>) = link.query(&scan)?;
        let names: Vec<_> = page.iter().filter_map(|key| keys.lock_at(key)).collect();
        if !names.is_empty() {
            let contents = link.run(&Call::inspect(keys, &names))?.contents()?;
            found.extend(
                names.iter().map(|name| name.name().to_vec()).zip(contents).filter(may_be_a_lock),
            );
        }
        cursor = next;
        if cursor == 0 {
            return Ok(found);
        }
    }
}
