//! Reading the batch script's replies.

use std::time::Duration;

use redis::Value;
use uuid::Uuid;

use super::fault::Fault;
use super::holder::StoredKey;
use super::page::Page;
use super::remarks::Remarks;
use super::stamp::Stamp;

/// Every fencing token is below this, so that Lua's numbers hold it exactly.
pub(super) const TOKENS_END: i64 = 1 << 53;

/// The reply to a call that ran.
#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) answers: Vec<Answer>,
    /// The node gives its stamp if it was asked for, or if a release found no key.
    pub(crate) stamp: Option<Stamp>,
    /// This is the node's clock as the time since 1970, if it was asked for.
    pub(crate) time: Option<Result<Duration, Fault>>,
    /// This is true if the node has removed expired witnesses, and may well have more of them.
    pub(crate) has_more_to_sweep: bool,
}

/// Why a call gave no answers.
#[derive(Debug)]
pub(crate) enum Rejection {
    /// It did not run, because the server lacks the script.
    NoScript,
    /// It did not run, because this `host:port` of the cluster has our keys.
    Moved(String),
    /// The server refused it.
    Refused(Fault),
    /// The reply is not one that the script gives, so the connection can no longer be trusted.
    Garbled,
}

/// The reply to one operation.
#[derive(Debug)]
pub(crate) enum Answer {
    /// The node has granted the lock. This is the token that it stored, or 0 if it stored the
    /// proposed one.
    Granted(u64),
    /// The node has refused the lock.
    Refused(Box<Refusal>),
    /// The key was ours. In answer to a probe, this only means that the node is up.
    Kept,
    /// The node had no key, and now has ours.
    Retaken,
    /// The key is not ours.
    Gone,
    /// Someone has forced a release, for this reason, which may be empty.
    Revoked(Box<str>),
    /// Another process that had the guard has released it.
    Released,
    /// This is what an inspection found.
    Seen(Box<Contents>),
    /// This is a job's record or the fencing counters, and how long that key has left.
    Stored(Box<(Vec<u8>, Duration)>),
    /// This is one page of the node's hash.
    Page(Box<Page>),
    /// This operation failed, though the others of the call may not have.
    Failed(Fault),
}

/// A node's account of why it did not grant a lock.
#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    /// This is `None` if the lock is free but is kept for a waiter.
    pub(crate) key: Option<StoredKey>,
    /// This is the highest ticket in the queue, so that a new waiter can take a place behind it.
    pub(crate) last_ticket: u64,
    /// This many waiters are ahead of us.
    pub(crate) rank: u32,
    /// After this long, the holder or the place ahead of us expires.
    pub(crate) look_again: Duration,
    /// This says for each slot of a semaphore whether it is taken. It is given only if another slot
    /// would have been granted.
    pub(crate) taken: Option<Vec<bool>>,
    /// This many waiters are ahead of us, even if they need not go first. In a semaphore they want
    /// slots too.
    pub(crate) turn: usize,
    /// This number changes when the set of permit holders does. It is given only if it was asked
    /// for.
    pub(crate) sum_of_shares: u64,
    /// This is true if the node has kept the acquire, and may yet run it.
    pub(crate) is_parked: bool,
}

/// Everything that one node stores for one lock name.
#[derive(Clone, Debug, Default)]
pub(crate) struct Contents {
    pub(crate) key: Option<StoredKey>,
    /// This has the value of each reader or permit holder, and the time that it has left.
    pub(crate) shares: Vec<(Vec<u8>, Duration)>,
    /// This has each waiter's entry and ticket.
    pub(crate) places: Vec<(Vec<u8>, u64)>,
    /// This has the notes and tombstones of the holders that have any, with their ids.
    pub(crate) remarks: Vec<(Uuid, Remarks)>,
}

/// The kind of answer that an operation gets, which says how to read its reply.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Expected {
    Grant,
    /// The answer says whether the key is still ours.
    Ownership,
    Seen,
    Stored,
    Page,
}

/// Reads a call's reply. For each answer in it, `order` has the position of its item and its kind.
pub(super) fn read(reply: Value, order: &[(usize, Expected)]) -> Result<Reply, Rejection> {
    let mut values = array(reply)?.into_iter();
    if !(order.len()..=order.len() + 3).contains(&values.len()) {
        return Err(Rejection::Garbled);
    }
    let mut answers: Vec<_> = order.iter().map(|_| Answer::Gone).collect();
    for ((at, expected), value) in order.iter().zip(&mut values) {
        answers[*at] =
            answer(*expected, value).unwrap_or_else(|| Answer::Failed(Fault::protocol()));
    }
    let stamp =
        values.next().map(|stamp| Stamp(redis::from_redis_value(stamp).unwrap_or_default()));
    let time = values.next().map(time);
    Ok(Reply { answers, stamp, time, has_more_to_sweep: values.next() == Some(Value::Int(1)) })
}

/// Returns the array that a script returned, or why there is none.
pub(super) fn array(reply: Value) -> Result<Vec<Value>, Rejection> {
    match reply {
        Value::Array(values) => Ok(values),
        Value::ServerError(error) => {
            let owner = error.details().and_then(|details| details.split(' ').nth(1));
            Err(match (error.code(), owner) {
                ("NOSCRIPT", _) => Rejection::NoScript,
                ("MOVED", Some(owner)) => Rejection::Moved(owner.to_owned()),
                _ => Rejection::Refused(Fault::from(&error)),
            })
        }
        _ => Err(Rejection::Garbled),
    }
}

pub(super) fn time(micros: Value) -> Result<Duration, Fault> {
    match accepted(micros)? {
        Value::Int(micros @ 0..) => Ok(Duration::from_micros(micros.unsigned_abs())),
        _ => Err(Fault::protocol()),
    }
}

impl Reply {
    /// Returns what a call of inspections found. It fails if any of them did.
    pub(crate) fn contents(self) -> Result<Vec<Contents>, Fault> {
        self.contents_of_each().collect()
    }

    /// Returns what each inspection found, or why it failed.
    pub(crate) fn contents_of_each(self) -> impl Iterator<Item = Result<Contents, Fault>> {
        let seen = |answer| match answer {
            Answer::Seen(contents) => Ok(*contents),
            Answer::Failed(fault) => Err(fault),
            _ => Err(Fault::protocol()),
        };
        self.answers.into_iter().map(seen)
    }

    /// Fails if any operation did.
    pub(crate) fn succeeded(self) -> Result<(), Fault> {
        for answer in self.answers {
            if let Answer::Failed(fault) = answer {
                return Err(fault);
            }
        }
        Ok(())
    }
}

impl From<Rejection> for Fault {
    fn from(rejection: Rejection) -> Fault {
        match rejection {
            Rejection::Moved(_) => Fault::moved(),
            Rejection::Refused(fault) => fault,
            Rejection::NoScript | Rejection::Garbled => Fault::protocol(),
        }
    }
}

/// Passes the reply on, or turns it into a fault if it is an error.
pub(crate) fn accepted(reply: Value) -> Result<Value, Fault> {
    match reply {
        Value::ServerError(error) => Err(Fault::from(&error)),
        reply => Ok(reply),
    }
}

fn answer(expected: Expected, reply: Value) -> Option<Answer> {
    Some(match (expected, reply) {
        (_, Value::ServerError(error)) => Answer::Failed(Fault::from(&error)),
        (Expected::Grant, Value::Int(token @ 0..TOKENS_END)) => {
            Answer::Granted(token.unsigned_abs())
        }
        (Expected::Grant, reply) => Answer::Refused(Box::new(refusal(reply)?)),
        (Expected::Ownership, Value::Int(0)) => Answer::Gone,
        (Expected::Ownership, Value::Int(1)) => Answer::Kept,
        (Expected::Ownership, Value::Int(2)) => Answer::Retaken,
        (Expected::Ownership, Value::Int(3)) => Answer::Revoked(Box::default()),
        (Expected::Ownership, Value::BulkString(reason)) => {
            Answer::Revoked(String::from_utf8_lossy(&reason).into())
        }
        (Expected::Ownership, Value::Int(4)) => Answer::Released,
        (Expected::Stored, reply) => {
            let (text, pttl): (_, i64) = redis::from_redis_value(reply).ok()?;
            Answer::Stored(Box::new((text, Duration::from_millis(pttl.try_into().unwrap_or(0)))))
        }
        (Expected::Seen, reply) => Answer::Seen(Box::new(contents(reply)?)),
        (Expected::Page, reply) => Answer::Page(Box::new(Page::read(reply)?)),
        (Expected::Ownership, _) => return None,
    })
}

/// Makes a lock's key from what the script says of it, or returns `None` if there is no key.
pub(super) fn stored_key(key_type: String, value: Vec<u8>, pttl: i64) -> Option<StoredKey> {
    let expires_in = u64::try_from(pttl).ok().map(Duration::from_millis);
    (key_type != "none").then_some(StoredKey { key_type, value, expires_in })
}

fn refusal(reply: Value) -> Option<Refusal> {
    let (
        key_type,
        value,
        pttl,
        last_ticket,
        rank,
        look_again,
        taken,
        turn,
        sum_of_shares,
        is_parked,
    ) = redis::from_redis_value(reply).ok()?;
    let slots = |roster: Vec<u8>| roster.into_iter().map(|slot| slot != b'0').collect();
    Some(Refusal {
        key: stored_key(key_type, value, pttl),
        last_ticket,
        rank,
        look_again: Duration::from_millis(look_again),
        taken: Option::map(taken, slots),
        turn,
        sum_of_shares,
        is_parked,
    })
}

fn contents(reply: Value) -> Option<Contents> {
    let (key_type, value, pttl, shares, places, remarks): (_, _, _, _, _, Vec<_>) =
        redis::from_redis_value(reply).ok()?;
    let remark = |remark| {
        let (id, tombstone, note): (Vec<u8>, Vec<u8>, Vec<u8>) =
            redis::from_redis_value(remark).ok()?;
        Some((Uuid::try_parse_ascii(&id).ok()?, Remarks::parse(&tombstone, &note)))
    };
    let pairs =
        |list: Vec<Value>| list.into_iter().flat_map(redis::from_redis_value::<(Vec<u8>, u64)>);
    Some(Contents {
        key: stored_key(key_type, value, pttl),
        shares: pairs(shares).map(|(value, left)| (value, Duration::from_millis(left))).collect(),
        places: pairs(places).collect(),
        remarks: remarks.into_iter().filter_map(remark).collect(),
    })
}
