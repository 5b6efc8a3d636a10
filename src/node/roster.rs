//! Which server stands behind each node: duplicates, and restarts that may have lost locks.

use std::time::Duration;

use crate::clock::Moment;

/// Servers report their start to the second, so of two that are 2 s apart this always catches the later.
const STARTED_TOGETHER: Duration = Duration::from_millis(1500);
const ROUNDING: Duration = Duration::from_secs(1);

/// What to do about a server that restarted, and so may have forgotten a lock. A replica that was
/// promoted counts as one.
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

/// What a server said about itself when we connected.
#[derive(Clone, Debug, Default)]
pub(super) struct Identity {
    /// Its `run_id`, or where `INFO` is denied a name stored with its data.
    pub(super) id: String,
    /// When it started, up to [`ROUNDING`] too early. Unknown where `INFO` is denied.
    pub(super) started: Option<Moment>,
    /// When it stopped being a replica, if it has been one.
    pub(super) promoted: Option<Moment>,
}

#[derive(Clone, Debug)]
struct Entry {
    identity: Identity,
    /// When this client saw another server take the place of an earlier one.
    replaced: Option<Moment>,
    is_duplicate: bool,
}

/// What is known of all the nodes of one client.
#[derive(Debug)]
pub(super) struct Roster {
    policy: RestartPolicy,
    entries: Vec<Option<Entry>>,
    oldest: Moment,
}

impl Roster {
    pub(super) fn new(policy: RestartPolicy, size: usize) -> Roster {
        Roster { policy, entries: vec![None; size], oldest: Moment::NEVER }
    }

    /// Records who answers for `node`, and tells whether that has changed.
    /// Fails with the other node if that server already has a vote.
    pub(super) fn admit(
        &mut self,
        node: usize,
        identity: &Identity,
        now: Moment,
    ) -> Result<bool, usize> {
        let earlier = self.entries[node].take();
        let twin = self.entries.iter().position(|entry| {
            entry
                .as_ref()
                .is_some_and(|entry| !entry.is_duplicate && entry.identity.id == identity.id)
        });
        let changed = earlier.as_ref().is_some_and(|entry| entry.identity.id != identity.id);
        self.entries[node] = Some(Entry {
            identity: identity.clone(),
            replaced: if changed { Some(now) } else { earlier.and_then(|entry| entry.replaced) },
            is_duplicate: twin.is_some(),
        });
        self.oldest = self.oldest.min(identity.started.unwrap_or(Moment::NEVER));
        twin.map_or(Ok(changed), Err)
    }

    /// Whether `identity` is of the server that last answered for the node.
    pub(super) fn is_current(&self, node: usize, identity: &Identity) -> bool {
        self.entries[node].as_ref().is_some_and(|entry| entry.identity.id == identity.id)
    }

    /// The moment from which the node's quarantine counts, if it has one.
    pub(super) fn restarted(&self, node: usize) -> Option<Moment> {
        let entry = self.entries[node].as_ref()?;
        let started = match self.policy {
            RestartPolicy::Off => return None,
            RestartPolicy::Strict => entry.identity.started,
            RestartPolicy::Standard => {
                entry.identity.started.filter(|at| *at > self.oldest + STARTED_TOGETHER)
            }
        };
        started.map(|at| at + ROUNDING).max(entry.replaced).max(entry.identity.promoted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> Moment {
        Moment::ORIGIN + Duration::from_secs(seconds)
    }

    fn server(id: &str, started: Option<u64>) -> Identity {
        Identity { id: id.to_owned(), started: started.map(at), promoted: None }
    }

    /// Servers that started at 12, 10 and 11, and one that denies `INFO`.
    fn roster(policy: RestartPolicy) -> Roster {
        let mut roster = Roster::new(policy, 4);
        for (node, started) in [Some(12), Some(10), Some(11), None].into_iter().enumerate() {
            assert_eq!(roster.admit(node, &server(&node.to_string(), started), at(13)), Ok(false));
        }
        roster
    }

    fn restarts(roster: &Roster) -> [Option<Moment>; 4] {
        [0, 1, 2, 3].map(|node| roster.restarted(node))
    }

    #[test]
    fn each_policy_distrusts_its_own_set_of_servers() {
        assert_eq!(restarts(&roster(RestartPolicy::Standard)), [Some(at(13)), None, None, None]);
        assert_eq!(
            restarts(&roster(RestartPolicy::Strict)),
            [Some(at(13)), Some(at(11)), Some(at(12)), None]
        );
        assert_eq!(restarts(&roster(RestartPolicy::Off)), [None; 4]);
    }

    #[test]
    fn a_replaced_server_is_distrusted_whatever_its_uptime() {
        let mut roster = roster(RestartPolicy::Standard);
        assert_eq!(roster.admit(1, &server("new", Some(10)), at(50)), Ok(true));
        assert_eq!(roster.admit(1, &server("new", Some(10)), at(60)), Ok(false));
        assert_eq!(roster.restarted(1), Some(at(50)));
    }

    #[test]
    fn of_two_nodes_with_one_server_the_first_keeps_the_vote() {
        let mut roster = roster(RestartPolicy::Standard);
        assert_eq!(roster.admit(0, &server("2", Some(11)), at(20)), Err(2));
        assert_eq!(roster.admit(2, &server("2", Some(11)), at(21)), Ok(false));
    }
}
