//! Looking at locks: `status` and `list` here, and the commands that are built on them.

pub mod force;
pub mod history;
pub mod jobs;
mod json;
pub mod metrics;
mod tally;
pub mod text;
pub mod watch;

use std::ffi::OsStr;

use quorumlock::Status;
use serde_json::Value;

use crate::args::View;
use crate::exit::Exit;
use crate::nodes::Nodes;
use crate::output::{self, age, print};
use crate::progress::Progress;
use crate::trace::connect;

pub fn status(nodes: &Nodes, name: &OsStr, view: &View) -> Exit {
    let status = connect(nodes)?.0.status(name.as_encoded_bytes())?;
    let status = Some(&status).filter(|status| is_old_enough(status, view));
    print(match view.json {
        true => output::json(&status.map_or(Value::Null, |status| json::status(status, view.full))),
        false => status.map(text::status).unwrap_or_default(),
    })
}

pub fn list(nodes: &Nodes, pattern: &OsStr, view: &View) -> Exit {
    let (connection, mut progress) = (connect(nodes)?, Progress::new());
    let locks = connection.0.scan(pattern.as_encoded_bytes(), |count| {
        progress.show(format_args!("reading keys: {count} so far"));
    });
    drop(progress);
    let mut locks = locks?;
    locks.retain(|status| is_old_enough(status, view));
    print(match view.json {
        true => output::json(&locks.iter().map(|status| json::status(status, view.full)).collect()),
        // A cron job that looks for stuck locks sends mail only when it finds one.
        false if locks.is_empty() => String::new(),
        false => text::holders(&locks),
    })
}

fn is_old_enough(status: &Status, view: &View) -> bool {
    let mut ages = status.holders().iter().filter_map(|holder| holder.since().map(age));
    view.older_than.is_none_or(|least| ages.any(|age| age > least))
}
