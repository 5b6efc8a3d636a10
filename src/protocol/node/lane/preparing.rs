//! What a lane does before it sends a batch: it connects, and sees to the node's papers.

use std::time::Duration;

use super::Lane;
use crate::format::fault::{Fault, NodeErrorKind};
use crate::format::papers::State;
use crate::format::reply::Answer;
use crate::moment::Moment;
use crate::protocol::node::ends::Ends;
use crate::protocol::node::outbox::Job;
use crate::protocol::node::overlap::RoundTrip;
use crate::protocol::vote::request::Op;
use crate::sync::lock;

impl<E: Ends> Lane<'_, E> {
    /// Makes sure of a connection, on which the node's papers are in order.
    pub(super) async fn prepare(&mut self, grace: Duration) -> Result<(), Fault> {
        loop {
            let greeting = self.ends.connect(grace).await?;
            let is_new = greeting.is_some();
            if let Some(greeting) = greeting {
                if self.dismissal.take().is_some_and(|fault| fault.kind == NodeErrorKind::Server) {
                    self.meetings.note_demotion();
                }
                self.meetings.greet(greeting);
            }
            match self.meet(is_new).await {
                // An old connection may have been closed long ago, which says nothing of the node.
                Err(fault) if !is_new && fault.kind != NodeErrorKind::Timeout => {
                    self.dismissal = Some(fault).filter(Fault::ends_connection);
                    self.ends.hang_up();
                }
                met => return met,
            }
        }
    }

    /// Puts the node's papers in order, and tells it our list of nodes if the batch takes a lock.
    async fn meet(&mut self, is_new: bool) -> Result<(), Fault> {
        // Releases need no papers, and a client that closes has nothing else to send.
        if self.quorum.is_closed() && !is_new {
            return Ok(());
        }
        self.meetings.refresh(!self.probes.is_empty());
        self.meetings.hold(&mut self.ends).await?;
        if is_new {
            self.node.health.mark_up(self.host);
            lock(&self.quorum.trust).note_return(self.index);
            self.quorum.wakes.rouse_listeners();
            (self.next_try, self.round_trip) = (Moment::NEVER, RoundTrip::default());
            self.outbox.take_backlog();
        }
        self.answer_inits();

        let takes_locks =
            |job: &Job| job.request.is_acquire() || matches!(job.request.op, Op::Extend { .. });
        if self.outbox.jobs.iter().any(takes_locks)
            && self.listing.is_due(self.quorum, self.index, self.host.now())
            && let Err(fault) = self.listing.renew(&mut self.meetings, &mut self.ends).await?
        {
            self.outbox.fail_where(|request| request.is_acquire(), &fault);
        }
        Ok(())
    }

    fn answer_inits(&mut self) {
        let Some(papers) = self.meetings.papers() else { return };
        for round in self.inits.drain(..) {
            let changed = || Fault::new(NodeErrorKind::Server, "its data changed meanwhile");
            let answer = match (&papers.refusal, papers.state()) {
                (None, State::New) => Answer::Kept,
                (refusal, _) => Answer::Failed(refusal.clone().unwrap_or_else(changed)),
            };
            round.cast(self.index, answer, None);
        }
        self.meetings.is_to_be_declared_new = false;
    }
}
