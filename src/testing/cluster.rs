//! A Redis Cluster on loopback.

use std::ops::{Deref, DerefMut};
use std::time::{Duration, Instant};
use std::{io, thread};

use redis::{Cmd, FromRedisValue, cmd};

use super::server::Server;

const SLOTS: usize = 16_384;
const TIMEOUT: Duration = Duration::from_secs(60);
const OPTIONS: [[&str; 2]; 5] = [
    ["--cluster-enabled", "yes"],
    ["--cluster-node-timeout", "5000"],
    ["--cluster-require-full-coverage", "no"],
    ["--cluster-replica-validity-factor", "0"],
    ["--repl-diskless-sync-delay", "0"],
];

/// A Redis Cluster whose primaries share the slots evenly, and have a replica each. It dereferences
/// to a slice of its members, in which the servers that started as primaries come first.
///
/// Its servers have only just started, so call [`init`](crate::ClientBuilder::init) for each key
/// prefix to skip their quarantine.
#[derive(Debug)]
pub struct Cluster(Vec<Server>);

impl Cluster {
    /// Starts a cluster with this many primaries, and waits until it serves every slot.
    ///
    /// # Errors
    /// It fails as [`Server::start`] does, or if the cluster does not form within a minute.
    pub fn start(primaries: usize) -> io::Result<Cluster> {
        let members = (0..2 * primaries).map(|_| start_member());
        let cluster = Cluster(members.collect::<io::Result<_>>()?);
        for member in 0..cluster.len() {
            cluster.ask::<()>(member, cluster_cmd("SET-CONFIG-EPOCH").arg(member + 1))?;
        }
        for primary in 0..primaries {
            let slots = primary * SLOTS / primaries..(primary + 1) * SLOTS / primaries;
            cluster.ask::<()>(primary, cluster_cmd("ADDSLOTS").arg(Vec::from_iter(slots)))?;
        }
        for member in 0..cluster.len() {
            for other in &cluster[..member] {
                cluster
                    .ask::<()>(member, cluster_cmd("MEET").arg("127.0.0.1").arg(other.port()))?;
            }
        }
        for primary in 0..primaries {
            let follow = cluster_cmd("REPLICATE").arg(cluster.id(primary)?).take();
            wait("a replica does not follow", || {
                Ok(cluster.ask::<()>(primaries + primary, &follow).is_ok())
            })?;
        }
        wait("the cluster does not form", || {
            let is_ready = |member| -> io::Result<bool> {
                let info: String = cluster.ask(member, &cluster_cmd("INFO"))?;
                let members: String = cluster.ask(member, &cluster_cmd("NODES"))?;
                Ok(info.contains("state:ok")
                    && info.contains("slots_ok:16384")
                    && members.matches("slave ").count() == primaries
                    && (member < primaries
                        || cluster.replica_of(member - primaries) == Some(member)))
            };
            for member in 0..cluster.len() {
                if !is_ready(member)? {
                    return Ok(false);
                }
            }
            Ok(true)
        })?;
        Ok(cluster)
    }

    /// Returns the cluster's URL, which lists every member. Add `?votes=3` to use the cluster as
    /// three nodes.
    pub fn url(&self) -> String {
        let hosts: Vec<_> =
            self.iter().map(|member| format!("127.0.0.1:{}", member.port())).collect();
        format!("redis+cluster://{}", hosts.join("+"))
    }

    /// Returns the position of the member that serves `slot`, once all running members agree on
    /// that.
    ///
    /// # Errors
    /// It fails if they do not agree within a minute.
    pub fn primary_of(&self, slot: u16) -> io::Result<usize> {
        let mut owner = None;
        wait("the members do not agree on a slot", || {
            let mut running = (0..self.len()).filter(|member| self[*member].pid().is_some());
            owner = running.next().and_then(|member| self.owner(member, slot));
            Ok(owner.is_some() && running.all(|member| self.owner(member, slot) == owner))
        })?;
        Ok(owner.unwrap_or_default())
    }

    /// Makes the replica of the primary that serves `slot` take over, whether that primary is alive
    /// or not.
    ///
    /// # Errors
    /// It fails if no replica has taken over within a minute.
    pub fn fail_over(&self, slot: u16) -> io::Result<()> {
        let old = self.primary_of(slot)?;
        let how = self[old].pid().is_none().then_some("TAKEOVER");
        wait("no replica takes over", || {
            if let Some(replica) = self.replica_of(old) {
                // An error is ignored, because the replica refuses if it has just taken over by
                // itself.
                let _ = self.ask::<()>(replica, cluster_cmd("FAILOVER").arg(how));
                thread::sleep(Duration::from_millis(500));
            }
            Ok(self.primary_of(slot)? != old)
        })
    }

    /// Moves `slot` and its keys to the primary at the position `to`, as resharding does.
    ///
    /// # Errors
    /// It fails if a member refuses a step.
    pub fn move_slot(&self, slot: u16, to: usize) -> io::Result<()> {
        let from = self.primary_of(slot)?;
        let set = |member, state, of| {
            self.ask::<()>(member, cluster_cmd("SETSLOT").arg(slot).arg(state).arg(self.id(of)?))
        };
        set(to, "IMPORTING", from)?;
        set(from, "MIGRATING", to)?;
        wait("a slot does not become empty", || {
            let keys: Vec<Vec<u8>> =
                self.ask(from, cluster_cmd("GETKEYSINSLOT").arg(slot).arg(4))?;
            if keys.is_empty() {
                return Ok(true);
            }
            let mut migrate = cmd("MIGRATE");
            migrate.arg("127.0.0.1").arg(self[to].port()).arg("").arg(0).arg(30_000).arg("KEYS");
            self.ask::<()>(from, migrate.arg(&keys))?;
            Ok(false)
        })?;
        set(to, "NODE", to)?;
        set(from, "NODE", to)?;
        wait("the slot does not move", || Ok(self.primary_of(slot)? == to))
    }

    fn id(&self, member: usize) -> io::Result<String> {
        self.ask(member, &cluster_cmd("MYID"))
    }

    /// Returns which member serves `slot`, as `member` sees it.
    fn owner(&self, member: usize, slot: u16) -> Option<usize> {
        let members: String = self.ask(member, &cluster_cmd("NODES")).ok()?;
        let has_slot = |range: &str| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            first.parse().is_ok_and(|first: u16| first <= slot)
                && last.parse().is_ok_and(|last: u16| slot <= last)
        };
        let line = members.lines().find(|line| line.split(' ').skip(8).any(has_slot))?;
        self.iter().position(|server| line.contains(&format!(":{}@", server.port())))
    }

    /// Finds a replica of `primary`. While the primary is alive, the replica must also have its
    /// data.
    fn replica_of(&self, primary: usize) -> Option<usize> {
        let port = format!("master_port:{}\r", self[primary].port());
        (0..self.len()).find(|member| {
            self.ask::<String>(*member, cmd("INFO").arg("replication")).is_ok_and(|info| {
                info.contains(&port)
                    && (info.contains("link_status:up") || self[primary].pid().is_none())
            })
        })
    }

    fn ask<T: FromRedisValue>(&self, member: usize, command: &Cmd) -> io::Result<T> {
        let ask = || {
            let mut connection =
                redis::Client::open(self[member].url())?.get_connection_with_timeout(TIMEOUT)?;
            connection.set_read_timeout(Some(TIMEOUT))?;
            command.query(&mut connection)
        };
        ask().map_err(io::Error::other)
    }
}

/// Starts one member. It tries several times, because a member takes a second port, which nothing
/// reserves and which may be in use.
fn start_member() -> io::Result<Server> {
    for _ in 0..5 {
        if let Ok(server) = Server::start_with(OPTIONS.as_flattened()) {
            return Ok(server);
        }
    }
    Server::start_with(OPTIONS.as_flattened())
}

fn cluster_cmd(word: &str) -> Cmd {
    cmd("CLUSTER").arg(word).take()
}

fn wait(trouble: &str, mut is_over: impl FnMut() -> io::Result<bool>) -> io::Result<()> {
    let began = Instant::now();
    while !is_over()? {
        if began.elapsed() > TIMEOUT {
            return Err(io::Error::other(trouble));
        }
        thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}

impl Deref for Cluster {
    type Target = [Server];

    fn deref(&self) -> &[Server] {
        &self.0
    }
}

impl DerefMut for Cluster {
    fn deref_mut(&mut self) -> &mut [Server] {
        &mut self.0
    }
}
