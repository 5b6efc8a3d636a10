//! How much memory the jobs' records take, and which of them cannot be read.

use quorumlock::{Client, RecordUsage};

use super::findings::Finding;
use crate::output::progress::ProgressLine;
use crate::output::quoted;

pub struct Records {
    pub usage: RecordUsage,
    pub finding: Option<Finding>,
}

/// Returns `None` if the nodes cannot tell. That needs no finding, because the other findings say
/// why.
pub fn examine(client: &Client) -> Option<Records> {
    let usage = client.record_usage().ok()?;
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
    let finding = first.map(|name| {
        let problem = format!(
            "{unreadable} of the jobs' records cannot be read, such as that of {name}, so those jobs cannot run"
        );
        Finding::warning(problem, "Run qlock jobs, which names each of them and says why.")
    });
    Some(Records { usage, finding })
}

impl Records {
    pub fn sentence(&self) -> String {
        let (count, bytes) = (self.usage.count(), indicatif::HumanBytes(self.usage.bytes()));
        let records = if count == 1 { "job record takes" } else { "job records take" };
        format!("{count} {records} {bytes} on the fullest node.\n")
    }
}
