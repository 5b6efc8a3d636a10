//! Meeting a server: learning who it is, whether it can be a node, and how old its data is.

use std::time::Duration;

use redis::{InfoDict, Value, cmd};
use uuid::Uuid;

use super::address::Route;
use super::link::Link;
use super::login::Login;
use super::opening::{Description, Dialect, Opened, Opening, Unopened};
use super::session::Session;
use crate::clock;
use crate::format::call::{About, Call};
use crate::format::fault::{Fault, NodeErrorKind, USE_A_HASH_TAG};
use crate::format::greeting::{Greeting, Reading};
use crate::format::keys::Keys;
use crate::format::reply::Rejection;
use crate::moment::Moment;
use crate::text::printable;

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
    /// How many of a node's hosts, and of a host's addresses, to leave until last.
    pub(crate) turn: usize,
}

pub(super) enum Greeted {
    Primary(Box<Session>),
    /// It is part of a cluster, in which this `host:port` has our keys.
    Moved(String),
}

/// How one node's servers are greeted.
pub(super) struct Greeter<'a> {
    pub(super) login: &'a Login,
    pub(super) database: i64,
    pub(super) route: &'a Route,
    pub(super) waits_for_replicas: bool,
    pub(super) dialect: &'a Dialect,
    pub(super) options: &'a Options,
}

/// Greets a server that needs no login, and stands alone.
#[cfg(feature = "memory")]
pub(crate) fn greet_alone(connect: &dyn Fn() -> Link, options: &Options) -> Result<Session, Fault> {
    let (login, route, dialect) = (&Login::default(), &Route::Direct, &Dialect::default());
    let greeter =
        Greeter { login, database: 0, route, waits_for_replicas: false, dialect, options };
    match greeter.greet(connect(), &|| Ok(connect())).map_err(|unopened| unopened.fault)? {
        Greeted::Primary(session) => Ok(*session),
        Greeted::Moved(_) => Err(Fault::protocol()),
    }
}

impl Greeter<'_> {
    /// Greets the server on `link`, or on another from `reconnect` if that breaks.
    pub(super) fn greet(
        &self,
        link: Link,
        reconnect: &dyn Fn() -> Result<Link, Fault>,
    ) -> Result<Greeted, Unopened> {
        let Greeter { login, database, options, .. } = *self;
        // Behind a SELECT or an AUTH that failed, a write would go to the wrong database or user.
        let call = &self.call(options.stamps && database == 0 && login.username.is_none());
        let Options { connect_timeout, node_timeout, .. } = *options;
        let opening = Opening { login, database, call, connect_timeout, node_timeout };
        Ok(self.admit(opening.open(link, self.dialect, reconnect)?)?)
    }

    fn call(&self, stamps: bool) -> Call {
        Call::new(&self.options.keys, About::StampAndTime(stamps.then(Uuid::new_v4)), &[])
    }

    fn admit(&self, opened: Opened) -> Result<Greeted, Fault> {
        let (Opened { mut link, description, reply, asked, heard }, options) =
            (opened, self.options);
        self.check_mode(&description)?;
        let reply = match reply {
            Err(Rejection::Moved(owner)) => return Ok(Greeted::Moved(owner)),
            Err(Rejection::NoScript) => None,
            reply => Some(reply?),
        };
        self.check_role(&description)?;
        let run_id = description.id("run_id");
        let stamps = options.stamps || (options.has_peers && run_id.is_none());
        let (asked, reply) = match reply.filter(|reply| reply.stamp.is_some() || !stamps) {
            Some(reply) => (asked, reply),
            None => (clock::now(), link.run(&self.call(stamps))?),
        };
        let time = reply.time.unwrap_or_else(|| Err(Fault::protocol()));
        let greeting = Greeting {
            run_id,
            started: description.info.as_ref().and_then(|info| started(info, heard)),
            stamp: reply.stamp,
            time: time.map(|time| Reading { asked, time, heard: clock::now() }),
            promoted: match options.minds_failovers {
                true => promoted(&mut link, &description, &options.keys)?,
                false => None,
            },
        };
        if self.waits_for_replicas {
            // WAIT covers only what came before this connection's last write, and an extend may write nothing.
            link.query::<Value>(cmd("HSET").arg(options.keys.counters()).arg("wait").arg(""))?;
        }
        link.stream.set_timeout(options.node_timeout)?;
        let policy = description.by_info("maxmemory_policy");
        Ok(Greeted::Primary(Box::new(Session {
            link,
            greeting,
            is_new: true,
            evicts_by: policy.filter(|policy| policy != "noeviction").map(printable),
            told_role: description.hello_tells_role().then_some(heard),
            route_checks: Vec::new(),
        })))
    }

    fn check_mode(&self, description: &Description) -> Result<(), Fault> {
        let cause = match description.mode().as_deref() {
            Some("sentinel") => "is a Sentinel: give it as redis+sentinel://host:port/service".into(),
            Some("cluster") if !self.options.keys.have_one_slot() => format!(
                "is part of a Redis Cluster, where all our keys must share a slot: {USE_A_HASH_TAG}"
            ),
            Some("standalone") if matches!(self.route, Route::Cluster) => {
                "is not part of a Redis Cluster: give each independent server as a redis:// URL of its own".into()
            }
            _ => return Ok(()),
        };
        Err(Fault::new(NodeErrorKind::Unsuitable, cause))
    }

    fn check_role(&self, description: &Description) -> Result<(), Fault> {
        if description.is_replica() {
            let message = "is a replica, and only independent primaries can vote";
            return Err(Fault::new(NodeErrorKind::Replica, message));
        }
        // The stamp passes to a replica with the data, so it does not show a failover.
        let fails_over = description.mode().as_deref() == Some("cluster")
            || !matches!(self.route, Route::Direct);
        if fails_over && description.info.is_none() {
            let message = "its user may not run INFO, without which a failover cannot be noticed";
            return Err(Fault::new(NodeErrorKind::Auth, message));
        }
        Ok(())
    }
}

/// The server counts its uptime from the start of the second in which it started.
fn started(info: &InfoDict, heard: Moment) -> Option<Moment> {
    let seconds = info.get::<i64>("uptime_in_seconds")?.max(0).unsigned_abs();
    let micros = info.get::<u64>("server_time_usec").unwrap_or(0) % 1_000_000;
    Some(heard - Duration::from_secs(seconds) - Duration::from_micros(micros))
}

/// When a server that has been a replica took over, at the latest.
fn promoted(link: &mut Link, server: &Description, keys: &Keys) -> Result<Option<Moment>, Fault> {
    if server.id("master_replid2").is_none() {
        return Ok(None);
    }
    let mut script = cmd("EVAL");
    script.arg(include_str!("../format/lua/promoted.lua")).arg(1).arg(keys.counters());
    match link.query::<u64>(script.arg(server.by_info("master_replid").unwrap_or_default())) {
        Err(fault) if link.broken => Err(fault),
        seconds => Ok(Some(clock::now() - Duration::from_secs(seconds.unwrap_or(0)))),
    }
}
