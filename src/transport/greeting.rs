//! The first round trip to a server: signing in, learning who it is, and trying the script.

use std::time::Duration;

use redis::{ConnectionInfo, InfoDict, Value, cmd};
use uuid::Uuid;

use super::address::{Address, Login, Route};
use super::link::Link;
use crate::clock;
use crate::format::call::{About, Call};
use crate::format::fault::{Fault, NodeErrorKind};
use crate::format::greeting::{Greeting, Reading};
use crate::format::keys::Keys;
use crate::format::reply::{Rejection, accepted};
use crate::moment::Moment;

/// What all connections of a client have in common.
#[derive(Clone)]
pub(crate) struct Options {
    pub(crate) keys: Keys,
    pub(crate) connect_timeout: Duration,
    pub(crate) node_timeout: Duration,
    /// Whether to stamp data that has no stamp.
    pub(crate) stamps: bool,
    /// Whether to do so in any case if the server has no `run_id`, to tell it from the other nodes.
    pub(crate) has_peers: bool,
    /// Whether to find out when a replica was promoted.
    pub(crate) minds_failovers: bool,
}

/// A connection that has been greeted.
pub(crate) struct Session {
    pub(crate) link: Link,
    pub(crate) greeting: Greeting,
    /// For the user of the session to clear.
    pub(crate) is_new: bool,
    pub(super) check_route: Option<CheckRoute>,
}

/// Fails if another server should now be used.
type CheckRoute = Box<dyn FnMut() -> Result<(), Fault> + Send>;

pub(super) enum Greeted {
    Primary(Box<Session>),
    /// It is part of a cluster, in which this `host:port` has our keys.
    Moved(String),
}

/// Greets a server that needs no login, and stands alone.
#[cfg(feature = "memory")]
pub(crate) fn greet_alone(link: Link, options: &Options) -> Result<Session, Fault> {
    match introduce(link, &Login::default(), 0, &Route::Direct, options)? {
        Greeted::Primary(session) => Ok(*session),
        Greeted::Moved(_) => Err(Fault::protocol()),
    }
}

pub(super) fn greet(
    server: &ConnectionInfo,
    address: &Address,
    options: &Options,
    timeout: Duration,
) -> Result<Greeted, Fault> {
    let link = Link::connect(server, timeout)?;
    let mut greeted = introduce(link, &address.login, address.database, &address.route, options)?;
    if let Greeted::Primary(session) = &mut greeted {
        if address.min_replicas.is_some_and(|count| count > 0) {
            // WAIT covers only what came before this connection's last write, and an extend may write nothing.
            session
                .link
                .query::<Value>(cmd("HSET").arg(options.keys.counters()).arg("wait").arg(""))?;
        }
        session.link.stream.set_timeout(options.node_timeout)?;
    }
    Ok(greeted)
}

fn introduce(
    mut link: Link,
    login: &Login,
    database: i64,
    route: &Route,
    options: &Options,
) -> Result<Greeted, Fault> {
    let mut questions = redis::pipe();
    if database != 0 {
        questions.cmd("SELECT").arg(database);
    }
    questions.cmd("HELLO").arg(2).cmd("INFO").arg("server").cmd("INFO").arg("replication");
    let call = |id: Option<Uuid>| Call::new(&options.keys, About::StampAndTime(id), &[]);
    // Behind a SELECT or an AUTH that failed, a write would go to the wrong database or user.
    let is_sure = database == 0 && login.username.is_none();
    let (first, asked) = (call((options.stamps && is_sure).then(Uuid::new_v4)), clock::now());
    link.sign_in(login, &[questions.get_packed_pipeline(), first.by_digest()].concat())?;

    if database != 0 {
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
    let (about, heard) = (redis::from_redis_value::<InfoDict>(link.receive()?).ok(), clock::now());
    let (replication, trial) = (link.receive()?, first.read(link.receive()?));

    check_mode(&hello, route, &options.keys)?;
    let reply = match trial {
        Err(Rejection::Moved(owner)) => return Ok(Greeted::Moved(owner)),
        Err(Rejection::NoScript) => None,
        reply => Some(reply?),
    };
    if says(&hello, "role", "replica") {
        let message = "is a replica, and only independent primaries can vote";
        return Err(Fault::new(NodeErrorKind::Replica, message));
    }
    let run_id = about.as_ref().and_then(|info| info.get("run_id"));
    // The stamp passes to a replica with the data, so it does not show a failover.
    if run_id.is_none() && (says(&hello, "mode", "cluster") || matches!(route, Route::Sentinel(_)))
    {
        let message = "its user may not run INFO, without which a failover cannot be noticed";
        return Err(Fault::new(NodeErrorKind::Auth, message));
    }
    let stamps = options.stamps || (options.has_peers && run_id.is_none());
    let (asked, reply) = match reply.filter(|reply| reply.stamp.is_some() || !stamps) {
        Some(reply) => (asked, reply),
        None => (clock::now(), link.run(&call(stamps.then(Uuid::new_v4)))?),
    };
    let time = reply.time.unwrap_or_else(|| Err(Fault::protocol()));
    let greeting = Greeting {
        run_id,
        started: about.and_then(|info| started(&info, heard)),
        stamp: reply.stamp,
        time: time.map(|time| Reading { asked, time, heard: clock::now() }),
        promoted: if options.minds_failovers {
            promoted(&mut link, replication, &options.keys)?
        } else {
            None
        },
    };
    Ok(Greeted::Primary(Box::new(Session { link, greeting, is_new: true, check_route: None })))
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

/// The server counts its uptime from the start of the second in which it started.
fn started(info: &InfoDict, heard: Moment) -> Option<Moment> {
    let seconds = info.get::<i64>("uptime_in_seconds")?.max(0).unsigned_abs();
    let micros = info.get::<u64>("server_time_usec").unwrap_or(0) % 1_000_000;
    Some(heard - Duration::from_secs(seconds) - Duration::from_micros(micros))
}

/// When a server that has been a replica took over, at the latest.
fn promoted(link: &mut Link, replication: Value, keys: &Keys) -> Result<Option<Moment>, Fault> {
    let Ok(info) = redis::from_redis_value::<InfoDict>(replication) else { return Ok(None) };
    if info.get::<String>("master_replid2").is_none_or(|id| id.bytes().all(|digit| digit == b'0')) {
        return Ok(None);
    }
    let mut script = cmd("EVAL");
    script.arg(include_str!("../format/lua/promoted.lua")).arg(1).arg(keys.counters());
    match link.query::<u64>(script.arg(info.get::<String>("master_replid").unwrap_or_default())) {
        Err(fault) if link.broken => Err(fault),
        seconds => Ok(Some(clock::now() - Duration::from_secs(seconds.unwrap_or(0)))),
    }
}
