//! What a Redis Cluster means for the nodes that are part of it.

use std::collections::BTreeMap;

use quorumlock::{ClusterReport, NodeReport};

use super::findings::Finding;

/// Returns what each node says of its cluster, for the nodes that are votes of a `?votes=` URL.
pub fn votes(reports: &[NodeReport]) -> impl Iterator<Item = &ClusterReport> {
    reports.iter().filter_map(|report| report.cluster.as_ref()).filter(|cluster| cluster.is_vote)
}

/// Tells whether the cluster is set to stop as a whole, with all its votes, while any primary is
/// missing.
pub fn requires_full_coverage(reports: &[NodeReport]) -> bool {
    votes(reports).any(|cluster| cluster.requires_full_coverage == Some(true))
}

/// Groups the nodes' names by their server, because those on one server fail together. The largest
/// group comes first.
pub fn by_server<'a>(
    reports: impl Iterator<Item = &'a NodeReport>,
) -> Vec<(&'a str, Vec<&'a str>)> {
    let mut servers = BTreeMap::<_, Vec<_>>::new();
    for report in reports {
        let primary = report.cluster.as_ref().filter(|it| it.is_vote && !it.primary.is_empty());
        let server = primary.map_or(&report.node, |cluster| &cluster.primary);
        servers.entry(server.as_str()).or_default().push(report.node.as_str());
    }
    let mut servers = Vec::from_iter(servers);
    servers.sort_by_key(|(_, nodes)| std::cmp::Reverse(nodes.len()));
    servers
}

/// Returns what is wrong with the use of a cluster. These findings are only warnings, because they
/// make locking pause more often but never unsafe.
pub fn findings(reports: &[NodeReport]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (primary, nodes) in by_server(reports.iter()).iter().filter(|(_, nodes)| nodes.len() > 1) {
        findings.push(Finding::warning(
            format!("{} are on one primary, {primary}, so they fail together", nodes.join(" and ")),
            "Move the slot of one of them to a primary that has no vote. CLUSTER KEYSLOT gives the slot of a vote's keys.",
        ));
    }
    let clusters = || reports.iter().filter_map(|report| report.cluster.as_ref());
    if clusters().any(|cluster| cluster.requires_full_coverage == Some(true)) {
        findings.push(Finding::warning(
            "cluster-require-full-coverage is yes, so the whole cluster stops while any primary is missing",
            "Set cluster-require-full-coverage no on every member, if its other users can do without it.",
        ));
    }
    if let [NodeReport { cluster: Some(cluster), .. }] = reports {
        let remedy = match cluster.primaries {
            Some(..3) => {
                "With three primaries, redis+cluster://HOSTS?votes=3 would lock through that."
            }
            _ => {
                "To lock through that, use redis+cluster://HOSTS?votes=3 and a prefix with no hash tag. Stop \
                 all clients for the change, because the new form sees none of the old one's locks and records."
            }
        };
        findings.push(Finding::warning(
            "the whole cluster is one vote, so locking pauses whenever the primary that has our keys fails",
            remedy,
        ));
    }
    findings
}
