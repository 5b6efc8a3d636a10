//! A node's worker. It takes what callers have posted, sends it in order as one script call, and
//! counts the answers as that node's votes.
//!
//! | state | in | what comes next |
//! |---|---|---|
//! | Idle | `work` | Preparing, on a message or at `next_try`. Closing, once the client is closed. |
//! | Preparing | `preparing.rs` | Streaming, once it has a connection. Down, if it gets none. |
//! | Streaming | `stream` | Idle, once every batch has its reply. If one gets none, see `failures.rs`: Preparing if the connection was only closed, and otherwise Down. |
//! | Down | `work` | It is idle, and callers post requests to it only if too few nodes are up. Preparing at `next_try`, or on a message. |
//! | Closing | `closing.rs` | It delivers the releases that are left, and ends. |

mod closing;
mod distant;
mod failures;
mod preparing;
mod replicas;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::encode;
use super::io::LaneIo;
use super::outbox::{Outbox, Outgoing};
use super::round_trip::RoundTrip;
use super::trust::data::DataState;
use super::trust::lists::{self, Registration};
use super::trust::meeting::Meeting;
use crate::format::call::{Call, Preamble};
use crate::format::fault::Fault;
use crate::format::greeting::Reading;
use crate::format::reply::{Answer, Rejection, Reply};
use crate::format::unanswered;
use crate::moment::Moment;
use crate::protocol::host::Host;
use crate::protocol::quorum::{Node, Quorum};
use crate::protocol::vote::request::Message;
use crate::protocol::vote::round::Round;

/// This many requests may wait for one node in its queue, and as many again in its outbox.
pub(crate) const CAPACITY: usize = 4096;
/// The pause between tries to reach a node that is down doubles from the first to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// Requests that were sent as one script call, and have no reply yet.
struct Batch {
    items: Vec<Outgoing>,
    call: Call,
    sent: Moment,
    /// Whether the call carried the script's text, and not only its digest.
    has_source: bool,
}

/// The worker of one node.
struct Lane<'a, Io> {
    quorum: &'a Quorum,
    host: &'a dyn Host,
    node: &'a Node,
    index: usize,
    io: Io,
    outbox: Outbox<'a>,
    in_flight: VecDeque<Batch>,
    /// The rounds that wait for any reply from the node.
    probes: Vec<Arc<Round>>,
    /// The rounds that wait for the node to be declared new.
    inits: Vec<Arc<Round>>,
    /// Whether the next batch is to sweep old witnesses, because none has yet or many are left.
    must_sweep: bool,
    round_trip: RoundTrip,
    meeting: Meeting<'a>,
    registration: Registration,

    /// The requests that the server has turned away without running them. They are sent again once
    /// no batch is in flight.
    turned_away: Vec<(Outgoing, Fault)>,
    /// Whether the server has lost the script, so that the next call must carry its text.
    lacks_script: bool,
    /// The server's error for which the last connection was closed, until there is a new one.
    hang_up_error: Option<Fault>,
    /// When to try the node or its backlog again, even if nobody asks.
    next_try: Moment,
    /// How long the lane will wait before its next try, if the node fails again.
    pause: Duration,
}

/// Works a node's lane until the client closes, and then delivers the releases that are left.
pub(crate) async fn serve(quorum: &Quorum, index: usize, io: impl LaneIo) {
    let mut lane = Lane {
        quorum,
        host: &*quorum.host,
        node: &quorum.nodes[index],
        index,
        io,
        outbox: Outbox::new(quorum, index),
        in_flight: VecDeque::new(),
        probes: Vec::new(),
        inits: Vec::new(),
        must_sweep: true,
        round_trip: RoundTrip::default(),
        meeting: Meeting::new(quorum, index),
        registration: Registration::new(),
        turned_away: Vec::new(),
        lacks_script: false,
        hang_up_error: None,
        next_try: Moment::NEVER,
        pause: FIRST_PAUSE,
    };
    lane.work().await;
    lane.close().await;
}

impl<Io: LaneIo> Lane<'_, Io> {
    async fn work(&mut self) {
        let mut queued = 0;
        while !self.quorum.is_closed() {
            let is_idle = self.outbox.queue.is_empty() && !self.has_other_work();
            if is_idle && let Some(message) = self.io.wait(self.next_try, queued).await {
                self.accept(message);
            }
            self.collect();
            let is_due = self.next_try != Moment::NEVER && self.host.now() >= self.next_try;
            if is_due {
                self.next_try = Moment::NEVER;
            }
            if self.node.health.is_up() && self.next_try == Moment::NEVER {
                self.outbox.take_backlog();
            }
            queued = self.outbox.queue.len();
            if is_due || queued > 0 || self.has_other_work() {
                // Closing waits for a reconnection, but not for a node that was down anyway.
                let grace = if self.node.health.is_up() { Duration::MAX } else { Duration::ZERO };
                self.exchange(grace).await;
            }
            if std::mem::take(&mut self.outbox.has_deferred) && self.next_try == Moment::NEVER {
                self.next_try = self.host.now() + LONGEST_PAUSE;
            }
        }
    }

    /// Whether the lane must talk to its node even with no request to send.
    fn has_other_work(&self) -> bool {
        !self.probes.is_empty()
            || !self.inits.is_empty()
            || (self.meeting.is_needed() && self.node.health.is_up())
    }

    /// Takes in the messages that are waiting, while the outbox has room.
    fn collect(&mut self) {
        while self.outbox.queue.len() < CAPACITY
            && let Some(message) = self.io.take()
        {
            self.accept(message);
        }
    }

    fn accept(&mut self, message: Message) {
        match message {
            Message::Request(request) => self.outbox.queue.push_back(Outgoing::new(request)),
            Message::Probe(round) => self.probes.push(round),
            Message::Init(round) => {
                self.meeting.is_to_be_declared_new = true;
                self.inits.push(round);
            }
            Message::Wake => {}
        }
    }

    /// Connects if need be, sends a batch and takes in its reply. If the client closes meanwhile,
    /// connecting may go on for `grace`.
    async fn exchange(&mut self, grace: Duration) {
        let began = self.host.now();
        if let Err(fault) = self.prepare(grace).await {
            return self.after_failed_connect(fault, grace);
        }
        // If preparing has heard from the node, the probes need no batch.
        if self.meeting.greeting.as_ref().is_some_and(|greeting| greeting.asked >= began) {
            self.answer_probes(|| Answer::Kept);
        }
        match self.stream().await {
            Ok(()) => self.requeue_turned_away(),
            Err(fault) => self.abandon_connection(&fault),
        }
    }

    /// Sends batches and takes in their replies, until none is in flight. It fails only if the
    /// connection is of no more use.
    async fn stream(&mut self) -> Result<(), Fault> {
        let began = self.host.now();
        let items = self.outbox.next_batch();
        if !items.is_empty() || !self.probes.is_empty() {
            self.send(items, began)?;
        }
        while !self.in_flight.is_empty() {
            match self.overlapping_batch(began).await {
                Some(items) => self.send(items, self.host.now())?,
                None => self.receive().await?,
            }
        }
        Ok(())
    }

    fn send(&mut self, items: Vec<Outgoing>, sent: Moment) -> Result<(), Fault> {
        let call = self.call(&items, sent);
        let has_source = std::mem::take(&mut self.lacks_script);
        let packed = if has_source { call.with_source() } else { call.by_digest() };
        // It is in flight before it is written, because a write that fails may still have arrived.
        self.in_flight.push_back(Batch { items, call, sent, has_source });
        self.io.send(&packed)?;
        for item in self.in_flight.back().into_iter().flat_map(|batch| &batch.items) {
            item.request.note_written(self.index);
        }
        Ok(())
    }

    /// Makes the script call for these requests.
    fn call(&self, items: &[Outgoing], now: Moment) -> Call {
        // A release counts whatever the node has forgotten, so releases alone need no stamp.
        let tells_stamp = items.is_empty() || !items.iter().all(|item| item.request.is_release());
        let sweeps = self.must_sweep && items.iter().any(|item| item.request.is_acquire());
        // A lost script is a sign of a restart, and loading it hides that sign from other clients.
        // So the call that loads it checks whether this is still the same server. Where scripts can
        // survive a restart, every call that reads the stamp checks that.
        let may_be_another = self.lacks_script || (tells_stamp && self.meeting.may_keep_scripts());
        let preamble = Preamble {
            wall: self.host.wall(),
            list: self.registration.id,
            tells_stamp,
            tells_time: sweeps || self.node.clock.is_due(now),
            checks_server: may_be_another && self.meeting.info().is_some(),
        };
        let is_subscribed = self.quorum.subscriptions.subscribed.get().contains(self.index);
        let encoded = items
            .iter()
            .map(|item| encode::item(&item.request, self.quorum, self.index, is_subscribed, now));
        Call::new(&self.node.keys, preamble, &encoded.collect::<Vec<_>>())
    }

    /// Takes in the reply to the oldest batch. If that fails, the batch counts as unanswered.
    async fn receive(&mut self) -> Result<(), Fault> {
        let reply = unanswered::final_reply(self.io.receive().await?)?;
        let reply = self.in_flight[0].call.read(reply);
        self.check_connection(&reply)?;
        let outcome = match reply {
            Ok(reply) => Ok(self.votes(reply).await?),
            Err(rejection @ (Rejection::Moved(_) | Rejection::Garbled)) => {
                return Err(rejection.into());
            }
            Err(rejection) => Err(rejection),
        };
        let Some(batch) = self.in_flight.pop_front() else { return Ok(()) };
        self.outbox.note_answered(&batch.items);
        match outcome {
            Ok((answers, data)) => {
                self.fail_overtaken(&batch.items);
                self.outbox.deliver(batch.items, answers, data.as_ref());
                self.answer_probes(|| Answer::Kept);
                self.pause = FIRST_PAUSE;
            }
            Err(rejection) => self.after_rejection(batch, rejection),
        }
        Ok(())
    }

    /// Returns the oldest batch's answers, and what the node may have forgotten when it gave them.
    async fn votes(&mut self, reply: Reply) -> Result<(Vec<Answer>, Option<DataState>), Fault> {
        let Reply { mut answers, stamp, time, has_more_to_sweep } = reply;
        let batch = &self.in_flight[0];
        let (asked, heard) = (batch.sent, self.host.now());
        self.round_trip.note_reply(heard.since(asked));
        self.node.is_near.store(self.round_trip.is_near(), Relaxed);
        if let Some(time) = time.transpose()? {
            self.node.clock.set(Reading { asked, time, heard });
            self.must_sweep = has_more_to_sweep;
        }
        let (data, is_unlisted) = self.meeting.see_stamp(stamp, asked);
        if is_unlisted {
            for (item, answer) in batch.items.iter().zip(&mut answers) {
                if item.request.is_acquire() {
                    *answer = Answer::Failed(lists::unlisted());
                }
            }
        }
        if self.node.min_replicas > 0 {
            self.wait_for_replicas(&mut answers).await?;
        }
        Ok((answers, data))
    }

    fn answer_probes(&mut self, answer: impl Fn() -> Answer) {
        for probe in self.probes.drain(..) {
            probe.cast(self.index, answer(), None);
        }
    }
}
