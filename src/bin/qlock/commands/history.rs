//! `history` shows a job's last runs, and `check` tells whether one succeeded recently.

use std::ffi::OsStr;
use std::time::Duration;

use quorumlock::{History, PastRun, Reason, RunState};
use serde_json::json;

use crate::cli::nodes::NodeOptions;
use crate::client::connect::connect;
use crate::exit::{Exit, Failure, OVERDUE};
use crate::output::{
    self, millis, note_if_pattern, or_dash, print, printable, quoted, short_duration, table,
    unix_millis, utc_time,
};

pub fn run_result(run: &PastRun) -> &'static str {
    match run.state() {
        RunState::Running => "running",
        RunState::Succeeded => "succeeded",
        RunState::Failed => "failed",
        RunState::Interrupted => "interrupted",
        _ => "abandoned",
    }
}

/// Says why the run did not succeed, if that is on record.
pub fn run_reason(run: &PastRun) -> Option<String> {
    match run.reason()? {
        Reason::MaxHold => Some("stopped at its --max-hold".into()),
        reason => Some(reason.to_string()),
    }
}

fn took(run: &PastRun) -> Option<Duration> {
    Some(run.ended()?.duration_since(run.started()).unwrap_or_default())
}

fn read(nodes: &NodeOptions, name: &OsStr) -> Result<History, Failure> {
    let history = connect(nodes)?.history(name.as_encoded_bytes())?;
    if history.runs().is_empty() {
        note_if_pattern(history.name(), "jobs");
    }
    Ok(history)
}

pub fn history(nodes: &NodeOptions, name: &OsStr, as_json: bool) -> Exit {
    let history = read(nodes, name)?;
    let fields = |run: &PastRun| {
        json!({
            "result": run_result(run), "exit_status": run.exit_status(),
            "reason": run_reason(run), "forgotten": run.is_forgotten(),
            "fencing_token": run.fencing_token(), "host": run.host(), "pid": run.pid(),
            "started_ms": unix_millis(run.started()), "ended_ms": run.ended().map(unix_millis),
            "took_ms": took(run).map(millis),
        })
    };
    let row = |run: &PastRun| {
        [
            utc_time(run.started()),
            or_dash(took(run).map(short_duration)),
            format!("{}{}", run_result(run), if run.is_forgotten() { ", forgotten" } else { "" }),
            or_dash(run.exit_status()),
            format!("pid {} on {}", run.pid(), run.host()),
            run.fencing_token().to_string(),
            or_dash(run_reason(run)),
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
            utc_time(run.started())
        ),
    }
}

/// Prints one line to standard output even if the check fails, because a monitoring probe looks
/// there.
pub fn check(nodes: &NodeOptions, name: &OsStr, max_age: Duration) -> Exit {
    let history = read(nodes, name)?;
    let success = match history.last_success().zip(history.since_last_success()) {
        Some((run, age)) => {
            format!("succeeded {} ago on {}", short_duration(age), printable(run.host()))
        }
        None => why_no_success(&history),
    };
    let mut latest = String::new();
    if let Some(run) = history.runs().first()
        && run.state() != RunState::Succeeded
    {
        latest = format!("; its latest run, on {}: {}", printable(run.host()), run_result(run));
        if let Some(Reason::ExitStatus(status)) = run.reason() {
            latest += &format!(" with status {status}");
        } else if let Some(reason) = run_reason(run) {
            latest += &format!(" ({reason})");
        }
    }
    let (word, code) =
        if history.has_succeeded_within(max_age) { ("OK", 0) } else { ("OVERDUE", OVERDUE) };
    print(format!("{word}: {} {success}{latest}\n", quoted(history.name())))?;
    Ok(code)
}
