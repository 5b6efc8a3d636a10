//! Judging the nodes' reports. Nothing here does I/O.

use std::time::Duration;

use quorumlock::{NodeError, NodeErrorKind, NodeReport};

use crate::nodes::Restarts;
use crate::output::span;

/// The rights that locking works without, and what is lost with each.
const OPTIONAL: [(&str, &str); 4] = [
    (
        "INFO",
        "restart protection is off for a server that comes back with old data, and eviction cannot be checked",
    ),
    ("PUBLISH", "waiters poll instead of being woken"),
    ("SUBSCRIBE", "waiters poll instead of being woken"),
    ("SCAN", "locks cannot be listed"),
];
const LARGEST_OFFSET_SECONDS: f64 = 1.0;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Unsafe,
    Warning,
}

pub struct Finding {
    pub level: Level,
    pub node: Option<String>,
    pub problem: String,
    pub remedy: String,
}

pub struct Diagnosis {
    pub findings: Vec<Finding>,
    pub voting: usize,
    pub needed: usize,
    /// How many more nodes may fail, if locking is possible at all.
    pub survives: Option<usize>,
}

impl Level {
    pub fn word(self) -> &'static str {
        match self {
            Level::Unsafe => "unsafe",
            Level::Warning => "warning",
        }
    }
}

fn cost_of_denying(command: &str) -> Option<&'static str> {
    OPTIONAL.iter().find(|(optional, _)| *optional == command).map(|(_, cost)| *cost)
}

pub fn can_lock(report: &NodeReport) -> bool {
    report.error.is_none() && report.denied.iter().all(|command| cost_of_denying(command).is_some())
}

impl Diagnosis {
    pub fn new(reports: &[NodeReport], policy: Restarts, node_timeout: Duration) -> Diagnosis {
        let mut findings: Vec<_> =
            reports.iter().flat_map(|report| of_node(report, policy, node_timeout)).collect();
        let size = reports.len();
        if size.is_multiple_of(2) {
            findings.push(Finding {
                level: Level::Warning,
                node: None,
                problem: format!(
                    "an even count wastes a node: {size} survive no more failures than {}",
                    size - 1
                ),
                remedy: "Add a node or remove one.".into(),
            });
        }
        findings.sort_by_key(|finding| finding.level);

        let voting = reports
            .iter()
            .filter(|report| can_lock(report) && report.quarantine_left.is_none())
            .count();
        let needed = size / 2 + 1;
        // A grant from every node needs no trust.
        let is_unanimous = policy != Restarts::Strict && reports.iter().all(can_lock);
        Diagnosis {
            findings,
            voting,
            needed,
            survives: voting.checked_sub(needed).or(is_unanimous.then_some(0)),
        }
    }

    pub fn is_safe(&self) -> bool {
        self.findings.iter().all(|finding| finding.level != Level::Unsafe)
    }
}

fn of_node(report: &NodeReport, policy: Restarts, node_timeout: Duration) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut find = |level, problem: String, remedy: &str| {
        findings.push(Finding {
            level,
            node: Some(report.node.clone()),
            problem,
            remedy: remedy.into(),
        });
    };
    if let Some(error) = &report.error {
        let (level, remedy) = remedy(error);
        find(level, error.cause().into(), remedy);
    }
    if let Some(eviction) = report.eviction_policy.as_ref().filter(|policy| *policy != "noeviction")
    {
        let problem = format!("maxmemory-policy is {eviction}, which can evict a held lock");
        find(
            Level::Unsafe,
            problem,
            "Set maxmemory-policy to noeviction, or use a server that is not a cache.",
        );
    }
    let may_forget = report.append_only == Some(false)
        || report.append_fsync.as_ref().is_some_and(|fsync| fsync != "always");
    if policy == Restarts::Off && may_forget {
        let problem = "restart protection is off, and a restart can lose locks".into();
        find(
            Level::Unsafe,
            problem,
            "Set appendonly yes and appendfsync always, or drop --restart-policy off.",
        );
    }
    for command in &report.denied {
        let cost = cost_of_denying(command).unwrap_or("it cannot be relied on to vote");
        let channels =
            if command.contains("SUB") || command.contains("PUB") { " and &PREFIX*" } else { "" };
        let remedy =
            format!("Give the user +{}{channels} with ACL SETUSER.", command.to_lowercase());
        find(Level::Warning, format!("{command} is denied, so {cost}"), &remedy);
    }
    if let Some(left) = report.quarantine_left {
        let problem = format!(
            "it restarted, took over or lost its data recently, and its vote counts again in {}",
            span(left)
        );
        find(Level::Warning, problem, "Wait that long before you restart another node.");
    }
    if let Some(offset) = report.clock_offset.filter(|offset| offset.abs() > LARGEST_OFFSET_SECONDS)
    {
        let problem = format!(
            "its clock is {offset:+.1} s from ours, and a step forward would end locks early"
        );
        find(Level::Warning, problem, "Run NTP on both machines, set to slew and not to step.");
    }
    if let Some(latency) = report.latency.filter(|latency| *latency > node_timeout / 4) {
        let problem = format!(
            "a round trip takes {} ms, which is near the node timeout",
            latency.as_millis()
        );
        find(Level::Warning, problem, "Raise --node-timeout.");
    }
    findings
}

fn remedy(error: &NodeError) -> (Level, &'static str) {
    use NodeErrorKind::*;

    match error.kind() {
        Replica => (
            Level::Unsafe,
            "Once promoted it would be a copy of another node. List an independent primary instead.",
        ),
        Duplicate => (Level::Unsafe, "List each server once, under one address."),
        Auth => (
            Level::Warning,
            "Check the user and password in its URL, and that --prefix fits the user's ACL.",
        ),
        Tls => (
            Level::Warning,
            "Check --tls-ca, --tls-cert and --tls-key, and the host name in its certificate.",
        ),
        Timeout => (
            Level::Warning,
            "Check the server and the network, or raise --node-timeout if it is far away.",
        ),
        Unreplicated => (Level::Warning, "Bring its replicas back, or lower min_replicas."),
        Server => (Level::Warning, "Clear the cause on the server: its log says more."),
        Unsuitable | Protocol => (
            Level::Warning,
            "Correct its URL or --prefix. It must lead to Redis 6.2 or later, or Valkey, with scripts enabled.",
        ),
        _ => (Level::Warning, "Start the server, or correct its address."),
    }
}
