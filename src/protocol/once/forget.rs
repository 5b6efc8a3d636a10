//! Making a job due again.
//!
//! Nothing is deleted, because any node that missed that would bring it back. The record gets a mark
//! instead, with the token of its newest run, and no run up to that token counts any more.

use std::sync::Arc;

use super::record::{self, is_trusted};
use crate::format::runs::Forgotten;
use crate::format::target::Target;
use crate::protocol::error::Error;
use crate::protocol::quorum::Quorum;

/// Tells whether the job had any run to forget.
pub(crate) async fn forget(quorum: &Quorum, target: &Arc<Target>) -> Result<bool, Error> {
    let mut record = record::read(quorum, target, is_trusted, false).await;
    // A success that we have not seen would outrank the mark.
    if !record.is_whole() {
        return Err(record.error(quorum, target));
    }
    let Some(newest) = record.runs.lines.first() else { return Ok(false) };
    // Whoever gives a running job fresh attempts does not want it run again if it succeeds.
    let mark = Forgotten { token: newest.token, had_ended: newest.holder().is_none() };
    record.runs.forgotten = record.runs.forgotten.max(Some(mark));
    record::store(quorum, target, (&record.runs, record.until), "the forgetting", || true).await?;
    Ok(true)
}
