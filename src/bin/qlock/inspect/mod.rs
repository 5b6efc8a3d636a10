//! Looking at locks: `status` and `list` here, and the commands that are built on them.

mod damage;
pub mod force;
pub mod history;
pub mod jobs;
mod json;
pub mod metrics;
mod tally;
pub mod text;
pub mod watch;

use std::ffi::OsStr;

use quorumlock::{Listing, Status};
use serde_json::Value;

use crate::args::View;
use crate::exit::{Exit, Failure, UNAVAILABLE};
use crate::nodes::Nodes;
use crate::output::{self, age, note, note_if_pattern, print};
use crate::progress::Progress;
use crate::trace::connect;

/// With more of other programs' keys than this, `list` takes them for a cache, and not for locks.
const MOST_FOREIGN: usize = 10_000;

pub fn status(nodes: &Nodes, name: &OsStr, view: &View) -> Exit {
    let status = connect(nodes)?.0.status(name.as_encoded_bytes())?;
    if !status.is_held() && !view.json {
        note_if_pattern(status.name(), "list");
    }
    let status = Some(&status).filter(|status| is_old_enough(status, view));
    print(match view.json {
        true => output::json(&status.map_or(Value::Null, |status| json::status(status, view.full))),
        false => status.map(text::status).unwrap_or_default(),
    })
}

pub fn list(nodes: &Nodes, pattern: &OsStr, shows_all: bool, view: &View) -> Exit {
    let (connection, mut progress) = (connect(nodes)?, Progress::new());
    let most_foreign = if shows_all { usize::MAX } else { MOST_FOREIGN };
    let listing = connection.0.scan_with_limit(pattern.as_encoded_bytes(), most_foreign, |count| {
        progress.show(format_args!("reading keys: {count} so far"));
    });
    drop(progress);
    let Listing { mut locks, omits_foreign, .. } = listing?;
    // Such keys have no age, so --older-than never shows them.
    if omits_foreign && view.older_than.is_none() {
        note(
            "over 10,000 keys of other programs expire, as in a cache, so none of them is listed: give a narrower pattern, or --all",
        );
    }
    let unreadable = damage::report(&locks);
    locks.retain(|status| status.is_held() || !status.leftovers().is_empty());
    locks.retain(|status| is_old_enough(status, view));
    print(match view.json {
        true => output::json(&locks.iter().map(|status| json::status(status, view.full)).collect()),
        // A cron job that looks for stuck locks sends mail only when it finds one.
        false if locks.is_empty() => String::new(),
        false => text::holders(&locks),
    })?;
    match unreadable {
        0 => Ok(0),
        count => Err(Failure::new(UNAVAILABLE, format!("{count} of the locks cannot be read"))),
    }
}

fn is_old_enough(status: &Status, view: &View) -> bool {
    let mut ages = status.holders().iter().filter_map(|holder| holder.since().map(age));
    view.older_than.is_none_or(|least| ages.any(|age| age > least))
}
