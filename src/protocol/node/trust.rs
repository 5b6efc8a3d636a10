//! Whose vote counts: duplicates, and restarts or flushes that may have lost locks.
//!
//! A server's start is known in two ways. `INFO` tells it at each connect. The stamp tells it with
//! every vote, and so also shows a flush, and a restart behind a proxy that keeps connections open.

use std::time::Duration;

use crate::format::greeting::Greeting;
use crate::format::reply::Stamp;
use crate::moment::Moment;

/// Servers that start within this of each other start together.
const TOGETHER: Duration = Duration::from_secs(2);
/// `INFO` gives a start to the second, so of two that are 2 s apart this always catches the later.
const TOGETHER_BY_INFO: Duration = Duration::from_millis(1500);
const INFO_ROUNDING: Duration = Duration::from_secs(1);

/// What to do about a server that restarted, and so may have forgotten a lock. A replica that was
/// promoted counts as one, and so does a server that was flushed.
///
/// The *quarantine* is the larger of [`ClientBuilder::quarantine`](crate::ClientBuilder::quarantine)
/// and the lease asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum RestartPolicy {
    /// For the quarantine, distrust a server that started after the others or that this client
    /// saw restart. A lock needs a majority of trusted nodes, or every node.
    ///
    /// Servers that start together work at once, and are unprotected for their first 2 s.
    #[default]
    Standard,
    /// Give no vote to any server that is younger than the quarantine.
    ///
    /// This also protects a single node, and a set that restarts all at once. New servers grant
    /// nothing until the quarantine is over.
    Strict,
    /// Trust every server. This is safe when they all run with `appendfsync always`.
    Off,
}

#[derive(Clone, Debug)]
struct Entry {
    /// Its stamp is the one that the last vote carried.
    greeting: Greeting,
    /// When that stamp was written, at the latest.
    stamped: Moment,
    /// When this client saw another server, or other data, take the place of the earlier.
    replaced: Option<Moment>,
    is_duplicate: bool,
}

/// What is known of all the nodes of one client.
#[derive(Debug)]
pub(crate) struct Trust {
    policy: RestartPolicy,
    entries: Vec<Option<Entry>>,
    oldest_start: Moment,
    oldest_stamp: Moment,
}

/// Whether a node has been replaced, or the other node whose server it is.
pub(crate) type Admitted = Result<bool, usize>;

impl Trust {
    pub(crate) fn new(policy: RestartPolicy, size: usize) -> Trust {
        Trust {
            policy,
            entries: vec![None; size],
            oldest_start: Moment::NEVER,
            oldest_stamp: Moment::NEVER,
        }
    }

    /// Records who answers for `node`. Its clock has reached `node_time` by `now`.
    pub(crate) fn admit(
        &mut self,
        node: usize,
        greeting: Greeting,
        node_time: Duration,
        now: Moment,
    ) -> Admitted {
        let earlier = self.entries[node].take();
        let twin = self.entries.iter().position(|entry| {
            entry
                .as_ref()
                .is_some_and(|entry| !entry.is_duplicate && entry.greeting.is_twin_of(&greeting))
        });
        let is_replaced = earlier.as_ref().is_some_and(|Entry { greeting: old, .. }| {
            old.run_id != greeting.run_id || (old.stamp.is_some() && old.stamp != greeting.stamp)
        });
        let replaced =
            if is_replaced { Some(now) } else { earlier.and_then(|entry| entry.replaced) };
        self.oldest_start = self.oldest_start.min(greeting.started.unwrap_or(Moment::NEVER));
        self.entries[node] =
            Some(Entry { greeting, stamped: now, replaced, is_duplicate: twin.is_some() });
        self.date_stamp(node, node_time, now);
        twin.map_or(Ok(is_replaced), Err)
    }

    /// Records that the node's server was seen to step down, which needs no `run_id`.
    pub(crate) fn note_failover(&mut self, node: usize, now: Moment) {
        self.entries[node].iter_mut().for_each(|entry| entry.replaced = Some(now));
    }

    /// Records the stamp that came with the node's votes.
    pub(crate) fn see(
        &mut self,
        node: usize,
        stamp: Option<Stamp>,
        node_time: Duration,
        now: Moment,
    ) -> Admitted {
        match &self.entries[node] {
            Some(entry) if stamp.is_none() || entry.greeting.stamp != stamp => {
                self.admit(node, Greeting { stamp, ..entry.greeting.clone() }, node_time, now)
            }
            _ => Ok(false),
        }
    }

    /// Dates the node's stamp by a reading of its clock. A better reading can only show it to be older.
    pub(crate) fn date_stamp(&mut self, node: usize, node_time: Duration, now: Moment) {
        let Some(entry) = &mut self.entries[node] else { return };
        if let Some(since) = entry.greeting.stamp.as_ref().and_then(Stamp::since) {
            entry.stamped = entry.stamped.min(now - node_time.saturating_sub(since));
            self.oldest_stamp = self.oldest_stamp.min(entry.stamped);
            // Otherwise the only server that tells its start would always be the oldest.
            if entry.greeting.started.is_none() {
                self.oldest_start = self.oldest_start.min(entry.stamped);
            }
        }
    }

    /// When the node was last replaced, if `run_id` is of the server that now answers for it.
    pub(crate) fn era_of(&self, node: usize, run_id: Option<&str>) -> Option<Moment> {
        let entry = self.entries[node]
            .as_ref()
            .filter(|entry| entry.greeting.run_id.as_deref() == run_id)?;
        Some(entry.replaced.unwrap_or(Moment::ORIGIN))
    }

    /// The moment from which the node's quarantine counts, if it has one.
    pub(crate) fn restarted(&self, node: usize) -> Option<Moment> {
        let Entry { greeting, stamped, replaced, .. } = self.entries[node].as_ref()?;
        let is_strict = match self.policy {
            RestartPolicy::Off => return None,
            policy => policy == RestartPolicy::Strict,
        };
        let started =
            greeting.started.filter(|at| is_strict || *at > self.oldest_start + TOGETHER_BY_INFO);
        let stamped = Some(*stamped).filter(|at| is_strict || *at > self.oldest_stamp + TOGETHER);
        started.map(|at| at + INFO_ROUNDING).max(stamped).max(*replaced).max(greeting.promoted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::fault::Fault;

    fn at(seconds: u64) -> Moment {
        Moment::ORIGIN + Duration::from_secs(seconds)
    }

    fn stamp(id: &str, since: u64) -> Option<Stamp> {
        Some(Stamp(format!("{id} {since}000 ---").into_bytes()))
    }

    /// Admits a server whose clock is ours, and whose data was stamped at 10.
    fn admit(trust: &mut Trust, node: usize, id: &str, started: Option<u64>, now: u64) -> Admitted {
        let greeting = Greeting {
            run_id: started.map(|_| id.to_owned()),
            started: started.map(at),
            promoted: None,
            stamp: stamp(id, 10),
            time: Err(Fault::timeout()),
        };
        trust.admit(node, greeting, Duration::from_secs(now), at(now))
    }

    /// Servers that started at 12, 10 and 11, and one that denies `INFO`.
    fn trust(policy: RestartPolicy) -> Trust {
        let mut trust = Trust::new(policy, 4);
        for (node, started) in [Some(12), Some(10), Some(11), None].into_iter().enumerate() {
            assert_eq!(admit(&mut trust, node, &node.to_string(), started, 13), Ok(false));
        }
        trust
    }

    fn restarts(trust: &Trust) -> [Option<Moment>; 4] {
        [0, 1, 2, 3].map(|node| trust.restarted(node))
    }

    #[test]
    fn each_policy_distrusts_its_own_set_of_servers() {
        assert_eq!(restarts(&trust(RestartPolicy::Standard)), [Some(at(13)), None, None, None]);
        assert_eq!(
            restarts(&trust(RestartPolicy::Strict)),
            [13, 11, 12, 10].map(|time| Some(at(time)))
        );
        assert_eq!(restarts(&trust(RestartPolicy::Off)), [None; 4]);
    }

    #[test]
    fn a_server_that_denies_info_is_as_old_as_its_stamp() {
        let mut trust = Trust::new(RestartPolicy::Standard, 2);
        assert_eq!(admit(&mut trust, 0, "restored", Some(40), 41), Ok(false));
        assert_eq!(admit(&mut trust, 1, "silent", None, 41), Ok(false));
        assert_eq!([0, 1].map(|node| trust.restarted(node)), [Some(at(41)), None]);
    }

    #[test]
    fn a_replaced_server_is_distrusted_whatever_its_uptime() {
        let mut trust = trust(RestartPolicy::Standard);
        assert_eq!(admit(&mut trust, 1, "new", Some(10), 50), Ok(true));
        assert_eq!(admit(&mut trust, 1, "new", Some(10), 60), Ok(false));
        assert_eq!(trust.restarted(1), Some(at(50)));
    }

    #[test]
    fn a_vote_with_another_stamp_shows_a_restart() {
        let mut trust = trust(RestartPolicy::Standard);
        assert_eq!(trust.see(1, stamp("1", 10), Duration::from_secs(40), at(40)), Ok(false));
        assert_eq!(trust.see(1, stamp("new", 11), Duration::from_secs(50), at(50)), Ok(true));
        assert_eq!(trust.restarted(1), Some(at(50)));
    }

    #[test]
    fn of_two_nodes_with_one_server_the_first_keeps_the_vote() {
        let mut trust = trust(RestartPolicy::Standard);
        assert_eq!(admit(&mut trust, 0, "2", Some(11), 20), Err(2));
        assert_eq!(admit(&mut trust, 2, "2", Some(11), 21), Ok(false));
        assert_eq!(trust.see(3, stamp("1", 10), Duration::from_secs(22), at(22)), Err(1));
    }
}
