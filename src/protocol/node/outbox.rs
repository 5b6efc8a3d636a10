//! A node's requests: which are sent, and what becomes of those that fail or get no answer.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use log::Level;

use super::budget::{Budget, LARGEST_BATCH};
use super::trust::data::DataState;
use crate::format::fault::{Fault, NodeErrorKind};
use crate::format::reply::Answer;
use crate::moment::Moment;
use crate::protocol::heal::tombstones;
use crate::protocol::host::Event;
use crate::protocol::quorum::{Node, Quorum};
use crate::protocol::vote::request::{Op, Request};

/// A request on its way to one node, with what has happened to it there so far.
pub(super) struct Outgoing {
    pub(super) request: Arc<Request>,
    /// Whether it was sent before, on a connection that then closed.
    is_repeat: bool,
    /// Whether it needs a batch of its own. The server has rejected its last batch for a forbidden
    /// key, which may be another request's.
    goes_alone: bool,
    /// When to give up on it, if it has come from the backlog.
    until: Option<Moment>,
}

impl Outgoing {
    pub(super) fn new(request: Arc<Request>) -> Outgoing {
        Outgoing { request, is_repeat: false, goes_alone: false, until: None }
    }

    pub(super) fn alone(self) -> Outgoing {
        Outgoing { goes_alone: true, ..self }
    }
}

/// The requests that wait to be sent to one node.
pub(super) struct Outbox<'a> {
    quorum: &'a Quorum,
    node: &'a Node,
    index: usize,
    pub(super) queue: VecDeque<Outgoing>,
    /// Whether a release has gone to the backlog since the lane last looked.
    pub(super) has_deferred: bool,
    /// Whether failures have made the backlog long since it was last tried. Until the next try the
    /// node gets no new claim, because each would be owed one more release.
    is_too_far_behind: bool,
}

impl<'a> Outbox<'a> {
    pub(super) fn new(quorum: &'a Quorum, index: usize) -> Outbox<'a> {
        Outbox {
            quorum,
            node: &quorum.nodes[index],
            index,
            queue: VecDeque::new(),
            has_deferred: false,
            is_too_far_behind: false,
        }
    }

    /// Moves the backlog to the front of the outbox, so that old keys are released before they are
    /// in the way of a new acquire.
    pub(super) fn take_backlog(&mut self) {
        self.is_too_far_behind = false;
        for (request, until) in self.node.backlog.take().into_iter().rev() {
            if self.quorum.host.now() < until {
                self.queue.push_front(Outgoing { until: Some(until), ..Outgoing::new(request) });
            }
        }
    }

    /// Takes as many requests as fit in one batch, and leaves out those that must not or need not
    /// be sent.
    pub(super) fn next_batch(&mut self) -> Vec<Outgoing> {
        let (index, mut budget) = (self.index, Budget::default());
        let mut batch = Vec::with_capacity(self.queue.len().min(LARGEST_BATCH));
        while let Some(next) = self.queue.front()
            && (batch.is_empty() || (!next.goes_alone && budget.allows(&next.request)))
            && let Some(item) = self.queue.pop_front()
        {
            let claim = &item.request.claim;
            if item.request.is_acquire() {
                debug_assert!(!claim.undone.get().contains(index), "no acquire follows its undo");
                debug_assert!(!claim.unanswered.get().contains(index), "an acquire is sent once");
                claim.unanswered.insert(index);
            }
            match item.request.op {
                Op::Extend { .. } | Op::StoreToken { .. } if claim.undone.get().contains(index) => {
                    let message = "it did not answer this lock's acquire, so it has no vote on it";
                    self.fail(&item, &Fault::new(NodeErrorKind::Timeout, message));
                }
                Op::Acquire { .. } | Op::Extend { .. }
                    if self.is_too_far_behind && !claim.reached().contains(index) =>
                {
                    claim.unanswered.remove(index);
                    let message = "it has failed too many releases, so it gets no new lock for now";
                    self.fail(&item, &Fault::new(NodeErrorKind::Overloaded, message));
                }
                // A lock that was taken and released while this node was busy is never sent, so
                // that a slow node keeps up.
                Op::Acquire { lease, .. } | Op::Extend { lease, .. }
                    if !claim.reach(index, lease) =>
                {
                    item.request.fail(index, Fault::timeout());
                }
                Op::Undo if claim.refused.get().contains(index) => {}
                _ => {
                    budget.spend(&item.request, item.goes_alone);
                    batch.push(item);
                }
            }
        }
        batch
    }

    /// Notes that the node has answered these requests, so that none of them can run later.
    pub(super) fn note_answered(&self, batch: &[Outgoing]) {
        for item in batch.iter().filter(|item| item.request.is_acquire()) {
            item.request.claim.unanswered.remove(self.index);
        }
    }

    /// Gives each answer to the round that waits for it.
    pub(super) fn deliver(
        &mut self,
        batch: Vec<Outgoing>,
        answers: Vec<Answer>,
        data: Option<&DataState>,
    ) {
        debug_assert_eq!(batch.len(), answers.len(), "each request gets one answer");
        for (item, answer) in batch.into_iter().zip(answers) {
            let answer = match answer {
                Answer::Failed(fault) => {
                    self.reject(&[item], &fault);
                    continue;
                }
                // The first sending may have deleted the key, so its absence shows no loss.
                Answer::Gone if item.is_repeat && item.request.is_release() => Answer::Kept,
                Answer::Refused(refusal) if !refusal.is_parked => {
                    item.request.claim.refused.insert(self.index);
                    Answer::Refused(refusal)
                }
                answer => answer,
            };
            item.request.answer(self.index, answer, data);
        }
    }

    /// Fails requests to which the node has replied with an error. The node stays up.
    pub(super) fn reject(&mut self, batch: &[Outgoing], fault: &Fault) {
        self.node.health.log_error(&*self.quorum.host, fault);
        for item in batch {
            self.fail(item, fault);
        }
    }

    /// Notes that these requests got no answer, and may have run or may still run. Returns the
    /// undos to write on the same connection, because only there is an undo sure to run after its
    /// acquire.
    pub(super) fn note_unanswered(&self, batch: &[Outgoing]) -> Vec<Outgoing> {
        let mut undos = Vec::new();
        for Outgoing { request, .. } in batch {
            debug_assert!(
                !matches!(request.op, Op::Acquire { .. } | Op::Extend { .. })
                    || request.claim.reached().contains(self.index),
                "a node that may have the key is among those that get the release"
            );
            match request.op {
                Op::Acquire { .. } => {
                    request.claim.undone.insert(self.index);
                    let undo = Arc::new(Request {
                        claim: Arc::clone(&request.claim),
                        op: Op::WITHDRAW,
                        round: None,
                    });
                    // The server may drop the last requests on a closed connection, so the undo
                    // goes to the backlog too.
                    self.node.backlog.push(self.index, &undo, self.quorum.host.now());
                    undos.push(Outgoing::new(undo));
                }
                // An extend is never undone, because the guard still counts on this node's earlier
                // grant.
                Op::Extend { .. } => request.claim.needs_tombstone.insert(self.index),
                _ => {}
            }
        }
        undos
    }

    /// Whether to send unanswered requests again on a new connection. One closed connection is no
    /// sign that the server is failing, but a second in a row is.
    pub(super) fn may_repeat(batch: &[Outgoing], fault: &Fault) -> bool {
        fault.kind == NodeErrorKind::Disconnected && !batch.iter().any(|item| item.is_repeat)
    }

    /// Queues unanswered requests again, except for the acquires, which are never sent twice.
    pub(super) fn repeat(&mut self, batch: Vec<Outgoing>, fault: &Fault) {
        for item in batch.into_iter().rev() {
            if item.request.is_acquire() {
                self.fail(&item, fault);
            } else {
                self.queue.push_front(Outgoing { is_repeat: true, ..item });
            }
        }
    }

    pub(super) fn fail_where(&mut self, test: impl Fn(&Request) -> bool, fault: &Fault) {
        for item in std::mem::take(&mut self.queue) {
            if test(&item.request) { self.fail(&item, fault) } else { self.queue.push_back(item) }
        }
    }

    /// Fails one request. If the node is owed it, it goes to the backlog, unless the fault will
    /// last.
    pub(super) fn fail(&mut self, item: &Outgoing, fault: &Fault) {
        if item.request.is_owed() && !fault.is_lasting() {
            match item.until {
                Some(until) => self.node.backlog.put_back((Arc::clone(&item.request), until)),
                None => self.node.backlog.push(self.index, &item.request, self.quorum.host.now()),
            }
            self.has_deferred = true;
            self.is_too_far_behind |= self.node.backlog.is_long();
        }
        tombstones::note_missed_release(self.quorum, self.index, &item.request);
        item.request.fail(self.index, fault.clone());
        if fault.kind == NodeErrorKind::OtherList && item.request.is_acquire() {
            item.request.claim.has_objection.store(true, SeqCst);
            self.quorum.host.report(Event::LookAtLeases);
        }
    }

    /// Warns of the releases that a client which has closed will never deliver.
    pub(super) fn report_undelivered(&self) {
        let (host, name) = (&*self.quorum.host, &self.node.name);
        let count = self.node.backlog.releases(host.now());
        if count > 0 {
            host.report(Event::Log(Level::Warn, format_args!(
                "the client has closed, and node {name} missed {count} of its releases: any keys that they were for stay there until their leases end"
            )));
        }
    }
}
