//! Asks one server about everything that decides whether it is fit for locking.

use std::collections::BTreeMap;
use std::time::Duration;

use crossbeam_channel::Receiver;
use redis::{Cmd, FromRedisValue, InfoDict, Value, cmd};
use uuid::Uuid;

use crate::clock;
use crate::format::fault::{Fault, NodeError, NodeErrorKind};
use crate::format::greeting::Greeting;
use crate::format::info::Info;
use crate::format::keys::{COUNTERS, Keys};
use crate::format::papers::Papers;
use crate::format::replicas;
use crate::format::reply::accepted;
use crate::format::voucher::Voucher;
use crate::text::printable;
use crate::transport::pool::Connection;
use crate::transport::topology::cluster::{ClusterMembers, ClusterReport};

/// One node, as [`Client::examine`](crate::Client::examine) found it. A field is `None` if the node
/// would not tell its value.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct NodeReport {
    /// The node, as `host:port`, `host:port/service` or the path of its socket.
    pub node: String,
    /// Why it cannot vote: it is out of reach, say, or a replica, a duplicate or out of memory.
    pub error: Option<NodeError>,
    /// The shortest of three round trips.
    pub latency: Option<Duration>,
    /// The server and its version, such as `Redis 7.0.15`.
    pub version: Option<String>,
    /// How long the server has been running.
    pub uptime: Option<Duration>,
    /// For how much longer a new client would distrust it, after a restart, a flush or a failover.
    pub quarantine_left: Option<Duration>,
    /// Whether it writes an append-only file.
    pub append_only: Option<bool>,
    /// Its `appendfsync` setting.
    pub append_fsync: Option<String>,
    /// Its `no-appendfsync-on-rewrite` setting, which suspends `appendfsync` while it saves.
    pub skips_fsync_while_saving: Option<bool>,
    /// Whether its `save` setting has it write snapshots.
    pub saves_snapshots: Option<bool>,
    /// Its `maxmemory` setting, in bytes. With 0 it has no limit, and evicts nothing whatever its policy.
    pub memory_limit: Option<u64>,
    /// Its `maxmemory-policy` setting.
    pub eviction_policy: Option<String>,
    /// Whether it is known to have a memory limit and a policy that may evict any key. Such a node cannot
    /// say that a job is not done.
    pub evicts_any_key: bool,
    /// The key of the hash that has its fencing counters, with control characters escaped.
    pub counters_key: String,
    /// The fields of that hash whose counter is not a whole number, or is 8.5e15 or more. The node
    /// cannot vote on the names that share such a counter.
    pub wild_counters: Vec<u32>,
    /// How many seconds its clock is ahead of ours.
    pub clock_offset: Option<f64>,
    /// The commands that we use and its ACL or its proxy denies, in upper case.
    pub denied: Vec<String>,
    /// Whether it tells its `run_id`, without which a replica that takes its place goes unnoticed.
    pub tells_run_id: bool,
    /// Whether a lock was acquired, renewed, waited for and released on it. Only
    /// [`Client::diagnose`](crate::Client::diagnose) tries that.
    pub passed_trial: bool,
    /// Whether its address led to several servers with data of their own, each of which would grant
    /// the same lock. Only [`Client::diagnose`](crate::Client::diagnose) looks for that.
    pub is_balanced: bool,
    /// The Redis Cluster that it is part of, if any.
    pub cluster: Option<ClusterReport>,
    /// How many replicas must confirm its votes, by its URL or else by the client's setting.
    pub min_replicas: u8,
}

/// Makes the report on one node.
pub(crate) struct Reporter<'a> {
    pub(crate) connection: &'a mut Connection,
    /// It becomes ready when the client closes, which ends a wait for a new connection.
    pub(crate) closed: &'a Receiver<()>,
    pub(crate) min_replicas: u8,
}

impl Reporter<'_> {
    /// Fills in every part of the report that needs no other node. Only the protocol can work out
    /// the quarantine, so `foresee` does that from the greeting and from the voucher that `init`
    /// left.
    pub(crate) fn report(
        mut self,
        node: &str,
        foresee: impl FnOnce(&Greeting, Option<&Voucher>) -> Option<Duration>,
    ) -> Result<NodeReport, Fault> {
        let (node, min_replicas) = (node.to_owned(), self.min_replicas);
        let mut report = NodeReport { node, min_replicas, ..NodeReport::default() };
        self.time(&mut report)?;
        self.read_settings(&mut report)?;
        let (mut greeting, keys) = (self.papers()?, &self.keys());
        let info = self.ask::<Value>(cmd("INFO").arg("all"))?;
        greeting.info = info.and_then(|info| Info::read(&info, greeting.papers.time));
        let voucher =
            self.ask(&Voucher::peek(keys, greeting.papers.stamp.id().unwrap_or_default()))?;
        report.quarantine_left = foresee(&greeting, voucher.and_then(Voucher::read).as_ref());
        self.check_counters(&mut report)?;
        self.try_rights(&mut report)?;
        Ok(report)
    }

    fn keys(&self) -> Keys {
        self.connection.options().keys.clone()
    }

    /// Returns the reply, or `None` if the command is refused. A proxy may hang up when it refuses,
    /// so the connection is then replaced.
    fn ask<T: FromRedisValue>(&mut self, command: &Cmd) -> Result<Option<T>, Fault> {
        let reply = self.connection.link()?.query(command).ok();
        if reply.is_none() {
            self.connection.close();
            self.connection.open(self.closed, Duration::ZERO)?;
        }
        Ok(reply)
    }

    fn papers(&mut self) -> Result<Greeting, Fault> {
        let asked = clock::now();
        let call = Papers::ask(&self.keys());
        let papers = Papers::read(self.connection.link()?.exchange(&call)?)?;
        Ok(Greeting { info: None, papers, asked, heard: clock::now() })
    }

    /// Measures the latency and the clock's offset. The quickest round trip bounds the offset best.
    fn time(&mut self, report: &mut NodeReport) -> Result<(), Fault> {
        for _ in 0..3 {
            let (sent, wall) = (clock::now(), clock::wall());
            let time = self.papers()?.papers.time;
            let round_trip = clock::now().since(sent);
            if report.latency.is_none_or(|best| round_trip < best) {
                let ours = (wall + round_trip / 2).as_secs_f64();
                report.latency = Some(round_trip);
                report.clock_offset = Some(time.as_secs_f64() - ours);
            }
        }
        Ok(())
    }

    fn read_settings(&mut self, report: &mut NodeReport) -> Result<(), Fault> {
        let reply = self.ask::<Value>(&cmd("INFO"))?;
        let Some(info) = reply.and_then(|reply| InfoDict::from_redis_value(reply).ok()) else {
            report.denied.push("INFO".into());
            return Ok(());
        };
        let facts = Info::of(&info, Duration::ZERO);
        report.tells_run_id = facts.incarnation.run_id.is_some();
        report.evicts_any_key = facts.evicts_anything_by.is_some();
        let text = |field| info.get::<String>(field).map(printable);
        let valkey = text("valkey_version").map(|version| format!("Valkey {version}"));
        report.version = valkey.or(text("redis_version").map(|version| format!("Redis {version}")));
        report.uptime = info.get("uptime_in_seconds").map(Duration::from_secs);
        report.append_only = text("aof_enabled").map(|flag| flag == "1");
        report.eviction_policy = text("maxmemory_policy");
        report.memory_limit = info.get("maxmemory");
        self.read_persistence(report)?;
        if text("cluster_enabled").is_some_and(|flag| flag == "1") {
            report.cluster = Some(self.read_cluster(facts.incarnation.run_id)?);
        }
        Ok(())
    }

    /// Reads the settings that only `CONFIG` tells. Most managed services refuse it, so it is
    /// optional.
    fn read_persistence(&mut self, report: &mut NodeReport) -> Result<(), Fault> {
        let mut settings =
            |pattern| self.ask::<BTreeMap<String, String>>(cmd("CONFIG").arg("GET").arg(pattern));
        let Some(fsync) = settings("*appendfsync*")? else { return Ok(()) };
        report.append_fsync = fsync.get("appendfsync").map(printable);
        report.skips_fsync_while_saving =
            fsync.get("no-appendfsync-on-rewrite").map(|flag| flag == "yes");
        report.saves_snapshots =
            settings("save")?.and_then(|found| Some(!found.get("save")?.is_empty()));
        Ok(())
    }

    fn check_counters(&mut self, report: &mut NodeReport) -> Result<(), Fault> {
        let keys = self.keys();
        let (hash, mut script) = (keys.hash(), cmd("EVAL"));
        script.arg(include_str!("../../format/lua/wild.lua")).arg(1).arg(hash).arg(COUNTERS);
        report.counters_key = printable(hash);
        report.wild_counters = self.ask(&script)?.unwrap_or_default();
        Ok(())
    }

    fn read_cluster(&mut self, run_id: Option<String>) -> Result<ClusterReport, Fault> {
        let members = self.ask(&ClusterMembers::ask())?.map(ClusterMembers);
        let coverage = cmd("CONFIG").arg("GET").arg("cluster-require-full-coverage").take();
        Ok(ClusterReport {
            primary: members
                .as_ref()
                .and_then(ClusterMembers::own_address)
                .or(run_id)
                .unwrap_or_default(),
            primaries: members.map(|members| members.primaries()),
            requires_full_coverage: self
                .ask::<(String, String)>(&coverage)?
                .map(|(_, it)| it == "yes"),
            is_vote: self.keys().votes().is_some(),
        })
    }

    /// Tries the commands that the client uses, and notes in the report those that are denied.
    fn try_rights(&mut self, report: &mut NodeReport) -> Result<(), Fault> {
        let (keys, nobody) = (&self.keys(), Uuid::new_v4());
        let mut script = cmd("EVAL");
        script.arg(include_str!("../../format/lua/rights.lua")).arg(1).arg(keys.tombstone(nobody));
        let tried = self.connection.link()?.query::<Vec<Value>>(script.arg(keys.channel(nobody)));
        let mut outcomes = vec![("EVAL".to_owned(), tried.clone().map(drop))];
        for pair in tried.unwrap_or_default() {
            let Ok(Ok([name, reply])) = pair.into_sequence().map(<[Value; 2]>::try_from) else {
                return Err(Fault::protocol());
            };
            let name: String = redis::from_redis_value(name).map_err(|_| Fault::protocol())?;
            outcomes.push((printable(name), accepted(reply).map(drop)));
        }
        if let wanted @ 1.. = self.min_replicas {
            let wait = replicas::ask(wanted, self.connection.options().node_timeout);
            let reply = self.connection.link()?.exchange(&wait);
            outcomes
                .push(("WAIT".into(), reply.and_then(|reply| replicas::confirmed(wanted, reply))));
        }
        for (name, fault) in outcomes.into_iter().filter_map(|(name, got)| Some((name, got.err()?)))
        {
            let is_optional = ["EXISTS", "HMGET", "TYPE", "PUBLISH"].contains(&name.as_str());
            if is_optional || matches!(fault.kind, NodeErrorKind::Auth | NodeErrorKind::Unsuitable)
            {
                report.denied.push(name);
            } else if name != "HSET" {
                // The script makes `HSET` fail on purpose, so only other errors count.
                report.error.get_or_insert(NodeError::new(report.node.as_str().into(), fault));
            }
        }
        // `SUBSCRIBE` comes last, because a subscribed connection takes no other commands.
        for (name, argument) in [("SCAN", b"0".to_vec()), ("SUBSCRIBE", keys.channel(nobody))] {
            if self.ask::<Value>(cmd(name).arg(argument))?.is_none() {
                report.denied.push(name.into());
            }
        }
        Ok(())
    }
}
