//! How much memory the jobs' records take, and which of them cannot be read.

use quorumlock::{Client, RecordUsage};

use super::findings::Finding;
use crate::output::progress::ProgressLine;
use crate::output::quoted;

/// Reads every record, and returns a warning if some cannot be read.
pub fn find_unreadable(client: &Client, usage: &RecordUsage) -> Option<Finding> {
    let mut progress = ProgressLine::new();
    let (mut read, mut unreadable, mut first) = (0_u64, 0_u64, None);
    if usage.count() > 0 {
        let _ = client.for_each_history("*", |name, history| {
            read += 1;
            progress.show(format_args!("reading records: {read} of {}", usage.count()));
            if history.is_err() {
                unreadable += 1;
                first.get_or_insert_with(|| quoted(name));
            }
        });
    }
    let name = first?;
    let problem = format!(
        "{unreadable} of the jobs' records cannot be read, such as that of {name}, so those jobs cannot run"
    );
    Some(Finding::warning(problem, "Run qlock jobs, which names each of them and says why."))
}

pub fn describe_usage(usage: &RecordUsage) -> String {
    let (count, bytes) = (usage.count(), indicatif::HumanBytes(usage.bytes()));
    let records = if count == 1 { "job record takes" } else { "job records take" };
    format!("{count} {records} {bytes} on the fullest node.\n")
}
