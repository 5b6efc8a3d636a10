//! Taking a lock away from its holders.

use std::time::Duration;

use uuid::Uuid;

use super::error::Error;
use super::status::Status;
use crate::format::call::{About, Call, Item, Operation};
use crate::format::holder::Holder;
use crate::format::keys::Keys;
use crate::format::remarks::SAME_NOTE;
use crate::format::target::Target;
use crate::moment::millis;

/// How much longer than the key its tombstone lasts.
const MARGIN: Duration = Duration::from_secs(1);
/// How many holders one call ends.
const PAGE: usize = 200;

/// Whom a forced release ends, and the calls that every node is to get for it.
///
/// Beside a holder, a key on a minority is most likely a waiter's passing grant, and is ended only by its id.
pub(crate) fn plan(
    keys: &Keys,
    wall: Duration,
    status: &Status,
    wanted: Option<Uuid>,
    frees: bool,
    reason: &str,
) -> Result<(Vec<Holder>, Vec<Call>), Error> {
    let leftovers = if status.is_held() && wanted.is_none() { &[] } else { status.leftovers() };
    let is_wanted =
        |holder: &&Holder| wanted.is_none() || wanted == holder.value().map(|value| value.id);
    let holders: Vec<_> =
        status.holders().iter().chain(leftovers).filter(is_wanted).cloned().collect();
    let calls = calls(keys, wall, status.name(), &holders, frees, reason)?;
    Ok((holders, calls))
}

pub(crate) fn calls(
    keys: &Keys,
    wall: Duration,
    name: &[u8],
    holders: &[Holder],
    frees: bool,
    reason: &str,
) -> Result<Vec<Call>, Error> {
    let targets = holders.iter().map(|holder| Target::new(keys, [name], holder.mode()));
    let targets = targets.collect::<Result<Vec<_>, _>>()?;
    let items =
        holders.iter().zip(&targets).map(|(holder, target)| item(holder, target, frees, reason));
    let items = items.collect::<Result<Vec<_>, _>>()?;
    Ok(items.chunks(PAGE).map(|page| Call::new(keys, About::at(wall), page)).collect())
}

fn item<'a>(
    holder: &'a Holder,
    target: &'a Target,
    frees: bool,
    reason: &'a str,
) -> Result<Item<'a>, Error> {
    let (id, value) = match (holder.value(), holder.expires_in()) {
        (Some(value), _) => (value.id, value.text.as_str()),
        (None, Some(_)) if frees && holder.is_foreign() => (Uuid::nil(), ""),
        (None, expiry) => {
            let remedy = match expiry {
                _ if !holder.is_foreign() => {
                    "give the key prefix that they use, and the name without it"
                }
                Some(_) => "only a release \"now\" can end it",
                None => "it may be data, so delete it by hand",
            };
            return Err(Error::config(format!("lock {target} is held by {holder}: {remedy}")));
        }
    };
    let tombstone = millis(holder.expires_in().unwrap_or_default() + MARGIN);
    let operation = Operation::Revoke { tombstone, frees, reason };
    Ok(Item { operation, id, target, mode: target.mode, value, note: Some(SAME_NOTE), place: None })
}
