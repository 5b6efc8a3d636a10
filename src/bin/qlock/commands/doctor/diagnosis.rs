//! Adding up the nodes' reports: whether locking works, whether it is safe, and how much more may
//! fail.

use quorumlock::{ClientSettings, NodeReport};

use super::cluster;
use super::findings::{self, Finding, Level};

pub struct Diagnosis {
    /// The worst findings come first.
    pub findings: Vec<Finding>,
    pub voting: usize,
    pub needed: usize,
    /// How many more servers may fail, whichever they are. It is `None` if locking is impossible
    /// now.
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
        let survives = match voting.checked_sub(needed) {
            None => None,
            Some(_) if cluster::requires_full_coverage(reports) => Some(0),
            Some(spare) => Some(servers_that_may_fail(voters(), spare)),
        };
        let examined = reports.iter().filter(|report| report.latency.is_some()).count();
        Diagnosis { findings, voting, needed, survives, examined }
    }

    /// Returns `None` if safety depends on something that a node does not tell, or if too few nodes
    /// have answered.
    pub fn is_safe(&self) -> Option<bool> {
        match self.findings.iter().map(|finding| finding.level).min() {
            Some(Level::Unsafe) => Some(false),
            Some(Level::Unknown) => None,
            _ => (self.examined >= self.needed).then_some(true),
        }
    }
}

/// Counts how many servers can fail before more than `spare` votes are gone. In the worst case,
/// those with the most votes fail first.
fn servers_that_may_fail<'a>(voters: impl Iterator<Item = &'a NodeReport>, spare: usize) -> usize {
    let (mut servers, mut votes) = (0, 0);
    for (_, nodes) in cluster::by_server(voters) {
        votes += nodes.len();
        if votes > spare {
            break;
        }
        servers += 1;
    }
    servers
}
