//! The one place that decides whether a lock call tries again, and when.
//!
//! An *attempt* is the rounds that it takes to win, or to learn that the lock is busy or the nodes
//! are unavailable. The user's policy counts attempts. A waiter also makes rounds between them, when
//! it is woken and to refresh its place.

use std::time::Duration;

use super::acquire::Hints;
use super::failed_round::{FailedRound, QuickRetry};
use super::permits::slots::SlotSearch;
use super::waiting::pace::Pace;
use super::waiting::refusals::Refusals;
use super::waiting::split::Split;
use crate::moment::Moment;
use crate::protocol::error::Error;
use crate::protocol::quarantine;
use crate::protocol::vote::set::NodeSet;

/// A first attempt gets this long however near the deadline is, so that a call with a short wait is
/// no weaker than one with none. The default timeouts end an attempt well before this.
const FIRST_ATTEMPT: Duration = Duration::from_secs(10);
/// One attempt makes at most this many further rounds because a node failed.
const MOST_AFTER_NODE_FAILURE: u32 = 3;
/// One attempt makes at most this many further rounds because nodes are changing their list. This
/// limit is higher, because each node changes in its own time.
const MOST_AFTER_LIST_CHANGE: u32 = 8;
/// Each split vote that gave up on a silent node makes the next one wait this many times as long.
const GRACE_GROWTH: u32 = 4;
const MOST_GRACE_FACTOR: u32 = 1 << 20;

/// The user's retry policy. Given how many attempts have failed and how long the call has taken, it
/// returns the pause before the next attempt, or `None` to give up.
pub(crate) type Policy<'a> = &'a dyn Fn(u32, Duration) -> Option<Duration>;

/// What a call does next. It begins with `Round`.
///
/// | after | if | comes |
/// |---|---|---|
/// | `Round` | it won | nothing, because the call returns |
/// | `Round` | its error will last, or the call's time or attempts are used up | `GiveUp` |
/// | `Round` | it has a [`QuickRetry`], or a silent node might have made it a win | `Round` |
/// | `Round` | it was refused, and the call is not yet in the queue | `JoinQueue` |
/// | `Round` | it was refused, and the call is in the queue | `Sleep` |
/// | `Round` | too few nodes could vote | `LeaveQueue` |
/// | `JoinQueue` | there is time left | `Round` |
/// | `LeaveQueue` or `Sleep` | a wake-up came, or a round or an attempt is due | `Round` |
/// | `LeaveQueue` or `Sleep` | nothing is due yet | `Sleep` |
/// | any but `Round` | the time is up | `GiveUp` |
///
/// While a [`Split`] is suspected, the time is never up, so that a free lock is not called busy.
pub(super) enum Next {
    Round,
    /// Join the queue, with a ticket after `last_ticket`. `waits_until` is `None` if the call has
    /// no time to wait, and joins only to settle a split vote.
    JoinQueue {
        last_ticket: u64,
        waits_until: Option<Moment>,
    },
    LeaveQueue,
    /// Sleep until then, or until one of the nodes in `heeds` sends a wake-up.
    Sleep {
        until: Moment,
        heeds: NodeSet,
    },
    GiveUp(Error),
}

/// The count of a call's attempts, which the user's policy paces.
struct Attempts<'a> {
    policy: Policy<'a>,
    start: Moment,
    failures: u32,
    /// When the next attempt is due. It is `None` once the policy has given up.
    due: Option<Moment>,
}

impl Attempts<'_> {
    fn is_due(&self, at: Moment) -> bool {
        self.due.is_some_and(|due| due <= at)
    }

    fn count_failure(&mut self, now: Moment) {
        self.failures = self.failures.saturating_add(1);
        self.due = (self.policy)(self.failures, now.since(self.start)).map(|pause| now + pause);
    }
}

/// What a call remembers between its rounds, from which it decides what comes [`Next`].
pub(super) struct Retry<'a> {
    attempts: Attempts<'a>,
    /// The deadline that the user gave.
    deadline: Moment,
    /// When the call gives up. An outage brings it before the deadline, and a split vote puts it off.
    gives_up_at: Moment,
    round_began: Moment,
    round_deadline: Moment,
    /// Why the last round failed.
    error: Option<Error>,
    /// How many quick retries this attempt has made, not counting those on other slots.
    quick_retries: u32,
    slot_search: SlotSearch,

    outage_timeout: Duration,
    outage_began: Option<Moment>,

    is_queued: bool,
    pace: Pace,
    split: Split,
    grace_factor: u32,
}

impl<'a> Retry<'a> {
    pub(super) fn new(
        policy: Policy<'a>,
        start: Moment,
        timeout: Duration,
        outage_timeout: Duration,
    ) -> Retry<'a> {
        let deadline = start + timeout;
        let round_deadline =
            if timeout.is_zero() { Moment::NEVER } else { deadline.max(start + FIRST_ATTEMPT) };
        Retry {
            attempts: Attempts { policy, start, failures: 0, due: Some(start) },
            deadline,
            gives_up_at: deadline,
            round_began: start,
            round_deadline,
            error: None,
            quick_retries: 0,
            slot_search: SlotSearch::default(),
            outage_timeout,
            outage_began: None,
            is_queued: false,
            pace: Pace::new(start),
            split: Split::Untested,
            grace_factor: 1,
        }
    }

    /// When the next round must end.
    pub(super) fn round_deadline(&self) -> Moment {
        self.round_deadline
    }

    pub(super) fn hints(&self) -> Hints<'_> {
        Hints {
            may_be_split: !self.split.is_ruled_out(),
            grace_factor: self.grace_factor,
            free_slots: self.slot_search.choice(self.is_queued),
        }
    }

    /// Why the last round failed.
    pub(super) fn error(&self) -> Option<&Error> {
        self.error.as_ref()
    }

    /// Decides what follows a round that failed. `subscribed` has the nodes whose wake-ups reached
    /// us before that round began.
    pub(super) fn after_failure(
        &mut self,
        failure: FailedRound,
        subscribed: NodeSet,
        now: Moment,
    ) -> Next {
        let is_late = now >= self.round_deadline;
        // A round that the deadline cut short says less than the one before, so that error stands.
        if is_late && failure.error.is_unavailable() && self.error.is_some() {
            return self.give_up();
        }
        let may_pass = failure.error.may_pass();
        self.error = Some(failure.error);
        if !may_pass {
            return self.give_up();
        }
        let retries = self.quick_retries;
        match failure.quick_retry {
            QuickRetry::AfterNodeFailure if retries < MOST_AFTER_NODE_FAILURE && !is_late => {
                self.quick_retries += 1;
            }
            QuickRetry::AfterListChange if retries < MOST_AFTER_LIST_CHANGE && !is_late => {
                self.quick_retries += 1;
            }
            QuickRetry::OnOtherSlots(free) if self.slot_search.may_go_on() && !is_late => {
                self.slot_search.note(free);
                // In a crowd, those who are not in the queue would go on taking each other's slots.
                if let Some(refusals) = &failure.refusals
                    && self.slot_search.has_rivals()
                    && !self.is_queued
                    && now < self.deadline
                {
                    return self.join_queue(refusals, now);
                }
            }
            _ => {
                self.quick_retries = 0;
                self.slot_search = SlotSearch::default();
                return match failure.refusals {
                    Some(refusals) => self.after_refusal(&refusals, subscribed, now),
                    None => self.after_outage(now),
                };
            }
        }
        self.begin_round(now)
    }

    /// Decides what follows an attempt that was refused.
    fn after_refusal(&mut self, refusals: &Refusals, subscribed: NodeSet, now: Moment) -> Next {
        self.outage_began = None;
        self.split.note(refusals, now.since(self.round_began), now);
        if let Some(end) = self.split.suspected_until() {
            self.gives_up_at = Moment::NEVER;
            self.round_deadline = self.round_deadline.max(end);
        } else if !self.end_attempt(self.deadline, now) {
            return self.give_up();
        }
        if !refusals.is_decided {
            self.grace_factor = MOST_GRACE_FACTOR.min(self.grace_factor * GRACE_GROWTH);
        }
        if !self.is_queued {
            return self.join_queue(refusals, now);
        }
        // No node sends a wake-up when a split has settled, so until then the call polls.
        let subscribed = if self.split.is_ruled_out() { subscribed } else { NodeSet::default() };
        self.pace.plan(refusals, subscribed, now);
        self.after_pause(!refusals.is_decided, now)
    }

    /// Decides what follows an attempt in which too few nodes could vote.
    fn after_outage(&mut self, now: Moment) -> Next {
        let mut gives_up_at = self.deadline;
        let mut next_round = Moment::NEVER;
        if let Some(left) = self.error.as_ref().and_then(Error::resumes_in) {
            // A quarantine is known to end, so the outage timeout does not bound the wait for it.
            self.outage_began = None;
            next_round = now + quarantine::next_check(left);
        } else {
            let began = *self.outage_began.get_or_insert(self.round_began);
            gives_up_at = gives_up_at.min(began + self.outage_timeout);
        }
        if !self.end_attempt(gives_up_at, now) {
            return self.give_up();
        }
        self.split.note_outage();
        self.pace.plan_at(next_round);
        // A waiter that cannot reach a majority would only be in the way of those who can.
        self.is_queued = false;
        Next::LeaveQueue
    }

    /// Ends an attempt that has failed, and returns whether the call may go on.
    fn end_attempt(&mut self, gives_up_at: Moment, now: Moment) -> bool {
        self.gives_up_at = gives_up_at;
        self.round_deadline = self.deadline;
        // A round that began before an attempt was due came from a wake-up or a refresh, so the
        // policy does not count it. Nor is the policy asked in a call that does not wait.
        if self.deadline > self.attempts.start && self.attempts.is_due(self.round_began) {
            self.attempts.count_failure(now);
        }
        self.attempts.due.is_some() && now < gives_up_at
    }

    /// Decides what follows anything but a round. `is_prompted` says that there is a reason to ask
    /// the nodes now, such as a wake-up.
    pub(super) fn after_pause(&mut self, is_prompted: bool, now: Moment) -> Next {
        if now >= self.gives_up_at {
            return self.give_up();
        }
        let (next_round, heeds) = (self.pace.next_round.min(self.gives_up_at), self.pace.heeds);
        if is_prompted || now >= next_round {
            return self.begin_round(now);
        }
        if self.split.suspected_until().is_some() {
            return Next::Sleep { until: next_round, heeds };
        }
        // No wake-up has come, so this attempt would fail. It is counted without asking the nodes.
        if self.pace.will_be_woken && self.attempts.is_due(now) {
            self.attempts.count_failure(now);
            if let Some(due) = &mut self.attempts.due {
                *due = (*due).max(now + Duration::from_millis(1));
            }
        }
        match self.attempts.due {
            Some(due) if due > now => Next::Sleep { until: due.min(next_round), heeds },
            _ => self.begin_round(now),
        }
    }

    fn begin_round(&mut self, now: Moment) -> Next {
        self.round_began = now;
        Next::Round
    }

    fn join_queue(&mut self, refusals: &Refusals, now: Moment) -> Next {
        self.is_queued = true;
        let waits_until = (now < self.deadline).then_some(self.deadline);
        Next::JoinQueue { last_ticket: refusals.last_ticket, waits_until }
    }

    fn give_up(&mut self) -> Next {
        self.error.take().map_or(Next::Round, Next::GiveUp)
    }
}
