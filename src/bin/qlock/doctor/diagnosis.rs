//! Adding up the nodes' reports: whether locking works, whether it is safe, and how much more may fail.

use quorumlock::{ClientSettings, NodeReport};

use super::cluster;
use super::findings::{self, Finding, Level};

pub struct Diagnosis {
    /// The worst come first.
    pub findings: Vec<Finding>,
    pub voting: usize,
    pub needed: usize,
    /// How many more servers may fail, whichever they are, if locking is possible at all.
    pub survives: Option<usize>,
    /// How many nodes have told their settings.
    examined: usize,
}

impl Diagnosis {
    pub fn new(reports: &[NodeReport], settings: &ClientSettings) -> Diagnosis {
        let mut findings: Vec<_> =
            reports.iter().flat_map(|report| findings::of_node(report, settings)).collect();
        findings.extend(findings::of_set(reports.len(), settings));
        findings.extend(cluster::findings(reports));
        findings.sort_by_key(|finding| finding.level);

        let voters = || reports.iter().filter(|it| it.passed_trial && it.quarantine_left.is_none());
        let (voting, needed) = (voters().count(), reports.len() / 2 + 1);
        let survives = voting.checked_sub(needed).map(|spare| {
            let lost = cluster::by_server(voters()).into_iter().scan(0, |lost, (_, nodes)| {
                *lost += nodes.len();
                Some(*lost)
            });
            if cluster::stops_whole(reports) {
                0
            } else {
                lost.filter(|lost| *lost <= spare).count()
            }
        });
        let examined = reports.iter().filter(|report| report.latency.is_some()).count();
        Diagnosis { findings, voting, needed, survives, examined }
    }

    /// `None` if that depends on something that a node does not tell, or if too few nodes have answered.
    pub fn is_safe(&self) -> Option<bool> {
        match self.findings.iter().map(|finding| finding.level).min() {
            Some(Level::Unsafe) => Some(false),
            Some(Level::Unknown) => None,
            _ => (self.examined >= self.needed).then_some(true),
        }
    }
}
