//! Saying in plain words what the set-up survives. Each sentence must agree with
//! `docs/guarantees.md`.

use std::time::Duration;

use quorumlock::{ClientSettings, NodeReport, RestartPolicy};

use super::cluster;
use super::diagnosis::Diagnosis;
use super::persistence::Persistence;
use crate::output::short_duration;

pub struct Verdict {
    pub summary: String,
    pub survives: String,
    pub pauses: String,
    pub loses_records: String,
}

struct SetUp<'a> {
    reports: &'a [NodeReport],
    diagnosis: &'a Diagnosis,
    /// How long a quarantine lasts. It is `None` under the restart policy `off`, which also turns
    /// healing off.
    quarantine: Option<Duration>,
}

impl Verdict {
    pub fn new(
        reports: &[NodeReport],
        diagnosis: &Diagnosis,
        settings: &ClientSettings,
        quarantine: Duration,
    ) -> Verdict {
        let set_up = SetUp {
            reports,
            diagnosis,
            quarantine: (settings.restart_policy != Some(RestartPolicy::Off)).then_some(quarantine),
        };
        Verdict {
            summary: set_up.summary(),
            survives: set_up.survives().join(" "),
            pauses: set_up.pauses().join(" "),
            loses_records: set_up.loses_records().join(" "),
        }
    }
}

impl SetUp<'_> {
    fn is_lone(&self) -> bool {
        self.reports.len() == 1
    }

    /// Returns the names of the nodes that pass `test`, if any does.
    fn nodes_where(&self, test: impl Fn(&NodeReport) -> bool) -> Option<String> {
        let names = self.reports.iter().filter(|it| test(it)).map(|it| it.node.as_str());
        Some(Vec::from_iter(names).join(", ")).filter(|names| !names.is_empty())
    }

    fn summary(&self) -> String {
        let Diagnosis { voting, needed, survives, .. } = *self.diagnosis;
        let votes = match self.reports.len() {
            1 if voting == 1 => "The only node can vote.".into(),
            1 => "The only node cannot vote.".into(),
            size => format!("{voting} of {size} nodes can vote, and it takes {needed}."),
        };
        let Some(count) = survives else {
            let until =
                self.resumes_in().map(|left| format!(" for another {}", short_duration(left)));
            return format!("{votes} Locking is impossible{}.", until.unwrap_or_default());
        };
        let survives =
            format!("survives {count} more failure{}", if count == 1 { "" } else { "s" });
        match self.diagnosis.is_safe() {
            Some(true) => format!("{votes} Locking works, and {survives}."),
            Some(false) => format!("{votes} Locking is unsafe, and {survives}."),
            None => {
                format!("{votes} Locking works, and {survives}. Whether it is safe is unknown.")
            }
        }
    }

    /// Returns how long it is until a majority is out of quarantine, if nothing else keeps it from
    /// voting.
    fn resumes_in(&self) -> Option<Duration> {
        let able = self.reports.iter().filter(|report| report.passed_trial);
        let mut waits: Vec<_> = able.map(|report| report.quarantine_left).collect();
        waits.sort_unstable();
        *waits.get(self.diagnosis.needed - 1)?
    }

    fn survives(&self) -> Vec<String> {
        let mut sentences = vec![match self.diagnosis.survives {
            None => "Nothing, until enough nodes can vote.".into(),
            Some(0) => "The failure of a single server can stop locking.".into(),
            Some(1) => {
                "Locking goes on with no pause if any one server dies, freezes or restarts.".into()
            }
            Some(count) => format!(
                "Locking goes on with no pause if any {count} servers die, freeze or restart."
            ),
        }];
        let is_coverage_unknown =
            cluster::votes(self.reports).any(|cluster| cluster.requires_full_coverage.is_none());
        if is_coverage_unknown && self.diagnosis.survives > Some(0) {
            sentences.push(
                "That needs cluster-require-full-coverage no, which could not be read.".into(),
            );
        }
        let exclusion = match (self.diagnosis.is_safe(), self.quarantine) {
            _ if self.diagnosis.survives.is_none() => return sentences,
            (Some(true), Some(_)) => {
                "No restart, flush or eviction lets a second holder in beside one that renews its lock."
            }
            (Some(true), None) => {
                "A restart loses no lock, but a flush or a failover can let a second holder in, because \
                 restart protection is off."
            }
            (Some(false), _) => "Correct what is marked unsafe before you rely on a lock.",
            (None, _) => {
                "Whether a second holder is always kept out depends on what is marked unknown."
            }
        };
        sentences.push(exclusion.into());
        sentences
    }

    fn pauses(&self) -> Vec<String> {
        let (size, needed) = (self.reports.len(), self.diagnosis.needed);
        let too_many = size - needed + 1;
        let mut sentences = vec![match (self.is_lone(), self.quarantine.map(short_duration)) {
            (true, None) => "New locks wait while the server is down.".into(),
            (true, Some(time)) => format!(
                "New locks wait while the server is down, and for {time} after it restarts, is flushed or fails over."
            ),
            (false, None) => {
                format!("New locks wait while {too_many} of the {size} nodes are down.")
            }
            (false, Some(time)) => format!(
                "New locks wait while {too_many} of the {size} nodes are down or in quarantine, which lasts \
                 {time} after a restart, a flush or a failover."
            ),
        }];
        if cluster::requires_full_coverage(self.reports) {
            sentences.push("They also wait while any primary of the cluster is missing.".into());
        }
        let servers = cluster::by_server(self.reports.iter());
        if let Some((primary, _)) = servers.first().filter(|(_, it)| it.len() >= too_many.max(2)) {
            sentences.push(format!(
                "The failure of {primary} is enough, because it has that many votes."
            ));
        }
        if let Some(nodes) = self.quarantine.and(self.nodes_where(|report| report.evicts_any_key)) {
            sentences.push(format!("On {nodes}, an eviction can count as a flush."));
        }
        if self.reports.iter().any(|report| report.min_replicas > 0) {
            sentences
                .push("A node that has fewer replicas than --min-replicas counts as down.".into());
        }
        sentences
            .push("A running job is stopped if an outage lasts until its lease runs low.".into());
        sentences
    }

    fn loses_records(&self) -> Vec<String> {
        let how = match (self.is_lone(), self.quarantine) {
            (true, _) => {
                "A flush or a lost disk loses the jobs' records, and a failover can lose the latest."
            }
            (false, Some(_)) => {
                "A job's record is lost if every node that has it loses its data before a client, or \
                 qlock repair, has copied it back."
            }
            (false, None) => {
                "A job's record can be missed once any node has lost its data, because with restart \
                 protection off only qlock repair copies it back."
            }
        };
        let mut sentences = vec![how.to_owned(), self.what_a_restart_loses()];
        if let Some(nodes) = self.nodes_where(|report| report.evicts_any_key) {
            sentences.push(format!("On {nodes}, any record may be evicted."));
        }
        let may_evict =
            |it: &NodeReport| it.eviction_policy.is_none() && it.memory_limit != Some(0);
        if let Some(nodes) = self.nodes_where(may_evict) {
            sentences.push(format!("Whether {nodes} may evict them is unknown."));
        }
        sentences.push("A job whose record is lost runs again.".into());
        sentences
    }

    fn what_a_restart_loses(&self) -> String {
        let count = |kind| self.reports.iter().filter(|it| Persistence::of(it) == kind).count();
        let (size, needed) = (self.reports.len(), self.diagnosis.needed);
        let (restart, servers) = if self.is_lone() {
            ("restart", "the server")
        } else {
            ("restart of all servers at once", "each")
        };
        // A record may have been written to only a bare majority. So it is sure to survive only if
        // every majority includes a node that puts each write on disk.
        let (durable, unknown) = (count(Persistence::EveryWrite), count(Persistence::Unknown));
        if durable > size - needed {
            format!("A {restart} loses none, because each is on disk before it is confirmed.")
        } else if durable + unknown > size - needed {
            format!(
                "Whether a {restart} loses any is unknown, because the fsync settings could not be read."
            )
        } else if count(Persistence::Nothing) == size {
            format!("A {restart} loses them all, because {servers} saves nothing to disk.")
        } else {
            format!("A {restart} can lose those that were not saved to disk yet.")
        }
    }
}
