//! `jobs` prints a row for each job that has a record. There may be millions, so it prints a page
//! at a time.

use std::ffi::OsStr;
use std::mem;

use quorumlock::{Error, History, PastRun, RunState};
use serde_json::{Value, json};

use super::history::{run_reason, run_result};
use crate::cli::nodes::NodeOptions;
use crate::client::connect::connect;
use crate::exit::{Exit, Failure, UNAVAILABLE};
use crate::output::{
    self, hex_unless_text, or_dash, print, printable, table, unix_millis, utc_time,
};

const HEAD: [&str; 6] = ["NAME", "RESULT", "LAST SUCCESS", "ATTEMPTS", "RUNNING", "REASON"];
const PAGE: usize = 1000;
const UNREADABLE: &str = "unreadable";

type NamedHistory = (Vec<u8>, Result<History, Error>);

pub fn jobs(nodes: &NodeOptions, pattern: &OsStr, as_json: bool) -> Exit {
    let client = &connect(nodes)?;
    let (mut page, mut unreadable) = (Vec::new(), 0_u64);
    let mut printer = PagePrinter { as_json, has_begun: false, outcome: Ok(0) };
    client.for_each_history(pattern.as_encoded_bytes(), |name, history| {
        unreadable += u64::from(history.is_err());
        page.push((name.to_vec(), history));
        if page.len() == PAGE {
            printer.page(&mem::take(&mut page));
        }
    })?;
    printer.page(&page);
    printer.finish()?;
    match unreadable {
        0 => Ok(0),
        count => Err(Failure::new(UNAVAILABLE, format!("{count} of the records cannot be read"))),
    }
}

struct PagePrinter {
    as_json: bool,
    has_begun: bool,
    outcome: Exit,
}

impl PagePrinter {
    fn page(&mut self, jobs: &[NamedHistory]) {
        if jobs.is_empty() || self.outcome.is_err() {
            return;
        }
        let has_begun = mem::replace(&mut self.has_begun, true);
        self.outcome = print(if self.as_json {
            let values: Vec<_> =
                jobs.iter().map(|job| output::json(&fields(job)).trim_end().to_owned()).collect();
            format!("{}{}", if has_begun { "," } else { "[" }, values.join(","))
        } else {
            let table = table(HEAD, jobs.iter().map(row).collect());
            table.split_inclusive('\n').skip(has_begun.into()).collect()
        });
    }

    fn finish(self) -> Exit {
        self.outcome?;
        print(match (self.as_json, self.has_begun) {
            (true, true) => "]\n",
            (true, false) => "[]\n",
            (false, _) => "",
        })
    }
}

/// Returns the result of the job's newest run.
fn latest_result(history: &History) -> Option<&'static str> {
    history.runs().first().map(|run| if run.is_forgotten() { "forgotten" } else { run_result(run) })
}

fn running(history: &History) -> Option<&PastRun> {
    history.runs().first().filter(|run| run.state() == RunState::Running)
}

fn row((name, history): &NamedHistory) -> [String; 6] {
    let dash = || "-".to_owned();
    let history = match history {
        Ok(history) => history,
        Err(error) => {
            return [printable(name), UNREADABLE.into(), dash(), dash(), dash(), error.to_string()];
        }
    };
    [
        printable(name),
        or_dash(latest_result(history)),
        or_dash(history.last_success().and_then(PastRun::ended).map(utc_time)),
        history.failed_attempts().to_string(),
        or_dash(running(history).map(|run| format!("pid {} on {}", run.pid(), run.host()))),
        or_dash(history.runs().first().and_then(run_reason)),
    ]
}

fn fields((name, history): &NamedHistory) -> Value {
    let (error, history) = (history.as_ref().err(), history.as_ref().ok());
    let latest = history.and_then(|history| history.runs().first());
    let runner = |run: &PastRun| {
        json!({
            "host": run.host(), "pid": run.pid(), "fencing_token": run.fencing_token(),
            "started_ms": unix_millis(run.started()),
        })
    };
    json!({
        "name": String::from_utf8_lossy(name),
        "name_hex": hex_unless_text(name),
        "list": history.and_then(History::list).map(String::from_utf8_lossy),
        "result": history.map_or(Some(UNREADABLE), latest_result),
        "reason": error.map(Error::to_string).or_else(|| latest.and_then(run_reason)),
        "exit_status": latest.and_then(PastRun::exit_status),
        "last_success_ms": history.and_then(History::last_success).and_then(PastRun::ended).map(unix_millis),
        "attempts": history.map(History::failed_attempts),
        "running": history.and_then(running).map(runner),
        "checkpoint": history.and_then(History::checkpoint),
        "time_zone": history.and_then(History::time_zone),
    })
}
