//! A node's worker: it takes what callers have queued, and sends it in order, in batches.

mod overlap;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, never};
use redis::Value;

use self::overlap::RoundTrip;
use super::fault::{Fault, NodeErrorKind};
use super::link::Link;
use super::pool::Pool;
use super::request::{Answer, Ballot, Op, Request, Vote};
use super::wire::{self, Call};
use super::{LANE_CAPACITY, Message, Node};
use crate::clock::Moment;
use crate::spin;
use crate::sync::lock;

/// A script call takes no more requests once it has this many names, which keeps it to milliseconds.
const LARGEST_BATCH: usize = 512;
/// The pause between probes of a node that is down doubles from the first of these to the second.
const PROBE_PAUSES: (Duration, Duration) = (Duration::from_millis(25), Duration::from_millis(500));

/// For how many batches the lane expects several callers after it has seen them.
const CROWD_MEMORY: u8 = 8;

struct Job {
    request: Arc<Request>,
    /// It was sent before, on a connection that then closed.
    is_repeat: bool,
    /// For a release from the backlog: when to give up on it.
    until: Option<Moment>,
}

pub(super) struct Lane<'a> {
    node: &'a Node,
    inbox: Receiver<Message>,
    pool: Pool,
    jobs: VecDeque<Job>,
    probes: Vec<Arc<dyn Ballot>>,
    /// When to probe the node or retry the backlog unasked, if either is called for.
    next_try: Option<Moment>,
    pause: Duration,
    /// When the link in use was opened.
    admitted: Option<Moment>,
    /// How many batches have gone since one that showed several callers at work.
    since_crowd: u8,
    round_trip: RoundTrip,
}

impl<'a> Lane<'a> {
    pub(super) fn new(node: &'a Node, inbox: Receiver<Message>) -> Lane<'a> {
        Lane {
            node,
            inbox,
            pool: Pool::new(node.address.clone(), Arc::clone(&node.settings)),
            jobs: VecDeque::new(),
            probes: Vec::new(),
            next_try: None,
            pause: PROBE_PAUSES.0,
            admitted: None,
            since_crowd: CROWD_MEMORY,
            round_trip: RoundTrip::default(),
        }
    }

    pub(super) fn run(mut self) {
        while !self.node.stop.is_cancelled() {
            if self.jobs.is_empty() {
                self.sleep();
            }
            self.collect();
            self.work();
        }
        self.drain();
    }

    fn sleep(&mut self) {
        let receive = || spin::receive(&self.inbox, self.next_try);
        if let Some(message) = spin::before(|| !self.inbox.is_empty(), receive) {
            self.accept(message);
            // Callers that are ready to run get to join the batch. A lone caller would only be delayed.
            if self.since_crowd < CROWD_MEMORY {
                spin::give_way();
            }
        }
    }

    fn collect(&mut self) {
        for _ in self.jobs.len()..LANE_CAPACITY {
            let Ok(message) = self.inbox.try_recv() else { break };
            self.accept(message);
        }
    }

    fn accept(&mut self, message: Message) {
        match message {
            Message::Request(request) => {
                self.jobs.push_back(Job { request, is_repeat: false, until: None })
            }
            Message::Probe(ballot) => self.probes.push(ballot),
            Message::Wake => {}
        }
    }

    /// Delivers the releases that are left, unless the node is down.
    fn drain(&mut self) {
        self.collect();
        self.take_backlog();
        let (releases, rest): (VecDeque<_>, _) =
            self.jobs.drain(..).partition(|job| job.request.is_release());
        self.jobs = releases;
        rest.into_iter().for_each(|job| self.fail(&job, &Fault::closed()));
        while !self.jobs.is_empty() && self.node.is_up() {
            self.exchange();
        }
        self.fail_all(&Fault::closed());
    }

    fn work(&mut self) {
        let is_due = self.next_try.is_some_and(Moment::has_passed);
        let is_asked = !self.jobs.is_empty() || !self.probes.is_empty();
        if is_due {
            self.next_try = None;
        }
        if self.node.is_up() && self.next_try.is_none() {
            self.take_backlog();
        }
        if is_asked || is_due || !self.jobs.is_empty() {
            self.exchange();
        }
    }

    /// Old releases go first, so that they are not in the way of a new acquire.
    fn take_backlog(&mut self) {
        if self.node.backlog.prune() {
            for (request, until) in self.node.backlog.take() {
                self.jobs.push_front(Job { request, is_repeat: false, until: Some(until) });
            }
        }
    }

    /// Connects if need be, and sends one batch.
    fn exchange(&mut self) {
        let node = self.node;
        // Closing waits for a reconnection, but not for a node that was not answering anyway.
        let checked_out = match node.is_up() {
            true => self.pool.check_out(&never()),
            false => self.pool.check_out(node.stop.signal()),
        };
        let mut dialled = match checked_out {
            Ok(dialled) => dialled,
            Err(fault) => return self.go_down(&fault),
        };
        let began = dialled.began;
        let link = match &mut dialled.link {
            Ok(link) => link,
            Err(fault) => return self.go_down(fault),
        };
        if self.admitted != Some(began) {
            if let Err(fault) = self.admit(link) {
                link.broken = true;
                return self.go_down(&fault);
            }
            self.admitted = Some(began);
            self.round_trip = RoundTrip::default();
        }
        for probe in self.probes.drain(..) {
            probe.cast(node.index, Vote { answer: Answer::Kept, restarted: None });
        }
        // One caller can have a release and its next acquire waiting, and no more.
        self.since_crowd = if self.jobs.len() > 2 { 0 } else { self.since_crowd.saturating_add(1) };
        let batch = self.next_batch();
        if batch.is_empty() {
            return;
        }
        // `WAIT` holds up the connection, so nothing can be sent behind it.
        match self.round_trip.is_distant() && node.address.min_replicas.unwrap_or(0) == 0 {
            true => self.overlap(link, batch),
            false => self.send(link, batch),
        }
    }

    /// Lets a new link vote, unless its server already does under another name.
    fn admit(&mut self, link: &Link) -> Result<(), Fault> {
        let node = self.node;
        let admitted = lock(&node.roster).admit(node.index, &link.identity, Moment::now());
        let restarted = admitted.map_err(|twin| Fault::duplicate(&node.names[twin]))?;
        if restarted {
            log::warn!(
                "node {} has restarted or failed over, and may have forgotten locks",
                node.name()
            );
        }
        node.health.mark_up();
        node.wakes.rouse();
        self.next_try = None;
        self.take_backlog();
        Ok(())
    }

    fn next_batch(&mut self) -> Vec<Job> {
        let index = self.node.index;
        let mut batch = Vec::with_capacity(self.jobs.len().min(LARGEST_BATCH));
        let mut names = 0;
        while names < LARGEST_BATCH
            && let Some(job) = self.jobs.pop_front()
        {
            let claim = &job.request.claim;
            match job.request.op {
                Op::Extend { .. } | Op::Record { .. } if claim.undone.get().contains(index) => {
                    let message = "it did not answer this lock's acquire, so it has no vote on it";
                    self.fail(&job, &Fault::new(NodeErrorKind::Timeout, message));
                }
                // A lock that came and went while this node was busy is never sent, so a slow node keeps up.
                Op::Acquire { lease, .. } | Op::Extend { lease, .. }
                    if !claim.reach(index, lease) =>
                {
                    job.request.answer(index, Fault::timeout().into());
                }
                Op::StepBack if claim.refused.get().contains(index) => {}
                _ => {
                    names += claim.target.names.len();
                    batch.push(job);
                }
            }
        }
        batch
    }

    fn send(&mut self, link: &mut Link, mut batch: Vec<Job>) {
        let node = self.node;
        let call = Call::batch(node, &mut batch, |job| &job.request);
        let sent = Moment::now();
        let ran = link.run(&call).and_then(|replies| {
            self.round_trip.note_reply(sent);
            let mut answers = answers(&batch, replies);
            self.replicate(link, &batch, &mut answers).map(|()| answers)
        });
        match ran {
            Ok(answers) => self.deliver(batch, answers),
            Err(fault) if link.broken => self.abandon(link, batch, &fault),
            // One forbidden key makes the server refuse the whole call, so each request goes alone.
            Err(fault) if fault.kind == NodeErrorKind::Auth && batch.len() > 1 => {
                for job in batch {
                    match link.broken {
                        true => self.fail(&job, &fault),
                        false => self.send(link, vec![job]),
                    }
                }
            }
            Err(fault) => self.reject(&batch, &fault),
        }
    }

    fn reject(&mut self, batch: &[Job], fault: &Fault) {
        self.node.health.report(fault);
        batch.iter().for_each(|job| self.fail(job, fault));
    }

    /// Takes back each answer that would give or prolong a lock, unless enough replicas have it too.
    fn replicate(
        &self,
        link: &mut Link,
        batch: &[Job],
        answers: &mut [Answer],
    ) -> Result<(), Fault> {
        let Some(wanted @ 1..) = self.node.address.min_replicas else { return Ok(()) };
        let grants = batch.iter().zip(answers).filter(|(job, answer)| {
            !job.request.is_release()
                && matches!(answer, Answer::Granted(_) | Answer::Kept | Answer::Retaken)
        });
        let mut grants = grants.peekable();
        if grants.peek().is_some()
            && let Err(fault) = link.replicate(wanted, self.node.settings.node_timeout / 2)
        {
            if link.broken {
                return Err(fault);
            }
            grants.for_each(|(_, answer)| *answer = Answer::Failed(fault.clone()));
        }
        Ok(())
    }

    fn deliver(&mut self, batch: Vec<Job>, answers: Vec<Answer>) {
        let node = self.node;
        let restarted = lock(&node.roster).restarted(node.index);
        self.pause = PROBE_PAUSES.0;
        for (job, answer) in batch.into_iter().zip(answers) {
            let answer = match answer {
                Answer::Failed(fault) => {
                    node.health.report(&fault);
                    self.fail(&job, &fault);
                    continue;
                }
                // The first sending may have deleted the key, so its absence shows no loss.
                Answer::Gone if job.is_repeat && job.request.is_release() => Answer::Kept,
                refusal @ Answer::Refused(_) => {
                    job.request.claim.refused.insert(node.index);
                    refusal
                }
                answer => answer,
            };
            job.request.answer(node.index, Vote { answer, restarted });
        }
    }

    /// Deals with a batch that got no reply, and that may have run or may still run.
    fn abandon(&mut self, link: &mut Link, batch: Vec<Job>, fault: &Fault) {
        let node = self.node;
        let mut undos = Vec::new();
        for Job { request, .. } in &batch {
            match request.op {
                Op::Acquire { .. } => {
                    request.claim.undone.insert(node.index);
                    undos.push(Request::undo(Arc::clone(&request.claim)));
                }
                // Never undone: the guard still counts on this node's earlier grant.
                Op::Extend { .. } => request.claim.doubtful.insert(node.index),
                Op::Record { .. } | Op::Release { .. } | Op::StepBack => {}
            }
        }
        // Only the same connection orders an undo behind its acquire. The server may drop the
        // tail of a closed connection, so the undo goes in the backlog as well.
        if !undos.is_empty() {
            let call = Call::batch(node, &mut undos, |undo| undo);
            let _ = link.send(&call.by_digest());
            undos.iter().for_each(|undo| node.backlog.push(node.index, undo, None));
        }

        // A closed connection is no sign of a sick server, unless its successor closes too.
        let reconnects =
            fault.kind == NodeErrorKind::Disconnected && !batch.iter().any(|job| job.is_repeat);
        if !reconnects {
            self.go_down(fault);
        }
        for job in batch.into_iter().rev() {
            if reconnects && !matches!(job.request.op, Op::Acquire { .. }) {
                self.jobs.push_front(Job { is_repeat: true, ..job });
            } else {
                self.fail(&job, fault);
            }
        }
    }

    fn go_down(&mut self, fault: &Fault) {
        if !self.node.stop.is_cancelled() || self.node.is_up() {
            self.node.health.mark_down(fault);
        }
        self.fail_all(fault);
        self.node.backlog.prune();
        self.next_try = Some(Moment::now() + self.pause);
        self.pause = PROBE_PAUSES.1.min(self.pause * 2);
    }

    fn fail_all(&mut self, fault: &Fault) {
        // Requests posted before the node was marked down would each set off a probe.
        let asked = std::mem::take(&mut self.probes);
        self.collect();
        for job in std::mem::take(&mut self.jobs) {
            self.fail(&job, fault);
        }
        asked.iter().for_each(|probe| probe.cast(self.node.index, fault.clone().into()));
    }

    fn fail(&mut self, job: &Job, fault: &Fault) {
        if job.request.is_release() && !fault.is_lasting() {
            self.node.backlog.push(self.node.index, &job.request, job.until);
            self.next_try.get_or_insert_with(|| Moment::now() + PROBE_PAUSES.1);
        }
        job.request.answer(self.node.index, fault.clone().into());
    }
}

fn answers(batch: &[Job], replies: Vec<Value>) -> Vec<Answer> {
    batch.iter().zip(replies).map(|(job, reply)| wire::answer(job.request.op, reply)).collect()
}
