//! What the jobs' records take, and which of them cannot be read.

use quorumlock::{Client, RecordUsage};

use super::findings::{Finding, Level};
use crate::output::quoted;
use crate::progress::Progress;

pub struct Records {
    pub usage: RecordUsage,
    pub finding: Option<Finding>,
}

/// There is no result if the nodes cannot tell. The other findings say why.
pub fn examine(client: &Client) -> Option<Records> {
    let usage = client.record_usage().ok()?;
    let (mut progress, mut read, mut unreadable, mut first) = (Progress::new(), 0_u64, 0_u64, None);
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
    let finding = first.map(|name| Finding {
        level: Level::Warning,
        node: None,
        problem: format!(
            "{unreadable} of the jobs' records cannot be read, such as that of {name}, so those jobs cannot run"
        ),
        remedy: "Run qlock jobs, which names each of them and says why.".into(),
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
