//! A node's worker: it takes what callers have queued, and sends it in order, in batches.

mod preparing;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::ends::Ends;
use super::listing::{self, Listing};
use super::meeting::Meetings;
use super::memory::Memory;
use super::outbox::{Job, Outbox};
use super::overlap::RoundTrip;
use super::spelling;
use crate::format::call::{About, Call};
use crate::format::fault::{Fault, NodeErrorKind};
use crate::format::greeting::Reading;
use crate::format::reply::{Answer, Rejection, Reply};
use crate::format::{replicas, unanswered};
use crate::moment::Moment;
use crate::protocol::host::Host;
use crate::protocol::quorum::{Node, Quorum};
use crate::protocol::time::{Awaited, until};
use crate::protocol::vote::request::Message;
use crate::protocol::vote::round::Round;
use crate::sync::lock;

/// How many requests may wait for one node, in its queue and again in its outbox.
pub(crate) const CAPACITY: usize = 4096;
/// The pause between probes of a node that is down doubles from the first of these to the second.
const PROBE_PAUSES: (Duration, Duration) = (Duration::from_millis(25), Duration::from_millis(500));
/// After this long with batches on their way, the lane lets the connection be checked.
const LONGEST_STREAM: Duration = Duration::from_millis(250);

/// A batch that is on its way.
struct Flight {
    jobs: Vec<Job>,
    call: Call,
    sent: Moment,
    has_source: bool,
}

struct Lane<'a, E> {
    quorum: &'a Quorum,
    host: &'a dyn Host,
    node: &'a Node,
    index: usize,
    ends: E,
    outbox: Outbox<'a>,
    probes: Vec<Arc<Round>>,
    flights: VecDeque<Flight>,
    /// Jobs that the server turned away unrun. They go again once nothing is on its way.
    turned_away: Vec<(Job, Fault)>,
    lacks_script: bool,
    /// The refusal that ended the last connection, until there is a new one.
    dismissal: Option<Fault>,
    /// When to probe the node or retry the backlog unasked.
    next_try: Moment,
    pause: Duration,
    round_trip: RoundTrip,
    meetings: Meetings<'a>,
    listing: Listing,
    /// The rounds that wait for the node to be declared new.
    inits: Vec<Arc<Round>>,
    /// Whether the next batch is to sweep, because none has yet or the last found much.
    must_sweep: bool,
}

/// Works a node's lane until the client closes, and then delivers the releases that are left.
pub(crate) async fn serve(quorum: &Quorum, index: usize, ends: impl Ends) {
    let mut lane = Lane {
        quorum,
        host: &*quorum.host,
        node: &quorum.nodes[index],
        index,
        ends,
        outbox: Outbox::new(quorum, index),
        probes: Vec::new(),
        flights: VecDeque::new(),
        turned_away: Vec::new(),
        lacks_script: false,
        dismissal: None,
        next_try: Moment::NEVER,
        pause: PROBE_PAUSES.0,
        round_trip: RoundTrip::default(),
        meetings: Meetings::new(quorum, index),
        listing: Listing::new(),
        inits: Vec::new(),
        must_sweep: true,
    };
    lane.work().await;
    lane.drain().await;
}

impl<E: Ends> Lane<'_, E> {
    async fn work(&mut self) {
        let mut waiting = 0;
        while !self.quorum.is_closed() {
            let is_idle = self.outbox.jobs.is_empty() && !self.is_wanted();
            let first = if is_idle { self.ends.wait(self.next_try, waiting).await } else { None };
            self.collect(first);
            let is_due = self.next_try != Moment::NEVER && self.host.now() >= self.next_try;
            if is_due {
                self.next_try = Moment::NEVER;
            }
            if self.node.health.is_up() && self.next_try == Moment::NEVER {
                self.outbox.take_backlog();
            }
            waiting = self.outbox.jobs.len();
            if is_due || waiting > 0 || self.is_wanted() {
                // Closing waits for a reconnection, but not for a node that was not answering anyway.
                self.exchange(if self.node.health.is_up() {
                    Duration::MAX
                } else {
                    Duration::ZERO
                })
                .await;
            }
            if std::mem::take(&mut self.outbox.has_deferred) && self.next_try == Moment::NEVER {
                self.next_try = self.host.now() + PROBE_PAUSES.1;
            }
        }
    }

    /// Whether there is work besides requests.
    fn is_wanted(&self) -> bool {
        !self.probes.is_empty()
            || !self.inits.is_empty()
            || (self.meetings.is_due() && self.node.health.is_up())
    }

    /// A node that is still connecting may have our key too, and gets the node timeout to finish.
    async fn drain(&mut self) {
        self.outbox.take_backlog();
        while self.collect_what_is_owed() && self.node.health.fault().is_none() {
            self.exchange(self.quorum.settings.node_timeout).await;
        }
        self.fail_all(&Fault::closed());
        self.outbox.report_undelivered();
    }

    /// Empties the queue, fails all that a closed client does not owe, and tells whether any is left.
    fn collect_what_is_owed(&mut self) -> bool {
        while let Some(message) = self.ends.take() {
            self.collect(Some(message));
        }
        self.outbox.fail_where(|request| !request.is_owed(), &Fault::closed());
        !self.outbox.jobs.is_empty()
    }

    fn collect(&mut self, mut first: Option<Message>) {
        while let Some(message) = first
            .take()
            .or_else(|| (self.outbox.jobs.len() < CAPACITY).then(|| self.ends.take())?)
        {
            match message {
                Message::Request(request) => self.outbox.jobs.push_back(Job::new(request)),
                Message::Probe(round) => self.probes.push(round),
                Message::Init(round) => {
                    self.meetings.is_to_be_declared_new = true;
                    self.inits.push(round);
                }
                Message::Wake => {}
            }
        }
    }

    /// Connects if need be, and sends a batch, and to a distant node those that come up meanwhile.
    async fn exchange(&mut self, grace: Duration) {
        let began = self.host.now();
        let prepared = self.prepare(grace).await;
        if let Err(fault) = prepared {
            self.ends.hang_up();
            if !(grace.is_zero() && self.quorum.is_closed()) {
                // A node that was demoted, with no successor yet, is down for what it last said.
                let dismissal = self.dismissal.clone();
                let is_replica = fault.kind == NodeErrorKind::Replica;
                self.go_down(&dismissal.filter(|_| is_replica).unwrap_or(fault));
            }
            return;
        }
        if self.meetings.greeting.as_ref().is_some_and(|greeting| greeting.asked >= began) {
            self.answer_probes(|| Answer::Kept);
        }
        match self.stream().await {
            Ok(()) => self
                .turned_away
                .drain(..)
                .rev()
                .for_each(|(job, _)| self.outbox.jobs.push_front(job)),
            Err(fault) => self.abandon(&fault),
        }
    }

    /// Returns when nothing is on its way. It fails only if the connection is of no more use.
    async fn stream(&mut self) -> Result<(), Fault> {
        let began = self.host.now();
        let batch = self.outbox.next_batch();
        if !batch.is_empty() || !self.probes.is_empty() {
            self.send(batch, began)?;
        }
        while let (Some(oldest), Some(newest)) = (self.flights.front(), self.flights.back()) {
            let window = self.round_trip.window(oldest.sent, newest.sent).filter(|window| {
                // `WAIT` holds up the connection, so nothing can be sent behind it.
                self.node.min_replicas == 0
                    && self.turned_away.is_empty()
                    && !self.is_wanted()
                    && !self.listing.is_due(self.quorum, self.index, window.start)
                    && window.start < began + LONGEST_STREAM
                    && !self.quorum.is_closed()
            });
            let mut batch = Vec::new();
            if let Some(window) = window {
                until(self.host, window.start, Awaited::Change, |_| false).await;
                self.collect(None);
                if self.outbox.jobs.is_empty() {
                    let first = self.ends.wait(window.end, usize::MAX).await;
                    self.collect(first);
                }
                batch = self.outbox.next_batch();
            }
            if batch.is_empty() {
                self.receive().await?
            } else {
                self.send(batch, self.host.now())?
            }
        }
        Ok(())
    }

    fn answer_probes(&mut self, answer: impl Fn() -> Answer) {
        self.probes.drain(..).for_each(|probe| probe.cast(self.index, answer(), None));
    }

    fn call(&self, jobs: &[Job], now: Moment) -> Call {
        let tells_stamp = jobs.is_empty() || !jobs.iter().all(|job| job.request.is_release());
        let sweeps = self.must_sweep && jobs.iter().any(|job| job.request.is_acquire());
        // Loading the script hides from all other clients that the server had lost it.
        let may_be_another = self.lacks_script || (tells_stamp && self.meetings.may_keep_scripts());
        let about = About {
            wall: self.host.wall(),
            list: self.listing.id,
            tells_stamp,
            tells_time: sweeps || self.node.clock.is_due(now),
            checks_server: may_be_another && self.meetings.info().is_some(),
        };
        let is_subscribed = self.quorum.wakes.subscribed.get().contains(self.index);
        let items = jobs
            .iter()
            .map(|job| spelling::item(&job.request, self.quorum, self.index, is_subscribed, now));
        Call::new(&self.node.keys, about, &items.collect::<Vec<_>>())
    }

    fn send(&mut self, jobs: Vec<Job>, sent: Moment) -> Result<(), Fault> {
        let call = self.call(&jobs, sent);
        let has_source = std::mem::take(&mut self.lacks_script);
        let packed = if has_source { call.with_source() } else { call.by_digest() };
        self.flights.push_back(Flight { jobs, call, sent, has_source });
        self.ends.send(&packed)?;
        let jobs = self.flights.back().into_iter().flat_map(|flight| &flight.jobs);
        jobs.for_each(|job| job.request.note_written(self.index));
        Ok(())
    }

    /// Takes in the reply to the oldest batch. If that fails, the batch counts as unanswered.
    async fn receive(&mut self) -> Result<(), Fault> {
        let reply = unanswered::if_final(self.ends.receive().await?)?;
        let reply = self.flights[0].call.read(reply);
        // After a failover the address leads to another server, and this one stays up as its replica.
        if let Some(fault) = dismissal(&reply) {
            return Err(self.dismissal.insert(fault.clone()).disconnected());
        }
        let outcome = match reply {
            Ok(reply) => Ok(self.votes(reply).await?),
            Err(rejection @ (Rejection::Moved(_) | Rejection::Garbled)) => {
                return Err(rejection.into());
            }
            Err(rejection) => Err(rejection),
        };
        let Some(Flight { jobs, has_source, .. }) = self.flights.pop_front() else { return Ok(()) };
        self.outbox.settle(&jobs);
        match outcome {
            Ok((answers, memory)) => {
                // A claim's requests never run out of order, so one that was overtaken is not sent again.
                let is_overtaken = |(early, _): &mut (Job, Fault)| {
                    jobs.iter().any(|late| Arc::ptr_eq(&late.request.claim, &early.request.claim))
                };
                for (job, fault) in self.turned_away.extract_if(.., is_overtaken) {
                    self.outbox.fail(&job, &fault);
                }
                self.outbox.deliver(jobs, answers, memory.as_ref());
                self.answer_probes(|| Answer::Kept);
                self.pause = PROBE_PAUSES.0;
            }
            Err(Rejection::NoScript) if !has_source => {
                self.lacks_script = true;
                self.meetings.note_lost_script();
                let fault = Fault::new(NodeErrorKind::Server, "it had lost the script");
                self.turned_away.extend(jobs.into_iter().map(|job| (job, fault.clone())));
            }
            // One forbidden key makes the server refuse the whole call, so each request goes alone.
            Err(Rejection::Refused(fault))
                if fault.kind == NodeErrorKind::Auth && jobs.len() > 1 =>
            {
                self.turned_away.extend(jobs.into_iter().map(|job| (job.alone(), fault.clone())));
            }
            Err(rejection) => {
                let fault = Fault::from(rejection);
                self.outbox.reject(&jobs, &fault);
                self.answer_probes(|| Answer::Failed(fault.clone()));
            }
        }
        Ok(())
    }

    /// The oldest batch's answers, and what is known of the data that gave them.
    async fn votes(&mut self, reply: Reply) -> Result<(Vec<Answer>, Option<Memory>), Fault> {
        let Reply { mut answers, stamp, time, has_more_to_sweep } = reply;
        let flight = &self.flights[0];
        let (asked, heard) = (flight.sent, self.host.now());
        self.round_trip.note_reply(heard.since(asked));
        if let Some(time) = time.transpose()? {
            self.node.clock.set(Reading { asked, time, heard });
            self.must_sweep = has_more_to_sweep;
        }
        let (memory, is_unlisted) = self.meetings.see(stamp, asked);
        for (job, answer) in flight.jobs.iter().zip(&mut answers).filter(|_| is_unlisted) {
            if job.request.is_acquire() {
                *answer = Answer::Failed(listing::unlisted());
            }
        }

        // An answer that would give or prolong a lock counts only if enough replicas have it too.
        let wanted = self.node.min_replicas;
        let grants = flight.jobs.iter().zip(&mut answers).filter(|(job, answer)| {
            !job.request.is_release()
                && matches!(answer, Answer::Granted(_) | Answer::Kept | Answer::Retaken)
        });
        let mut grants = grants.peekable();
        if wanted > 0 && grants.peek().is_some() {
            self.ends.send(&replicas::ask(wanted, self.quorum.settings.node_timeout))?;
            if let Err(fault) = replicas::confirmed(wanted, self.ends.receive().await?) {
                grants.for_each(|(_, answer)| *answer = Answer::Failed(fault.clone()));
            }
        }
        Ok((answers, memory))
    }

    /// Gives up the connection, and deals with the batches that got no reply on it.
    fn abandon(&mut self, fault: &Fault) {
        let turned_away = self.turned_away.drain(..).map(|(job, _)| job);
        let jobs: Vec<_> =
            turned_away.chain(self.flights.drain(..).flat_map(|flight| flight.jobs)).collect();
        let undos = self.outbox.doubt(&jobs);
        if !undos.is_empty() {
            let _ = self.ends.send(&self.call(&undos, self.host.now()).by_digest());
        }
        self.ends.hang_up();
        if Outbox::may_repeat(&jobs, fault) {
            return self.outbox.repeat(jobs, fault);
        }
        jobs.into_iter().rev().for_each(|job| self.outbox.jobs.push_front(job));
        self.go_down(fault);
    }

    fn go_down(&mut self, fault: &Fault) {
        self.node.health.mark_down(self.host, fault);
        self.fail_all(fault);
        lock(&self.quorum.trust).wake_watchers();
        let now = self.host.now();
        self.node.backlog.prune(now);
        self.next_try = now + self.pause;
        self.pause = PROBE_PAUSES.1.min(self.pause * 2);
    }

    fn fail_all(&mut self, fault: &Fault) {
        // Requests posted before the node was marked down would each set off a probe.
        let mut asked = std::mem::take(&mut self.probes);
        asked.append(&mut self.inits);
        self.meetings.is_to_be_declared_new = false;
        self.collect(None);
        self.outbox.fail_where(|_| true, fault);
        asked.iter().for_each(|probe| probe.cast(self.index, Answer::Failed(fault.clone()), None));
    }
}

/// The refusal in `reply`, if any, that only a new connection can get past.
fn dismissal(reply: &Result<Reply, Rejection>) -> Option<&Fault> {
    match reply {
        Ok(reply) => reply.answers.iter().find_map(|answer| match answer {
            Answer::Failed(fault) if fault.ends_connection() => Some(fault),
            _ => None,
        }),
        Err(Rejection::Refused(fault)) if fault.ends_connection() => Some(fault),
        Err(_) => None,
    }
}
