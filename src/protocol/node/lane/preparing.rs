//! What a lane does before it sends a batch: it connects, and sees to the node's papers.

use std::time::Duration;

use super::Lane;
use crate::format::fault::{Fault, NodeErrorKind};
use crate::format::papers::FillState;
use crate::format::reply::Answer;
use crate::moment::Moment;
use crate::protocol::node::io::LaneIo;
use crate::protocol::node::outbox::Outgoing;
use crate::protocol::node::round_trip::RoundTrip;
use crate::protocol::vote::request::Op;
use crate::sync::lock;

impl<Io: LaneIo> Lane<'_, Io> {
    /// Connects if need be, and puts the node's papers in order.
    pub(super) async fn prepare(&mut self, grace: Duration) -> Result<(), Fault> {
        loop {
            let greeting = self.io.connect(grace).await?;
            let is_new = greeting.is_some();
            if let Some(greeting) = greeting {
                if let Some(fault) = self.hang_up_error.take()
                    && fault.kind == NodeErrorKind::Server
                {
                    self.meeting.note_demotion();
                }
                self.meeting.greet(greeting);
            }
            match self.meet(is_new).await {
                // The server may have closed an old connection long ago. That says nothing about
                // the node, so the lane tries a new one.
                Err(fault) if !is_new && fault.kind != NodeErrorKind::Timeout => {
                    self.hang_up_error = Some(fault).filter(Fault::ends_connection);
                    self.io.hang_up();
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
        self.meeting.refresh(!self.probes.is_empty());
        self.meeting.do_what_is_needed(&mut self.io).await?;
        if is_new {
            self.node.health.mark_up(self.host);
            lock(&self.quorum.trust).note_return(self.index);
            self.quorum.subscriptions.wake_listeners();
            (self.next_try, self.round_trip) = (Moment::NEVER, RoundTrip::default());
            self.outbox.take_backlog();
        }
        self.answer_inits();

        let takes_locks = |item: &Outgoing| {
            item.request.is_acquire() || matches!(item.request.op, Op::Extend { .. })
        };
        if self.outbox.queue.iter().any(takes_locks)
            && self.registration.is_due(self.quorum, self.index, self.host.now())
            && let Err(fault) = self.registration.renew(&mut self.meeting, &mut self.io).await?
        {
            self.outbox.fail_where(|request| request.is_acquire(), &fault);
        }
        Ok(())
    }

    /// Tells the rounds of `init` whether the node's papers now say that it is new.
    fn answer_inits(&mut self) {
        let Some(papers) = self.meeting.papers() else { return };
        for round in self.inits.drain(..) {
            let changed = || Fault::new(NodeErrorKind::Server, "its data changed meanwhile");
            let answer = match (&papers.refusal, papers.state()) {
                (None, FillState::New) => Answer::Kept,
                (refusal, _) => Answer::Failed(refusal.clone().unwrap_or_else(changed)),
            };
            round.cast(self.index, answer, None);
        }
        self.meeting.is_to_be_declared_new = false;
    }
}
