//! What a lane does when it cannot connect, when a batch gets no reply, and when the server turns a
//! whole batch away.

use std::sync::Arc;
use std::time::Duration;

use super::{Batch, LONGEST_PAUSE, Lane};
use crate::format::fault::{Fault, NodeErrorKind};
use crate::format::reply::{Answer, Rejection, Reply};
use crate::protocol::node::io::LaneIo;
use crate::protocol::node::outbox::{Outbox, Outgoing};
use crate::sync::lock;

impl<Io: LaneIo> Lane<'_, Io> {
    /// Gives up the connection, and deals with the requests that got no reply on it. Any of them may
    /// have run, or may still run.
    pub(super) fn abandon_connection(&mut self, fault: &Fault) {
        let turned_away = self.turned_away.drain(..).map(|(item, _)| item);
        let items: Vec<_> =
            turned_away.chain(self.in_flight.drain(..).flat_map(|batch| batch.items)).collect();
        let undos = self.outbox.note_unanswered(&items);
        if !undos.is_empty() {
            let _ = self.io.send(&self.call(&undos, self.host.now()).by_digest());
        }
        self.io.hang_up();
        if Outbox::may_repeat(&items, fault) {
            return self.outbox.repeat(items, fault);
        }
        for item in items.into_iter().rev() {
            self.outbox.queue.push_front(item);
        }
        self.go_down(fault);
    }

    pub(super) fn after_failed_connect(&mut self, fault: Fault, grace: Duration) {
        self.io.hang_up();
        // The client has closed and cut this try short, so its failure says nothing about the node.
        if grace.is_zero() && self.quorum.is_closed() {
            return;
        }
        // If a primary was demoted and has no successor yet, the error that it gave then says more
        // than that it is a replica now.
        let cause = match &self.hang_up_error {
            Some(error) if fault.kind == NodeErrorKind::Replica => error.clone(),
            _ => fault,
        };
        self.go_down(&cause);
    }

    fn go_down(&mut self, fault: &Fault) {
        self.node.health.mark_down(self.host, fault);
        self.fail_all(fault);
        lock(&self.quorum.trust).wake_all();
        let now = self.host.now();
        self.node.backlog.prune(now);
        self.next_try = now + self.pause;
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
    }

    pub(super) fn fail_all(&mut self, fault: &Fault) {
        let mut rounds = std::mem::take(&mut self.probes);
        rounds.append(&mut self.inits);
        self.meeting.is_to_be_declared_new = false;
        // Requests that are still in the queue fail too, or each would set off a try to connect.
        self.collect();
        self.outbox.fail_where(|_| true, fault);
        for round in rounds {
            round.cast(self.index, Answer::Failed(fault.clone()), None);
        }
    }

    /// Fails if the reply has an error that only a new connection can get past. After a failover the
    /// address leads to another server, while this one stays up as its replica.
    pub(super) fn check_connection(
        &mut self,
        reply: &Result<Reply, Rejection>,
    ) -> Result<(), Fault> {
        match hang_up_error(reply) {
            Some(fault) => Err(self.hang_up_error.insert(fault.clone()).disconnected()),
            None => Ok(()),
        }
    }

    /// Deals with a batch of which the server has run nothing.
    pub(super) fn after_rejection(&mut self, batch: Batch, rejection: Rejection) {
        let Batch { items, has_source, .. } = batch;
        match rejection {
            Rejection::NoScript if !has_source => {
                self.lacks_script = true;
                self.meeting.note_lost_script();
                let fault = Fault::new(NodeErrorKind::Server, "it had lost the script");
                self.turned_away.extend(items.into_iter().map(|item| (item, fault.clone())));
            }
            // One forbidden key makes the server reject the whole call, so each request goes alone.
            Rejection::Refused(fault) if fault.kind == NodeErrorKind::Auth && items.len() > 1 => {
                self.turned_away
                    .extend(items.into_iter().map(|item| (item.alone(), fault.clone())));
            }
            rejection => {
                let fault = Fault::from(rejection);
                self.outbox.reject(&items, &fault);
                self.answer_probes(|| Answer::Failed(fault.clone()));
            }
        }
    }

    /// Puts the requests that were turned away back at the front of the outbox, in their order.
    pub(super) fn requeue_turned_away(&mut self) {
        for (item, _) in self.turned_away.drain(..).rev() {
            self.outbox.queue.push_front(item);
        }
    }

    /// Fails each request that was turned away, if a later request of its claim is among those that
    /// have `run`. Sending it again would run that claim's requests out of order.
    pub(super) fn fail_overtaken(&mut self, run: &[Outgoing]) {
        let is_overtaken = |(early, _): &mut (Outgoing, Fault)| {
            run.iter().any(|late| Arc::ptr_eq(&late.request.claim, &early.request.claim))
        };
        for (item, fault) in self.turned_away.extract_if(.., is_overtaken) {
            self.outbox.fail(&item, &fault);
        }
    }
}

/// Finds an error in `reply` that only a new connection can get past.
fn hang_up_error(reply: &Result<Reply, Rejection>) -> Option<&Fault> {
    match reply {
        Ok(reply) => reply.answers.iter().find_map(|answer| match answer {
            Answer::Failed(fault) if fault.ends_connection() => Some(fault),
            _ => None,
        }),
        Err(Rejection::Refused(fault)) if fault.ends_connection() => Some(fault),
        Err(_) => None,
    }
}
