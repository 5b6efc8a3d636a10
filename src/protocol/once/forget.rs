//! Making a job due again.
//!
//! Nothing is deleted, because a node that missed the deletion would bring the runs back. The
//! record gets a mark instead, with the token of its newest run, and no run up to that token counts
//! any more.

use std::sync::Arc;

use super::record::{self, is_conclusive};
use crate::format::runs::Forgotten;
use crate::format::target::Target;
use crate::protocol::error::Error;
use crate::protocol::quorum::Quorum;

/// Forgets the job's runs, and returns whether it had any.
pub(crate) async fn forget(quorum: &Quorum, target: &Arc<Target>) -> Result<bool, Error> {
    let mut record = record::read(quorum, target, is_conclusive, false).await;
    // A success that we have not seen would outrank the mark.
    if !record.has_every_run() {
        return Err(record.error(quorum, target));
    }
    let Some(newest) = record.runs.lines.first() else { return Ok(false) };
    // Whoever gives a running job fresh attempts does not want it run again if it succeeds.
    let mark = Forgotten { token: newest.token, had_ended: newest.holder().is_none() };
    record.runs.forgotten = record.runs.forgotten.max(Some(mark));
    record::store(quorum, target, &record.runs, record.until, "the forgetting", || true).await?;
    Ok(true)
}
