//! The first round trip to a server: signing in, learning who it is, and trying the script.

use std::time::Duration;

use redis::{ConnectionInfo, InfoDict, Value, cmd};
use uuid::Uuid;

use super::Settings;
use super::address::{Address, Route};
use super::fault::{Fault, NodeErrorKind};
use super::link::{Link, accepted, is_missing_script, moved_to};
use super::roster::{Identity, RestartPolicy};
use super::wire::Call;
use crate::clock::Moment;
use crate::keys::Keys;

pub(super) enum Greeted {
    Primary(Box<Link>),
    /// It is part of a cluster, in which this `host:port` has our keys.
    Moved(String),
}

pub(super) fn greet(
    server: &ConnectionInfo,
    address: &Address,
    settings: &Settings,
    timeout: Duration,
) -> Result<Greeted, Fault> {
    let mut link = Link::connect(server, timeout)?;
    let mut greeting = redis::pipe();
    if address.database != 0 {
        greeting.cmd("SELECT").arg(address.database);
    }
    greeting.cmd("HELLO").arg(2).cmd("INFO").arg("server").cmd("INFO").arg("replication");
    let trial = Call::empty(&settings.keys).by_digest();
    link.sign_in(&address.login, &[greeting.get_packed_pipeline(), trial].concat())?;

    if address.database != 0 {
        accepted(link.receive()?)?;
    }
    let hello = link.receive()?;
    // The reason for a refused connection comes first, and nothing after it.
    if let Value::ServerError(error) = &hello
        && (error.code() == "DENIED"
            || error.details().is_some_and(|text| text.contains("max number")))
    {
        return Err(error.into());
    }
    let (about, heard) = (link.receive()?, Moment::now());
    let (replication, trial) = (link.receive()?, link.receive()?);

    check_mode(&hello, &address.route, &settings.keys)?;
    if let Some(owner) = moved_to(&trial) {
        return Ok(Greeted::Moved(owner.to_owned()));
    }
    if !is_missing_script(&trial) {
        accepted(trial)?;
    }
    if says(&hello, "role", "replica") {
        let message = "is a replica, and only independent primaries can vote";
        return Err(Fault::new(NodeErrorKind::Replica, message));
    }
    link.identity = match identity(about, heard) {
        Some(identity) => identity,
        // A name that is stored with the data would pass to a replica.
        None if says(&hello, "mode", "cluster") || matches!(address.route, Route::Sentinel(_)) => {
            let message = "its user may not run INFO, without which a failover cannot be noticed";
            return Err(Fault::new(NodeErrorKind::Auth, message));
        }
        None => identity_from_data(&mut link, &settings.keys)?,
    };
    if settings.restart_policy != RestartPolicy::Off {
        link.identity.promoted = promoted(&mut link, replication, &settings.keys)?;
    }
    if address.min_replicas.is_some_and(|count| count > 0) {
        // WAIT covers only what came before this connection's last write, and an extend may write nothing.
        link.query::<Value>(
            cmd("HSET").arg(settings.keys.counters()).arg("pad").arg("-".repeat(65)),
        )?;
    }
    link.set_timeout(settings.node_timeout)?;
    Ok(Greeted::Primary(Box::new(link)))
}

/// `HELLO` gives the mode and the role to users who may not run `INFO`.
fn says(hello: &Value, field: &str, answer: &str) -> bool {
    let is = |value: &Value, text: &str| matches!(value, Value::BulkString(bytes) if bytes == text.as_bytes());
    hello
        .as_map_iter()
        .into_iter()
        .flatten()
        .any(|(key, value)| is(key, field) && is(value, answer))
}

fn check_mode(hello: &Value, route: &Route, keys: &Keys) -> Result<(), Fault> {
    let cause = if says(hello, "mode", "sentinel") {
        "is a Sentinel: give it as redis+sentinel://host:port/service"
    } else if says(hello, "mode", "cluster") && !keys.have_one_slot() {
        "is part of a Redis Cluster, where all our keys must share a slot: set the key prefix to a hash tag, such as {locks}:"
    } else if says(hello, "mode", "standalone") && matches!(route, Route::Cluster) {
        "is not part of a Redis Cluster: give each independent server as a redis:// URL of its own"
    } else {
        return Ok(());
    };
    Err(Fault::new(NodeErrorKind::Unsuitable, cause))
}

fn identity(info: Value, heard: Moment) -> Option<Identity> {
    let info: InfoDict = redis::from_redis_value(info).ok()?;
    // The server counts its uptime from the start of the second in which it started.
    let started = info.get::<i64>("uptime_in_seconds").map(|seconds| {
        let micros = info.get::<u64>("server_time_usec").unwrap_or(0) % 1_000_000;
        heard - Duration::from_secs(seconds.max(0).unsigned_abs()) - Duration::from_micros(micros)
    });
    Some(Identity { id: info.get("run_id")?, started, promoted: None })
}

fn identity_from_data(link: &mut Link, keys: &Keys) -> Result<Identity, Fault> {
    let mut identify = cmd("EVAL");
    identify.arg(include_str!("../lua/identify.lua")).arg(1).arg(keys.counters());
    let id = link.query(identify.arg(Uuid::new_v4().simple().to_string()))?;
    Ok(Identity { id, ..Identity::default() })
}

/// When a server that has been a replica took over, at the latest.
fn promoted(link: &mut Link, replication: Value, keys: &Keys) -> Result<Option<Moment>, Fault> {
    let Ok(info) = redis::from_redis_value::<InfoDict>(replication) else { return Ok(None) };
    if info.get::<String>("master_replid2").is_none_or(|id| id.bytes().all(|digit| digit == b'0')) {
        return Ok(None);
    }
    let mut script = cmd("EVAL");
    script.arg(include_str!("../lua/promoted.lua")).arg(1).arg(keys.counters());
    match link.query::<u64>(script.arg(info.get::<String>("master_replid").unwrap_or_default())) {
        Err(fault) if link.broken => Err(fault),
        seconds => Ok(Some(Moment::now() - Duration::from_secs(seconds.unwrap_or(0)))),
    }
}
