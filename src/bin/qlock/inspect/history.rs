//! `history` and `check`.

use std::ffi::OsStr;
use std::time::Duration;

use quorumlock::{History, PastRun, Reason, RunState};
use serde_json::json;

use crate::exit::{Exit, OVERDUE};
use crate::nodes::Nodes;
use crate::output::{
    self, millis, moment, or_dash, print, quoted, shown, span, table, unix_millis,
};
use crate::trace::connect;

pub fn result(run: &PastRun) -> &'static str {
    match run.state() {
        RunState::Running => "running",
        RunState::Succeeded => "succeeded",
        RunState::Failed => "failed",
        RunState::Interrupted => "interrupted",
        _ => "abandoned",
    }
}

/// Why it did not succeed, if that is on record.
pub fn reason(run: &PastRun) -> Option<String> {
    match run.reason()? {
        Reason::MaxHold => Some("stopped at its --max-hold".into()),
        reason => Some(reason.to_string()),
    }
}

fn took(run: &PastRun) -> Option<Duration> {
    Some(run.ended()?.duration_since(run.started()).unwrap_or_default())
}

pub fn history(nodes: &Nodes, name: &OsStr, as_json: bool) -> Exit {
    let history = connect(nodes)?.0.history(name.as_encoded_bytes())?;
    let fields = |run: &PastRun| {
        json!({
            "result": result(run), "exit_status": run.exit_status(),
            "reason": reason(run), "forgotten": run.is_forgotten(),
            "fencing_token": run.fencing_token(), "host": run.host(), "pid": run.pid(),
            "started_ms": unix_millis(run.started()), "ended_ms": run.ended().map(unix_millis),
            "took_ms": took(run).map(millis),
        })
    };
    let row = |run: &PastRun| {
        [
            moment(run.started()),
            or_dash(took(run).map(span)),
            format!("{}{}", result(run), if run.is_forgotten() { ", forgotten" } else { "" }),
            or_dash(run.exit_status()),
            format!("pid {} on {}", run.pid(), run.host()),
            run.fencing_token().to_string(),
            or_dash(reason(run)),
        ]
    };
    print(match history.runs() {
        runs if as_json => output::json(&runs.iter().map(fields).collect()),
        [] => format!("{} has no runs on record\n", quoted(history.name())),
        runs => table(
            ["STARTED", "TOOK", "RESULT", "STATUS", "HOLDER", "TOKEN", "REASON"],
            runs.iter().map(row).collect(),
        ),
    })
}

fn why_no_success(history: &History) -> String {
    match history.runs().iter().find(|run| run.state() == RunState::Succeeded) {
        None => "has no success on record".into(),
        Some(run) if run.is_forgotten() => "has had no success since it was forgotten".into(),
        Some(run) => format!(
            "has no success that counts: its last is dated {}, in the future, so the servers' clocks were wrong",
            moment(run.started())
        ),
    }
}

/// One line on standard output either way, which is where a monitoring probe looks.
pub fn check(nodes: &Nodes, name: &OsStr, max_age: Duration) -> Exit {
    let history = connect(nodes)?.0.history(name.as_encoded_bytes())?;
    let success = match history.last_success().zip(history.since_last_success()) {
        Some((run, age)) => format!("succeeded {} ago on {}", span(age), shown(run.host())),
        None => why_no_success(&history),
    };
    let latest =
        history.runs().first().filter(|run| run.state() != RunState::Succeeded).map(|run| {
            let status = match run.reason() {
                Some(Reason::ExitStatus(status)) => Some(format!(" with status {status}")),
                _ => reason(run).map(|reason| format!(" ({reason})")),
            };
            format!(
                "; its latest run, on {}: {}{}",
                shown(run.host()),
                result(run),
                status.unwrap_or_default()
            )
        });
    let (word, code) =
        if history.has_succeeded_within(max_age) { ("OK", 0) } else { ("OVERDUE", OVERDUE) };
    print(format!("{word}: {} {success}{}\n", quoted(history.name()), latest.unwrap_or_default()))?;
    Ok(code)
}
