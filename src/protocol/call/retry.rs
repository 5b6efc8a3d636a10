//! The one place that decides whether a lock call tries again, and when.
//!
//! An *attempt* is the rounds that it takes to win, or to learn that the lock is busy or the nodes
//! unavailable. The user's policy counts attempts. The line prompts further rounds between them.

use std::time::Duration;

use super::acquire::Limits;
use super::miss::{Busy, Miss, Redo};
use super::pace::{Pace, Plan};
use super::slots::Search;
use super::split::Split;
use crate::moment::Moment;
use crate::protocol::error::Error;
use crate::protocol::quarantine;
use crate::protocol::vote::set::NodeSet;

/// What a first attempt gets however near the deadline is, so that a wait is no weaker than none.
/// The default timeouts end an attempt well before this.
const FIRST_ATTEMPT: Duration = Duration::from_secs(10);
/// How often one attempt makes another round after a closed connection.
const MOST_REDOS: u32 = 3;
/// How often it does so for nodes that are changing their list, which each may do in its own time.
const MOST_RELISTINGS: u32 = 8;
/// Each split vote that gave up on a silent node makes the next wait this many times as long.
const PATIENCE_GROWTH: u32 = 4;
const MOST_PATIENCE: u32 = 1 << 20;

/// The pause after so many failed attempts in so much time, or `None` to give up.
pub(crate) type Policy<'a> = &'a dyn Fn(u32, Duration) -> Option<Duration>;

/// What a call does next.
pub(super) enum Step {
    Ask,
    /// Takes the next ticket. A call that will wait subscribes first, for as long as is given.
    Join {
        last_ticket: u64,
        listens_until: Option<Moment>,
    },
    Leave,
    /// Sleeps until then, or until a wake-up from one of these nodes.
    Rest(Moment, NodeSet),
    GiveUp(Error),
}

/// Whether the call has seen that the lock is really taken. Until then it does not report it busy.
enum Doubt {
    Untried,
    Split(Split),
    Over,
}

pub(super) struct Retry<'a> {
    policy: Policy<'a>,
    start: Moment,
    deadline: Moment,
    outage_timeout: Duration,
    failures: u32,
    /// When the policy's next attempt is due. `None` once it has given up.
    due: Option<Moment>,
    /// When the last round began, when the next must end, and when the call gives up.
    asked: Moment,
    round_limit: Moment,
    end: Moment,
    error: Option<Error>,
    outage_began: Option<Moment>,
    doubt: Doubt,
    is_queued: bool,
    pace: Pace,
    plan: Plan,
    patience: u32,
    redos: u32,
    search: Search,
}

impl<'a> Retry<'a> {
    pub(super) fn new(
        policy: Policy<'a>,
        start: Moment,
        timeout: Duration,
        outage_timeout: Duration,
    ) -> Retry<'a> {
        let deadline = start + timeout;
        Retry {
            policy,
            start,
            deadline,
            outage_timeout,
            failures: 0,
            due: Some(start),
            asked: start,
            round_limit: if timeout.is_zero() {
                Moment::NEVER
            } else {
                deadline.max(start + FIRST_ATTEMPT)
            },
            end: deadline,
            error: None,
            outage_began: None,
            doubt: Doubt::Untried,
            is_queued: false,
            pace: Pace::default(),
            plan: Plan::at(start),
            patience: 1,
            redos: 0,
            search: Search::default(),
        }
    }

    pub(super) fn limits(&self) -> Limits<'_> {
        let is_unsure = !matches!(self.doubt, Doubt::Over);
        Limits {
            deadline: self.round_limit,
            patience: self.patience,
            is_unsure,
            slots: self.search.choice(self.is_queued),
        }
    }

    /// Why the last round failed.
    pub(super) fn error(&self) -> Option<&Error> {
        self.error.as_ref()
    }

    /// `subscribed` is the nodes whose wake-ups reached us before the round began.
    pub(super) fn after_miss(&mut self, miss: Miss, subscribed: NodeSet, now: Moment) -> Step {
        let is_late = now >= self.round_limit;
        // A round that the deadline cut short says less than the one before it.
        if is_late && miss.error.is_unavailable() && self.error.is_some() {
            return self.give_up();
        }
        if !self.error.insert(miss.error).may_pass() {
            return self.give_up();
        }
        match miss.redo {
            Redo::Now if self.redos < MOST_REDOS && !is_late => self.redos += 1,
            Redo::Relisted if self.redos < MOST_RELISTINGS && !is_late => self.redos += 1,
            Redo::Slots(offer) if self.search.may_go_on() && !is_late => {
                self.search.note(offer);
                // In a crowd, those who are not in line would go on taking each other's slots.
                if let Some(busy) = miss
                    .busy
                    .filter(|_| self.search.has_rivals() && !self.is_queued && now < self.deadline)
                {
                    return self.join(&busy, now);
                }
            }
            _ => {
                (self.redos, self.search) = (0, Search::default());
                return match miss.busy {
                    Some(busy) => self.after_refusal(&busy, subscribed, now),
                    None => self.after_outage(now),
                };
            }
        }
        self.ask(now)
    }

    fn after_refusal(&mut self, busy: &Busy, subscribed: NodeSet, now: Moment) -> Step {
        self.outage_began = None;
        self.doubt = match std::mem::replace(&mut self.doubt, Doubt::Over) {
            Doubt::Untried => {
                Split::after(busy, now.since(self.asked), now).map_or(Doubt::Over, Doubt::Split)
            }
            Doubt::Split(mut split) => match split.is_settled_by(busy, now) {
                true => Doubt::Over,
                false => Doubt::Split(split),
            },
            Doubt::Over => Doubt::Over,
        };
        if let Doubt::Split(split) = &self.doubt {
            (self.end, self.round_limit) = (Moment::NEVER, self.round_limit.max(split.end()));
        } else if self.is_last_attempt(self.deadline, now) {
            return self.give_up();
        }
        let is_sure = matches!(self.doubt, Doubt::Over);
        if !busy.is_decided {
            self.patience = MOST_PATIENCE.min(self.patience * PATIENCE_GROWTH);
        }
        if !self.is_queued {
            return self.join(busy, now);
        }
        // No wake-up says that a split has settled.
        let subscribed = if is_sure { subscribed } else { NodeSet::default() };
        self.plan = self.pace.plan(busy, subscribed, now);
        self.after_rest(!busy.is_decided, now)
    }

    fn join(&mut self, busy: &Busy, now: Moment) -> Step {
        self.is_queued = true;
        let listens_until = (now < self.deadline).then_some(self.deadline);
        Step::Join { last_ticket: busy.last_ticket, listens_until }
    }

    fn after_outage(&mut self, now: Moment) -> Step {
        // A quarantine is no outage: it is known to end, so only the call's own deadline bounds the wait.
        let resumes_in = self.error.as_ref().and_then(Error::resumes_in);
        self.outage_began = resumes_in.is_none().then(|| self.outage_began.unwrap_or(self.asked));
        let end = self.outage_began.map_or(Moment::NEVER, |began| began + self.outage_timeout);
        if self.is_last_attempt(self.deadline.min(end), now) {
            return self.give_up();
        }
        if matches!(self.doubt, Doubt::Split(_)) {
            self.doubt = Doubt::Untried;
        }
        let next_look = resumes_in.map_or(Moment::NEVER, |left| now + quarantine::next_look(left));
        // A waiter that cannot reach a majority would only be in the way of those who can.
        (self.is_queued, self.plan) = (false, Plan::at(next_look));
        Step::Leave
    }

    /// Counts an attempt that has failed, in a call that gives up at `end`.
    fn is_last_attempt(&mut self, end: Moment, now: Moment) -> bool {
        (self.end, self.round_limit) = (end, self.deadline);
        if self.deadline > self.start && self.due.is_some_and(|due| due <= self.asked) {
            self.count_failure(now);
        }
        self.due.is_none() || now >= end
    }

    fn count_failure(&mut self, now: Moment) {
        self.failures = self.failures.saturating_add(1);
        self.due = (self.policy)(self.failures, now.since(self.start)).map(|pause| now + pause);
    }

    /// `is_prompted` says that there is a reason to ask now, such as a wake-up.
    pub(super) fn after_rest(&mut self, is_prompted: bool, now: Moment) -> Step {
        if now >= self.end {
            return self.give_up();
        }
        let next_look = self.plan.look_at.min(self.end);
        if is_prompted || now >= next_look {
            return self.ask(now);
        }
        if matches!(self.doubt, Doubt::Split(_)) {
            return Step::Rest(next_look, self.plan.heeds);
        }
        // An attempt that a wake-up would have prompted is known to fail, and is only counted.
        if self.plan.will_be_woken && self.due.is_some_and(|due| due <= now) {
            self.count_failure(now);
            self.due = self.due.map(|due| due.max(now + Duration::from_millis(1)));
        }
        match self.due {
            Some(due) if due > now => Step::Rest(due.min(next_look), self.plan.heeds),
            _ => self.ask(now),
        }
    }

    fn ask(&mut self, now: Moment) -> Step {
        self.asked = now;
        Step::Ask
    }

    fn give_up(&mut self) -> Step {
        self.error.take().map_or(Step::Ask, Step::GiveUp)
    }
}
