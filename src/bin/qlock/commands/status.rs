//! `status` shows one lock, and `list` shows all that are held.

use std::ffi::OsStr;

use quorumlock::{Listing, Status};
use serde_json::Value;

use crate::cli::arguments::ViewOptions;
use crate::cli::nodes::NodeOptions;
use crate::client::connect::connect;
use crate::exit::{Exit, Failure, UNAVAILABLE};
use crate::output::overwritten::note_overwritten;
use crate::output::progress::ProgressLine;
use crate::output::{self, age, lock_json, lock_text, note, note_if_pattern, print};

/// If other programs have more keys than this, `list` takes those keys for a cache and not for
/// locks, and leaves them out.
const MOST_FOREIGN: usize = 10_000;

pub fn status(nodes: &NodeOptions, name: &OsStr, view: &ViewOptions) -> Exit {
    let status = connect(nodes)?.status(name.as_encoded_bytes())?;
    if !status.is_held() && !view.json {
        note_if_pattern(status.name(), "list");
    }
    match (is_old_enough(&status, view), view.json) {
        (true, true) => print(output::json(&lock_json::status(&status, view.full))),
        (true, false) => print(lock_text::status(&status)),
        (false, true) => print(output::json(&Value::Null)),
        (false, false) => Ok(0),
    }
}

pub fn list(nodes: &NodeOptions, pattern: &OsStr, shows_all: bool, view: &ViewOptions) -> Exit {
    let client = connect(nodes)?;
    let mut progress = ProgressLine::new();
    let most_foreign = if shows_all { usize::MAX } else { MOST_FOREIGN };
    let listing = client.scan_with_limit(pattern.as_encoded_bytes(), most_foreign, |count| {
        progress.show(format_args!("reading keys: {count} so far"));
    });
    drop(progress);
    let Listing { mut locks, omits_foreign, .. } = listing?;
    // Other programs' keys have no age, so --older-than would not have shown them anyway.
    if omits_foreign && view.older_than.is_none() {
        note(
            "over 10,000 keys of other programs expire, as in a cache, so none of them is listed: give a narrower pattern, or --all",
        );
    }
    let unreadable = note_overwritten(&locks);
    locks.retain(|status| status.is_held() || !status.leftovers().is_empty());
    locks.retain(|status| is_old_enough(status, view));
    if view.json {
        let locks = locks.iter().map(|status| lock_json::status(status, view.full));
        print(output::json(&locks.collect()))?;
    } else if !locks.is_empty() {
        // An empty list has no heading, so a cron job that looks for stuck locks sends no mail.
        print(lock_text::holders_table(&locks))?;
    }
    match unreadable {
        0 => Ok(0),
        count => Err(Failure::new(UNAVAILABLE, format!("{count} of the locks cannot be read"))),
    }
}

fn is_old_enough(status: &Status, view: &ViewOptions) -> bool {
    let mut ages = status.holders().iter().filter_map(|holder| holder.since().map(age));
    view.older_than.is_none_or(|least| ages.any(|age| age > least))
}
