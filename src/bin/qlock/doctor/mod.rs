//! `doctor`: what the nodes say, whether a trial lock works on each, and what to change.

mod findings;
mod records;

use quorumlock::{NodeErrorKind, NodeReport, RestartPolicy};
use serde_json::{Value, json};

use self::findings::{Diagnosis, Finding};
use self::records::Records;
use crate::connect::Connection;
use crate::exit::{Exit, UNAVAILABLE, UNSAFE};
use crate::nodes::Nodes;
use crate::output::{self, or_dash, print, span, table};

pub fn doctor(nodes: &Nodes, json: bool) -> Exit {
    let Connection(client) = &Connection::open(nodes)?;
    let (reports, settings) = (client.diagnose(), nodes.settings()?);
    let mut diagnosis = Diagnosis::new(&reports, &settings);
    let mut records = diagnosis.survives.and_then(|_| records::examine(client));
    diagnosis.findings.extend(records.as_mut().and_then(|records| records.finding.take()));
    print(if json {
        as_json(&reports, &diagnosis, records.as_ref())
    } else {
        as_text(&reports, &diagnosis, records.as_ref(), settings.restart_policy.unwrap_or_default())
    })?;
    Ok(match diagnosis.survives {
        None => UNAVAILABLE,
        Some(_) if !diagnosis.is_safe() => UNSAFE,
        Some(_) => 0,
    })
}

fn role(report: &NodeReport) -> Option<&'static str> {
    match report.error.as_ref().map(|error| error.kind()) {
        Some(NodeErrorKind::Replica) => Some("replica"),
        _ => report.latency.map(|_| "primary"),
    }
}

fn as_text(
    reports: &[NodeReport],
    diagnosis: &Diagnosis,
    records: Option<&Records>,
    policy: RestartPolicy,
) -> String {
    let row = |report: &NodeReport| {
        let persistence = report.append_only.map(|is_on| match (is_on, &report.append_fsync) {
            (false, _) => "no AOF".into(),
            (true, Some(fsync)) => format!("AOF, {fsync}"),
            (true, None) => "AOF".into(),
        });
        let votes = match report.quarantine_left {
            _ if !report.passed_trial => "no".into(),
            Some(left) if policy != RestartPolicy::Off => format!("in {}", span(left)),
            _ => "yes".into(),
        };
        [
            report.node.clone(),
            votes,
            or_dash(report.latency.map(|latency| format!("{:.1} ms", latency.as_secs_f64() * 1e3))),
            or_dash(report.version.as_ref()),
            or_dash(role(report)),
            or_dash(persistence),
            or_dash(report.eviction_policy.as_ref()),
            or_dash(report.clock_offset.map(|offset| format!("{offset:+.3} s"))),
            or_dash(report.uptime.map(span)),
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
    text.extend(records.map(Records::sentence));
    let (voting, size, needed) = (diagnosis.voting, reports.len(), diagnosis.needed);
    let verdict = match diagnosis.survives {
        None => "Locking is impossible.".into(),
        Some(count) => {
            let state = if diagnosis.is_safe() { "works" } else { "is unsafe" };
            format!(
                "Locking {state}, and survives {count} more failure{}.",
                if count == 1 { "" } else { "s" }
            )
        }
    };
    text + &format!("{voting} of {size} nodes can vote, and it takes {needed}. {verdict}\n")
}

fn as_json(reports: &[NodeReport], diagnosis: &Diagnosis, records: Option<&Records>) -> String {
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
            "clock_offset_ms": report.clock_offset.map(|offset| offset * 1e3),
            "uptime_ms": report.uptime.map(|uptime| uptime.as_secs().saturating_mul(1000)),
            "quarantine_left_ms": report.quarantine_left.and_then(|left| u64::try_from(left.as_millis()).ok()),
            "denied": report.denied,
            "passed_trial": report.passed_trial,
            "balanced": report.is_balanced,
        })
    };
    let finding = |Finding { level, node, problem, remedy }: &Finding| json!({ "level": level.word(), "node": node, "problem": problem, "remedy": remedy });
    output::json(&json!({
        "possible": diagnosis.survives.is_some(),
        "safe": diagnosis.is_safe(),
        "voting": diagnosis.voting,
        "needed": diagnosis.needed,
        "survives": diagnosis.survives,
        "records": records.map(|records| records.usage.count()),
        "records_bytes": records.map(|records| records.usage.bytes()),
        "nodes": reports.iter().map(node).collect::<Value>(),
        "findings": diagnosis.findings.iter().map(finding).collect::<Value>(),
    }))
}
