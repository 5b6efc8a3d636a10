//! `doctor` shows what the nodes say, whether a trial lock works on each, and what to change.

mod cluster;
mod diagnosis;
mod findings;
mod persistence;
mod records;
mod verdict;

use quorumlock::{ClientBuilder, ClusterReport, NodeErrorKind, NodeReport, RecordUsage};
use serde_json::{Value, json};

use self::diagnosis::Diagnosis;
use self::findings::Finding;
use self::verdict::Verdict;
use crate::cli::nodes::NodeOptions;
use crate::client::connect::connect_with;
use crate::exit::{Exit, UNAVAILABLE, UNSAFE};
use crate::output::{self, or_dash, print, short_duration, table};

pub fn doctor(nodes: &NodeOptions, json: bool) -> Exit {
    let client = &connect_with(nodes, ClientBuilder::connect)?;
    let (reports, settings) = (client.diagnose(), nodes.settings()?);
    let mut diagnosis = Diagnosis::new(&reports, &settings);
    // Reading the records needs a majority. If it fails, the other findings already say why.
    let usage = if diagnosis.survives.is_some() { client.record_usage().ok() } else { None };
    if let Some(usage) = &usage {
        diagnosis.findings.extend(records::find_unreadable(client, usage));
    }
    let verdict = Verdict::new(&reports, &diagnosis, &settings, client.quarantine());
    print(if json {
        as_json(&reports, &diagnosis, usage.as_ref(), &verdict)
    } else {
        as_text(&reports, &diagnosis, usage.as_ref(), &verdict)
    })?;
    Ok(match diagnosis.survives {
        None => UNAVAILABLE,
        Some(_) if diagnosis.is_safe() == Some(false) => UNSAFE,
        Some(_) => 0,
    })
}

fn role(report: &NodeReport) -> Option<&'static str> {
    match report.error.as_ref().map(|error| error.kind()) {
        Some(NodeErrorKind::Replica) => Some("replica"),
        _ => report.latency.map(|_| "primary"),
    }
}

fn persistence(report: &NodeReport) -> Option<String> {
    Some(match (report.append_only?, &report.append_fsync, report.saves_snapshots) {
        (true, Some(fsync), _) => format!("AOF, {fsync}"),
        (true, None, _) => "AOF, fsync unknown".into(),
        (false, _, Some(true)) => "snapshots, no AOF".into(),
        (false, ..) => "no AOF".into(),
    })
}

fn eviction(report: &NodeReport) -> Option<String> {
    match (report.eviction_policy.as_deref(), report.memory_limit) {
        (Some("noeviction"), _) => report.eviction_policy.clone(),
        (_, Some(0)) => Some("never (maxmemory 0)".into()),
        _ => report.eviction_policy.clone(),
    }
}

/// Returns the cell for a setting. It says "unknown" if the node answered but would not tell, and
/// is a dash if the node did not answer.
fn setting_cell(report: &NodeReport, setting: Option<String>) -> String {
    or_dash(setting.or(report.latency.map(|_| "unknown".into())))
}

fn as_text(
    reports: &[NodeReport],
    diagnosis: &Diagnosis,
    usage: Option<&RecordUsage>,
    verdict: &Verdict,
) -> String {
    let row = |report: &NodeReport| {
        let votes = match report.quarantine_left {
            _ if !report.passed_trial => "no".into(),
            Some(left) => format!("in {}", short_duration(left)),
            None => "yes".into(),
        };
        [
            report.node.clone(),
            votes,
            or_dash(report.latency.map(|latency| format!("{:.1} ms", latency.as_secs_f64() * 1e3))),
            or_dash(report.version.as_ref()),
            or_dash(role(report)),
            setting_cell(report, persistence(report)),
            setting_cell(report, eviction(report)),
            or_dash(report.clock_offset.map(|offset| format!("{offset:+.3} s"))),
            or_dash(report.uptime.map(short_duration)),
        ]
    };
    let head = [
        "NODE",
        "VOTES",
        "LATENCY",
        "VERSION",
        "ROLE",
        "PERSISTENCE",
        "EVICTION",
        "CLOCK",
        "UPTIME",
    ];
    let mut text = table(head, reports.iter().map(row).collect()) + "\n";
    for Finding { level, node, problem, remedy } in &diagnosis.findings {
        let node = node.as_ref().map(|node| format!("{node}: ")).unwrap_or_default();
        text += &format!("{}: {node}{problem}\n  {remedy}\n", level.word());
    }
    text.extend(usage.map(records::describe_usage));
    let Verdict { summary, survives, pauses, loses_records } = verdict;
    text + &format!(
        "\n{summary}\n\nWhat it survives: {survives}\nWhat makes it pause: {pauses}\nWhat loses records: {loses_records}\n"
    )
}

fn as_json(
    reports: &[NodeReport],
    diagnosis: &Diagnosis,
    usage: Option<&RecordUsage>,
    verdict: &Verdict,
) -> String {
    let cluster = |cluster: &ClusterReport| {
        json!({
            "primary": cluster.primary, "primaries": cluster.primaries,
            "requires_full_coverage": cluster.requires_full_coverage, "is_vote": cluster.is_vote,
        })
    };
    let node = |report: &NodeReport| {
        json!({
            "node": report.node,
            "error": report.error.as_ref().map(|error| error.cause()),
            "latency_ms": report.latency.map(|latency| latency.as_secs_f64() * 1e3),
            "version": report.version,
            "role": role(report),
            "append_only": report.append_only,
            "append_fsync": report.append_fsync,
            "eviction_policy": report.eviction_policy,
            "memory_limit": report.memory_limit,
            "skips_fsync_while_saving": report.skips_fsync_while_saving,
            "saves_snapshots": report.saves_snapshots,
            "wild_counters": report.wild_counters,
            "cluster": report.cluster.as_ref().map(cluster),
            "clock_offset_ms": report.clock_offset.map(|offset| offset * 1e3),
            "uptime_ms": report.uptime.map(|uptime| uptime.as_secs().saturating_mul(1000)),
            "quarantine_left_ms": report.quarantine_left.and_then(|left| u64::try_from(left.as_millis()).ok()),
            "denied": report.denied,
            "passed_trial": report.passed_trial,
            "balanced": report.is_balanced,
        })
    };
    let finding = |finding: &Finding| {
        json!({
            "level": finding.level.word(), "node": finding.node,
            "problem": finding.problem, "remedy": finding.remedy,
        })
    };
    output::json(&json!({
        "possible": diagnosis.survives.is_some(),
        "safe": diagnosis.is_safe(),
        "voting": diagnosis.voting,
        "needed": diagnosis.needed,
        "survives": diagnosis.survives,
        "verdict": {
            "summary": verdict.summary, "survives": verdict.survives,
            "pauses": verdict.pauses, "loses_records": verdict.loses_records,
        },
        "records": usage.map(|usage| usage.count()),
        "records_bytes": usage.map(|usage| usage.bytes()),
        "nodes": reports.iter().map(node).collect::<Value>(),
        "findings": diagnosis.findings.iter().map(finding).collect::<Value>(),
    }))
}
