//! Finding out who leads an election. The leader is the holder of a mutex, once it has written its
//! note.

use std::sync::Mutex;
use std::time::Duration;

use super::cutoff::Cancellation;
use super::error::Error;
use super::look::look;
use super::quorum::Quorum;
use super::time::pause;
use crate::format::holder::Holder;
use crate::format::keys::LockKey;
use crate::format::remarks::Note;
use crate::sync::lock;

/// A [`LeaderTracker`] that waits for a change reads the lock this often.
const POLL: Duration = Duration::from_millis(200);

/// The leader of an [`Election`](crate::Election), as the nodes had it a moment ago.
#[derive(Clone, Debug)]
pub struct Leader {
    holder: Holder,
    note: Note,
}

impl Leader {
    /// A number above that of every earlier leader.
    pub fn fencing_token(&self) -> u64 {
        self.note.token
    }

    /// What it has last proclaimed.
    pub fn value(&self) -> &str {
        &self.note.text
    }

    /// Its host, pid, program and label.
    pub fn holder(&self) -> &Holder {
        &self.holder
    }
}

/// Follows one election. It remembers the newest note that it has seen, so that it never reports an
/// older leader or value after a newer one.
#[derive(Debug, Default)]
pub(crate) struct LeaderTracker(Mutex<Option<Note>>);

impl LeaderTracker {
    /// Returns the leader, if there is one. A node that missed a release or a proclamation still
    /// has the old note, so the newest note that we have ever seen decides.
    pub(crate) async fn leader(
        &self,
        quorum: &Quorum,
        name: &LockKey,
    ) -> Result<Option<Leader>, Error> {
        let status = look(quorum, name).await?;
        let notes = status.holders().iter().chain(status.leftovers());
        let notes = notes.filter_map(|holder| holder.remarks.note.as_ref());
        let mut newest = lock(&self.0);
        *newest = notes.chain(newest.as_ref()).max().cloned();
        let leads = |holder: &Holder| {
            let note = newest.clone().filter(|note| holder.fencing_token() == Some(note.token))?;
            (!holder.is_min_hold_mark()).then(|| Leader { holder: holder.clone(), note })
        };
        Ok(status.holders().iter().find_map(leads))
    }

    /// Waits until the leader, or the value that it proclaims, differs from `last`. Without a
    /// `last`, it returns the first answer that it gets.
    pub(crate) async fn change(
        &self,
        quorum: &Quorum,
        name: &LockKey,
        last: Option<&Option<Leader>>,
        cancellation: Cancellation<'_>,
    ) -> Result<Option<Leader>, Error> {
        let gist = |leader: &Option<Leader>| {
            leader.as_ref().map(|leader| (leader.note.token, leader.note.text.clone()))
        };
        let (host, mut last_answer) = (&*quorum.host, quorum.host.now());
        loop {
            if let Some(error) = cancellation() {
                return Err(error);
            }
            match self.leader(quorum, name).await {
                Ok(leader) if last.map(gist) != Some(gist(&leader)) => return Ok(leader),
                Ok(_) => last_answer = host.now(),
                Err(error)
                    if error.may_pass()
                        && host.now() < last_answer + quorum.settings.outage_timeout => {}
                Err(error) => return Err(error),
            }
            pause(host, POLL, || cancellation().is_some()).await;
        }
    }
}
