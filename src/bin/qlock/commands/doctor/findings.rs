//! What is wrong with the nodes and the settings, and what to do about it. Nothing here does I/O.

use std::time::Duration;

use quorumlock::{ClientSettings, NodeError, NodeErrorKind, NodeReport, RestartPolicy};

use super::persistence::Persistence;
use crate::output::short_duration;

/// Locking works without the right to these commands, at the cost that is given with each. `INFO`
/// has a finding of its own.
const OPTIONAL_COMMANDS: [(&str, &str); 6] = [
    ("PUBLISH", "waiters poll instead of being woken"),
    ("SUBSCRIBE", "waiters poll instead of being woken"),
    ("SCAN", "locks cannot be listed"),
    ("EXISTS", "locking takes a slower path"),
    ("HMGET", "locking takes a slower path"),
    ("TYPE", "an error cannot name a foreign key's type"),
];
const WITHOUT_INFO: &str = "its eviction policy cannot be read, a server that comes back with old data \
    or fails over goes unnoticed, and its first use waits out a quarantine";
const DEFAULT_NODE_TIMEOUT: Duration = Duration::from_millis(500);
const LARGEST_OFFSET_SECONDS: f64 = 1.0;
/// A finding names at most this many of a node's damaged fencing counters.
const MOST_FIELDS: usize = 16;

/// How bad a finding is. The worst comes first, because findings are sorted by this.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Unsafe,
    /// Safety depends on something that the node does not tell.
    Unknown,
    Warning,
}

pub struct Finding {
    pub level: Level,
    pub node: Option<String>,
    pub problem: String,
    pub remedy: String,
}

impl Level {
    pub fn word(self) -> &'static str {
        match self {
            Level::Unsafe => "unsafe",
            Level::Unknown => "unknown",
            Level::Warning => "warning",
        }
    }
}

impl Finding {
    /// Makes a warning that is about the whole set of nodes.
    pub fn warning(problem: impl Into<String>, remedy: &str) -> Finding {
        Finding {
            level: Level::Warning,
            node: None,
            problem: problem.into(),
            remedy: remedy.into(),
        }
    }
}

pub fn of_set(size: usize, settings: &ClientSettings) -> Vec<Finding> {
    let mut findings = Vec::new();
    if size.is_multiple_of(2) {
        findings.push(Finding::warning(
            format!(
                "an even count wastes a node: {size} survive no more failures than {}",
                size - 1
            ),
            "Add a node or remove one.",
        ));
    }
    if settings.tls_insecure == Some(true) {
        findings.push(Finding::warning(
            "certificates are not checked, so whoever is on the way can read the password and grant any lock",
            "Give --tls-ca, with --tls-server-name if need be, in place of --tls-insecure.",
        ));
    }
    findings
}

pub fn of_node(report: &NodeReport, settings: &ClientSettings) -> Vec<Finding> {
    let mut node = NodeFindings { report, findings: Vec::new() };
    node.check_identity();
    node.check_data_loss(settings.restart_policy == Some(RestartPolicy::Off));
    node.check_counters();
    node.check_rights();
    node.check_times(settings.node_timeout.unwrap_or(DEFAULT_NODE_TIMEOUT));
    node.findings
}

/// One node's findings, while they are being made.
struct NodeFindings<'a> {
    report: &'a NodeReport,
    findings: Vec<Finding>,
}

impl NodeFindings<'_> {
    fn add(&mut self, level: Level, problem: impl Into<String>, remedy: &str) {
        let node = Some(self.report.node.clone());
        self.findings.push(Finding { level, node, problem: problem.into(), remedy: remedy.into() });
    }

    /// Checks that the node can vote, and that it is one independent server: not a replica, not the
    /// same server as another node, and not several servers behind a balancer.
    fn check_identity(&mut self) {
        let report = self.report;
        if let Some(error) = &report.error {
            let is_copy = matches!(error.kind(), NodeErrorKind::Replica | NodeErrorKind::Duplicate);
            let level = if is_copy { Level::Unsafe } else { Level::Warning };
            self.add(level, error.cause(), remedy(error));
        }
        if report.is_balanced {
            self.add(
                Level::Unsafe,
                "its address is balanced over several independent servers, and each can grant the same lock",
                "List each server as a node of its own, or have the balancer lead to one primary.",
            );
        }
        if report.version.is_some() && !report.tells_run_id {
            self.add(
                Level::Unknown,
                "its INFO has no run_id, so if it has a replica, one that takes over is trusted at once",
                "If it has replicas, count on fencing tokens, or connect past the proxy.",
            );
        }
    }

    /// Checks how the node may lose data. With restart protection off, a loss of data loses locks
    /// too.
    fn check_data_loss(&mut self, is_unprotected: bool) {
        let report = self.report;
        let set_policy = "Set maxmemory-policy to noeviction or a volatile-* policy.";
        match report.eviction_policy.as_deref() {
            Some(policy) if report.evicts_any_key && is_unprotected => self.add(
                Level::Unsafe,
                format!("maxmemory-policy is {policy} and restart protection is off, so an eviction can lose locks"),
                set_policy,
            ),
            Some(policy) if report.evicts_any_key => self.add(
                Level::Warning,
                format!(
                    "maxmemory-policy is {policy}, so it sits out a quarantine whenever it evicts our hash, and it cannot say that a job is not done"
                ),
                set_policy,
            ),
            None if report.version.is_some() && report.memory_limit != Some(0) => self.add(
                Level::Unknown,
                "it does not tell its eviction policy, and under an allkeys-* policy a job that is done could run again",
                "Check in the server's own settings that the policy is noeviction or volatile-*.",
            ),
            _ => {}
        }
        if !is_unprotected {
            return;
        }
        let persist = "Set appendonly yes, appendfsync always and no-appendfsync-on-rewrite no, or drop --restart-policy off.";
        match Persistence::of(report) {
            Persistence::EveryWrite => {}
            Persistence::Unknown => self.add(
                Level::Unknown,
                "restart protection is off, and its fsync settings cannot be read, so a restart may lose locks",
                "Check in the server's own settings that appendfsync is always, or drop --restart-policy off.",
            ),
            _ => self.add(Level::Unsafe, "restart protection is off, and a restart can lose locks", persist),
        }
    }

    fn check_counters(&mut self) {
        let (key, wild) = (&self.report.counters_key, &self.report.wild_counters);
        let fields = Vec::from_iter(wild.iter().take(MOST_FIELDS).map(u32::to_string)).join(" ");
        let which = match wild.len() {
            0 => return,
            1 => format!("its fencing counter in the field {fields} of {key} is"),
            count => format!("{count} of its fencing counters in {key} are"),
        };
        let again = if wild.len() > MOST_FIELDS {
            " Repeat that for the rest, which doctor then names."
        } else {
            ""
        };
        self.add(
            Level::Warning,
            format!("{which} not a whole number below 8.5e15, so it cannot vote on the names that use such a counter"),
            &format!("On that server run HDEL '{key}' {fields}, and then run qlock repair.{again}"),
        );
    }

    fn check_rights(&mut self) {
        for command in &self.report.denied {
            let (level, cost) =
                match OPTIONAL_COMMANDS.iter().find(|(optional, _)| optional == command) {
                    Some((_, cost)) => (Level::Warning, *cost),
                    None if command == "INFO" => (Level::Unknown, WITHOUT_INFO),
                    None => (Level::Warning, "some calls fail on it"),
                };
            let is_for_channels = matches!(command.as_str(), "PUBLISH" | "SUBSCRIBE");
            let remedy = format!(
                "Give the user +{}{} with ACL SETUSER, or have its proxy pass the command.",
                command.to_lowercase(),
                if is_for_channels { " and &PREFIX*" } else { "" }
            );
            self.add(level, format!("{command} is denied, so {cost}"), &remedy);
        }
    }

    fn check_times(&mut self, node_timeout: Duration) {
        let report = self.report;
        if let Some(left) = report.quarantine_left {
            self.add(
                Level::Warning,
                format!("it started, took over or lost its data recently, and its vote counts in {}", short_duration(left)),
                "Wait that long before you restart another node. If the servers are new, run qlock init.",
            );
        }
        if let Some(offset) = report.clock_offset.filter(|it| it.abs() > LARGEST_OFFSET_SECONDS) {
            self.add(
                Level::Warning,
                format!(
                    "its clock is {offset:+.1} s from ours, and a step of a server's clock is harmless only while the clients' clocks agree"
                ),
                "Run NTP on both machines, set to slew and not to step.",
            );
        }
        if let Some(latency) = report.latency.filter(|latency| *latency > node_timeout / 4) {
            self.add(
                Level::Warning,
                format!(
                    "a round trip takes {} ms, which is near the node timeout",
                    latency.as_millis()
                ),
                "Raise --node-timeout.",
            );
        }
    }
}

fn remedy(error: &NodeError) -> &'static str {
    error.advice().unwrap_or(match error.kind() {
        NodeErrorKind::Auth => "Check its user and password, and that --prefix fits the user's ACL.",
        NodeErrorKind::Tls => {
            "Check redis:// or rediss:// in its URL, and --tls-ca, --tls-server-name, --tls-cert and --tls-key."
        }
        NodeErrorKind::Unsuitable | NodeErrorKind::OtherList => {
            "Correct its URL or --prefix, in the same way on every host."
        }
        _ => "The server's log may say more.",
    })
}
