//! Sending to a distant node without waiting for its last reply, so that a request takes one round trip.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use super::{Job, Lane, answers};
use crate::clock::Moment;
use crate::node::fault::{Fault, NodeErrorKind};
use crate::node::link::{Link, is_missing_script};
use crate::node::wire::Call;
use crate::spin;

/// Nearer than this, a node is limited by its processor, and fewer and larger batches are faster.
const DISTANT: Duration = Duration::from_millis(1);
/// A few slow replies may only show a busy moment.
const ENOUGH_REPLIES: u8 = 16;
/// How many batches go in one round trip.
const DEPTH: u32 = 2;
/// After this long the link goes back to the pool, to be checked.
const LONGEST_STREAM: Duration = Duration::from_millis(250);

/// The least time in which a link has answered.
#[derive(Clone, Copy, Default)]
pub(super) struct RoundTrip {
    least: Duration,
    replies: u8,
}

impl RoundTrip {
    pub(super) fn note_reply(&mut self, sent: Moment) {
        let took = Moment::now().since(sent);
        self.least = if self.replies == 0 { took } else { self.least.min(took) };
        self.replies = self.replies.saturating_add(1);
    }

    pub(super) fn is_distant(self) -> bool {
        self.replies >= ENOUGH_REPLIES && self.least > DISTANT
    }
}

/// The batches that are on one link.
#[derive(Default)]
struct Stream {
    /// Those that have no reply yet, oldest first, and when each was sent.
    flying: VecDeque<(Vec<Job>, Moment)>,
    /// Requests of calls that the server turned away unrun, for a reason that [`Lane::send`] can cure.
    turned_away: Vec<(Job, Fault)>,
}

impl Lane<'_> {
    /// Sends `batch` and those that come up meanwhile, and returns when none is left on the link.
    pub(super) fn overlap(&mut self, link: &mut Link, batch: Vec<Job>) {
        let mut stream = Stream::default();
        let outcome = self.keep_sending(link, batch, &mut stream);
        let turned_away = stream.turned_away.into_iter().map(|(job, _)| job);
        match outcome {
            // Forgetting the round trip makes the next batches go one at a time.
            Ok(()) => turned_away.rev().for_each(|job| {
                self.round_trip = RoundTrip::default();
                self.jobs.push_front(job);
            }),
            Err(fault) => {
                let unanswered = stream.flying.into_iter().flat_map(|(batch, _)| batch);
                self.abandon(link, turned_away.chain(unanswered).collect(), &fault);
            }
        }
    }

    /// Fails only if the link breaks.
    fn keep_sending(
        &mut self,
        link: &mut Link,
        mut batch: Vec<Job>,
        stream: &mut Stream,
    ) -> Result<(), Fault> {
        let until = Moment::now() + LONGEST_STREAM;
        loop {
            if batch.is_empty() {
                self.receive_oldest(link, stream)?;
            } else {
                let call = Call::batch(self.node, &mut batch, |job| &job.request);
                stream.flying.push_back((batch, Moment::now()));
                link.send(&call.by_digest())?;
            }
            let (Some(oldest), Some(newest)) = (stream.flying.front(), stream.flying.back()) else {
                return Ok(());
            };
            let goes_on = stream.turned_away.is_empty()
                && self.probes.is_empty()
                && !until.has_passed()
                && !self.node.stop.is_cancelled();
            batch = if goes_on { self.gather(oldest.1, newest.1) } else { Vec::new() };
        }
    }

    /// The next batch, if one is ready before the oldest reply can be.
    fn gather(&mut self, oldest: Moment, newest: Moment) -> Vec<Job> {
        // Turning to the reply a little early shows when the node has come nearer.
        let round_trip = self.round_trip.least;
        let (earliest, latest) = (newest + round_trip / DEPTH, oldest + round_trip * 7 / 8);
        if earliest >= latest {
            return Vec::new();
        }
        thread::sleep(earliest.left());
        self.collect();
        if self.jobs.is_empty()
            && let Some(message) = spin::receive(&self.inbox, Some(latest))
        {
            self.accept(message);
            spin::give_way();
            self.collect();
        }
        self.next_batch()
    }

    fn receive_oldest(&mut self, link: &mut Link, stream: &mut Stream) -> Result<(), Fault> {
        let reply = link.receive()?;
        let lacks_script = is_missing_script(&reply);
        let Some((batch, sent)) = stream.flying.pop_front() else { return Ok(()) };
        match link.replies(reply, batch.len()) {
            Ok(replies) => {
                self.round_trip.note_reply(sent);
                // A claim's requests never run out of order, so one that was overtaken is not sent again.
                let is_overtaken = |(early, _): &mut (Job, Fault)| {
                    batch.iter().any(|late| Arc::ptr_eq(&late.request.claim, &early.request.claim))
                };
                for (job, fault) in stream.turned_away.extract_if(.., is_overtaken) {
                    self.fail(&job, &fault);
                }
                let answers = answers(&batch, replies);
                self.deliver(batch, answers);
            }
            Err(fault) if link.broken => {
                stream.flying.push_front((batch, sent));
                return Err(fault);
            }
            Err(fault) if lacks_script || fault.kind == NodeErrorKind::Auth => {
                stream.turned_away.extend(batch.into_iter().map(|job| (job, fault.clone())));
            }
            Err(fault) => self.reject(&batch, &fault),
        }
        Ok(())
    }
}
