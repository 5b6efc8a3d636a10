//! A node's requests: which are sent, and what becomes of those that fail or get no answer.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use log::Level;

use super::budget::{Budget, LARGEST_BATCH};
use super::memory::Memory;
use crate::format::fault::{Fault, NodeErrorKind};
use crate::format::reply::Answer;
use crate::moment::Moment;
use crate::protocol::heal;
use crate::protocol::host::Event;
use crate::protocol::quorum::{Node, Quorum};
use crate::protocol::vote::request::{Op, Request};

pub(super) struct Job {
    pub(super) request: Arc<Request>,
    /// It was sent before, on a connection that then closed.
    is_repeat: bool,
    /// A batch with it was refused for a forbidden key, which may be another job's.
    goes_alone: bool,
    /// For a release from the backlog: when to give up on it.
    until: Option<Moment>,
}

impl Job {
    pub(super) fn new(request: Arc<Request>) -> Job {
        Job { request, is_repeat: false, goes_alone: false, until: None }
    }

    pub(super) fn alone(self) -> Job {
        Job { goes_alone: true, ..self }
    }
}

pub(super) struct Outbox<'a> {
    quorum: &'a Quorum,
    node: &'a Node,
    index: usize,
    pub(super) jobs: VecDeque<Job>,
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
            jobs: VecDeque::new(),
            has_deferred: false,
            is_too_far_behind: false,
        }
    }

    /// Old releases go first, so that they are not in the way of a new acquire.
    pub(super) fn take_backlog(&mut self) {
        self.is_too_far_behind = false;
        for (request, until) in self.node.backlog.take().into_iter().rev() {
            if self.quorum.host.now() < until {
                self.jobs.push_front(Job { until: Some(until), ..Job::new(request) });
            }
        }
    }

    pub(super) fn next_batch(&mut self) -> Vec<Job> {
        let (index, mut budget) = (self.index, Budget::default());
        let mut batch = Vec::with_capacity(self.jobs.len().min(LARGEST_BATCH));
        while let Some(next) = self.jobs.front()
            && (batch.is_empty() || (!next.goes_alone && budget.allows(&next.request)))
            && let Some(job) = self.jobs.pop_front()
        {
            let claim = &job.request.claim;
            if job.request.is_acquire() {
                debug_assert!(!claim.undone.get().contains(index), "no acquire follows its undo");
                debug_assert!(!claim.unanswered.get().contains(index), "an acquire is sent once");
                claim.unanswered.insert(index);
            }
            match job.request.op {
                Op::Extend { .. } | Op::Record { .. } if claim.undone.get().contains(index) => {
                    let message = "it did not answer this lock's acquire, so it has no vote on it";
                    self.fail(&job, &Fault::new(NodeErrorKind::Timeout, message));
                }
                Op::Acquire { .. } | Op::Extend { .. }
                    if self.is_too_far_behind && !claim.reached().contains(index) =>
                {
                    claim.unanswered.remove(index);
                    let message = "it has failed too many releases, so it gets no new lock for now";
                    self.fail(&job, &Fault::new(NodeErrorKind::Overloaded, message));
                }
                // A lock that came and went while this node was busy is never sent, so a slow node keeps up.
                Op::Acquire { lease, .. } | Op::Extend { lease, .. }
                    if !claim.reach(index, lease) =>
                {
                    job.request.fail(index, Fault::timeout());
                }
                Op::StepBack if claim.refused.get().contains(index) => {}
                _ => {
                    budget.spend(&job.request, job.goes_alone);
                    batch.push(job);
                }
            }
        }
        batch
    }

    /// Notes that the node has said what became of these jobs, so that none of them can run later.
    pub(super) fn settle(&self, batch: &[Job]) {
        let acquires = batch.iter().filter(|job| job.request.is_acquire());
        acquires.for_each(|job| job.request.claim.unanswered.remove(self.index));
    }

    pub(super) fn deliver(
        &mut self,
        batch: Vec<Job>,
        answers: Vec<Answer>,
        memory: Option<&Memory>,
    ) {
        debug_assert_eq!(batch.len(), answers.len(), "each request gets one answer");
        for (job, answer) in batch.into_iter().zip(answers) {
            let answer = match answer {
                Answer::Failed(fault) => {
                    self.reject(&[job], &fault);
                    continue;
                }
                // The first sending may have deleted the key, so its absence shows no loss.
                Answer::Gone if job.is_repeat && job.request.is_release() => Answer::Kept,
                Answer::Refused(refusal) if !refusal.is_parked => {
                    job.request.claim.refused.insert(self.index);
                    Answer::Refused(refusal)
                }
                answer => answer,
            };
            job.request.answer(self.index, answer, memory);
        }
    }

    /// Fails jobs that the node refused. It stays up.
    pub(super) fn reject(&mut self, batch: &[Job], fault: &Fault) {
        self.node.health.report(&*self.quorum.host, fault);
        batch.iter().for_each(|job| self.fail(job, fault));
    }

    /// Notes that these jobs got no answer, and may have run or may still run. Returns the undos
    /// to write behind them: only the same connection orders an undo behind its acquire.
    pub(super) fn doubt(&self, batch: &[Job]) -> Vec<Job> {
        let mut undos = Vec::new();
        for Job { request, .. } in batch {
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
                        op: Op::UNDO,
                        round: None,
                    });
                    // The server may drop the tail of a closed connection.
                    self.node.backlog.push(self.index, &undo, self.quorum.host.now());
                    undos.push(Job::new(undo));
                }
                // Never undone: the guard still counts on this node's earlier grant.
                Op::Extend { .. } => request.claim.doubtful.insert(self.index),
                _ => {}
            }
        }
        undos
    }

    /// Whether to send unanswered jobs on a new connection. A closed connection is no sign of a
    /// sick server, unless its successor closes too.
    pub(super) fn may_repeat(batch: &[Job], fault: &Fault) -> bool {
        fault.kind == NodeErrorKind::Disconnected && !batch.iter().any(|job| job.is_repeat)
    }

    /// Queues unanswered jobs again, except for the acquires, which are never sent twice.
    pub(super) fn repeat(&mut self, batch: Vec<Job>, fault: &Fault) {
        for job in batch.into_iter().rev() {
            match job.request.is_acquire() {
                true => self.fail(&job, fault),
                false => self.jobs.push_front(Job { is_repeat: true, ..job }),
            }
        }
    }

    pub(super) fn fail_where(&mut self, test: impl Fn(&Request) -> bool, fault: &Fault) {
        for job in std::mem::take(&mut self.jobs) {
            if test(&job.request) { self.fail(&job, fault) } else { self.jobs.push_back(job) }
        }
    }

    /// What is owed is kept for later, unless the fault will last.
    pub(super) fn fail(&mut self, job: &Job, fault: &Fault) {
        if job.request.is_owed() && !fault.is_lasting() {
            match job.until {
                Some(until) => self.node.backlog.put_back((Arc::clone(&job.request), until)),
                None => self.node.backlog.push(self.index, &job.request, self.quorum.host.now()),
            }
            self.has_deferred = true;
            self.is_too_far_behind |= self.node.backlog.is_long();
        }
        heal::note_missed_release(self.quorum, self.index, &job.request);
        job.request.fail(self.index, fault.clone());
        if fault.kind == NodeErrorKind::OtherList && job.request.is_acquire() {
            job.request.claim.is_disputed.store(true, SeqCst);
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
