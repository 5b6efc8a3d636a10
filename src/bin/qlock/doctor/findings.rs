//! Judging the nodes' reports. Nothing here does I/O.

use std::time::Duration;

use quorumlock::{ClientSettings, NodeError, NodeErrorKind, NodeReport, RestartPolicy};

use crate::output::span;

/// The rights that locking works without, and what is lost with each.
const OPTIONAL: [(&str, &str); 7] = [
    (
        "INFO",
        "a server that comes back with old data or fails over goes unnoticed, and its first use waits out a quarantine",
    ),
    ("PUBLISH", "waiters poll instead of being woken"),
    ("SUBSCRIBE", "waiters poll instead of being woken"),
    ("SCAN", "locks cannot be listed"),
    ("EXISTS", "locking takes a slower path"),
    ("HMGET", "locking takes a slower path"),
    ("TYPE", "an error cannot name a foreign key's type"),
];
const DEFAULT_NODE_TIMEOUT: Duration = Duration::from_millis(500);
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

impl Diagnosis {
    pub fn new(reports: &[NodeReport], settings: &ClientSettings) -> Diagnosis {
        let (size, policy) = (reports.len(), settings.restart_policy.unwrap_or_default());
        let node_timeout = settings.node_timeout.unwrap_or(DEFAULT_NODE_TIMEOUT);
        let of_nodes = reports.iter().flat_map(|report| of_node(report, policy, node_timeout));
        let mut findings: Vec<_> = of_nodes.chain(of_set(size, settings)).collect();
        findings.sort_by_key(|finding| finding.level);

        let voting = reports
            .iter()
            .filter(|report| report.passed_trial && report.quarantine_left.is_none())
            .count();
        let needed = size / 2 + 1;
        Diagnosis { findings, voting, needed, survives: voting.checked_sub(needed) }
    }

    pub fn is_safe(&self) -> bool {
        self.findings.iter().all(|finding| finding.level != Level::Unsafe)
    }
}

fn of_set(size: usize, settings: &ClientSettings) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut warn = |problem: String, remedy: &str| {
        findings.push(Finding {
            level: Level::Warning,
            node: None,
            problem,
            remedy: remedy.into(),
        });
    };
    if size.is_multiple_of(2) {
        warn(
            format!(
                "an even count wastes a node: {size} survive no more failures than {}",
                size - 1
            ),
            "Add a node or remove one.",
        );
    }
    if settings.tls_insecure == Some(true) {
        warn(
            "certificates are not checked, so whoever is on the way can read the password and grant any lock".into(),
            "Give --tls-ca, with --tls-server-name if need be, in place of --tls-insecure.",
        );
    }
    findings
}

fn of_node(report: &NodeReport, policy: RestartPolicy, node_timeout: Duration) -> Vec<Finding> {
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
    if report.is_balanced {
        find(
            Level::Unsafe,
            "its address is balanced over several independent servers, and each can grant the same lock".into(),
            "List each server as a node of its own, or have the balancer lead to one primary.",
        );
    }
    if report.version.is_some() && !report.tells_run_id {
        find(
            Level::Warning,
            "its INFO has no run_id, so a replica that takes over is trusted at once".into(),
            "If it has replicas, count on fencing tokens, or connect past the proxy.",
        );
    }
    if let Some(eviction) = report.eviction_policy.as_ref().filter(|_| report.evicts_any_key) {
        let problem = format!(
            "maxmemory-policy is {eviction}, so locking pauses for a quarantine whenever it evicts our hash, and it cannot say that a job is not done"
        );
        let level = if policy == RestartPolicy::Off { Level::Unsafe } else { Level::Warning };
        find(level, problem, "Set maxmemory-policy to noeviction or a volatile-* policy.");
    }
    let may_forget = report.append_only == Some(false)
        || report.append_fsync.as_ref().is_some_and(|fsync| fsync != "always");
    if policy == RestartPolicy::Off && may_forget {
        let problem = "restart protection is off, and a restart can lose locks".into();
        find(
            Level::Unsafe,
            problem,
            "Set appendonly yes and appendfsync always, or drop --restart-policy off.",
        );
    }
    for command in &report.denied {
        let cost = cost_of_denying(command).unwrap_or("some calls fail on it");
        let channels =
            if command.contains("SUB") || command.contains("PUB") { " and &PREFIX*" } else { "" };
        let remedy = format!(
            "Give the user +{}{channels} with ACL SETUSER, or have its proxy pass the command.",
            command.to_lowercase()
        );
        find(Level::Warning, format!("{command} is denied, so {cost}"), &remedy);
    }
    if let Some(left) = report.quarantine_left {
        let problem = format!(
            "it started, took over or lost its data recently, and its vote counts in {}",
            span(left)
        );
        find(
            Level::Warning,
            problem,
            "Wait that long before you restart another node. If the servers are new, run qlock init.",
        );
    }
    if let Some(offset) = report.clock_offset.filter(|offset| offset.abs() > LARGEST_OFFSET_SECONDS)
    {
        let problem = format!(
            "its clock is {offset:+.1} s from ours, and a step of a server's clock is harmless only while the clients' clocks agree"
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
        Auth => {
            (Level::Warning, "Check its user and password, and that --prefix fits the user's ACL.")
        }
        Tls => (
            Level::Warning,
            "Check redis:// or rediss:// in its URL, and --tls-ca, --tls-server-name, --tls-cert and --tls-key.",
        ),
        Unreachable | Timeout
            if ["its primary", "its member"].iter().any(|part| error.cause().contains(part)) =>
        {
            (
                Level::Warning,
                "Start that server. If its address is one from behind NAT or Docker, give --address-map.",
            )
        }
        Timeout => (
            Level::Warning,
            "Check the server, the network and whether the port needs rediss://, or raise --node-timeout if it is far away.",
        ),
        Unreplicated => (Level::Warning, "Bring its replicas back, or lower min_replicas."),
        Server => (Level::Warning, "Clear the cause on the server: its log says more."),
        Unsuitable if error.cause().contains("hash tag") => {
            (Level::Warning, "Give every host a --prefix with a hash tag, such as '{locks}:'.")
        }
        Unsuitable | Protocol => (
            Level::Warning,
            "Correct its URL or --prefix. It must lead to Redis 6.2 or later, or Valkey, with scripts enabled.",
        ),
        _ => (Level::Warning, "Start the server, or correct its address."),
    }
}
