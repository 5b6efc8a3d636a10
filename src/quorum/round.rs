//! The ballot box of one request: lanes put votes in, and the caller waits for enough of them.

use std::sync::{Condvar, Mutex};
use std::time::Duration;

use super::fencing::Readings;
use super::tally::Tally;
use crate::clock::Moment;
use crate::node::{Answer, Ballot, Fault, NodeErrorKind, NodeSet, Refusal, Vote};
use crate::spin;
use crate::sync::{lock, wait};

/// Says whether a tally is all that a waiter needs.
pub(super) type Enough = fn(&Tally) -> bool;

pub(super) struct Round {
    /// A node that restarted after this is suspect.
    horizon: Moment,
    state: Mutex<State>,
    decided: Condvar,
}

struct State {
    votes: Votes,
    listener: Option<(Enough, Listener)>,
}

enum Listener {
    Thread,
    Callback(Box<dyn FnOnce() + Send>),
}

/// What the nodes have said.
#[derive(Clone, Debug)]
pub(super) struct Votes {
    pub(super) tally: Tally,
    pub(super) readings: Readings,
    pub(super) refusals: Vec<Refusal>,
    /// Whether any node said that someone forced a release.
    pub(super) is_revoked: bool,
    /// Why each failed or suspect node does not count.
    pub(super) faults: Vec<(usize, Fault)>,
}

impl Round {
    pub(super) fn new(tally: Tally, horizon: Moment, proposal: u64) -> Round {
        let votes = Votes {
            tally,
            readings: Readings::new(proposal),
            refusals: Vec::new(),
            is_revoked: false,
            faults: Vec::new(),
        };
        Round {
            horizon,
            state: Mutex::new(State { votes, listener: None }),
            decided: Condvar::new(),
        }
    }

    /// The votes so far.
    pub(super) fn votes(&self) -> Votes {
        lock(&self.state).votes.clone()
    }

    /// Leaves these nodes out of the vote.
    pub(super) fn skip(&self, nodes: NodeSet) {
        lock(&self.state).votes.tally.unasked = nodes;
    }

    /// The votes, once they are `enough` or it is `deadline`.
    pub(super) fn wait(&self, enough: Enough, deadline: Moment) -> Votes {
        spin::before(|| enough(&lock(&self.state).votes.tally), || self.sleep(enough, deadline))
    }

    fn sleep(&self, enough: Enough, deadline: Moment) -> Votes {
        let mut state = lock(&self.state);
        while !enough(&state.votes.tally) && !deadline.has_passed() {
            state.listener = Some((enough, Listener::Thread));
            state = wait(&self.decided, state, deadline);
        }
        state.votes.clone()
    }

    /// As [`wait`](Round::wait), but after each `step` it also ends if `stop` says so.
    pub(super) fn wait_unless(
        &self,
        enough: Enough,
        deadline: Moment,
        step: Duration,
        stop: impl Fn(&Votes) -> bool,
    ) -> Votes {
        loop {
            let votes = self.wait(enough, deadline.min(Moment::now() + step));
            if enough(&votes.tally) || deadline.has_passed() || stop(&votes) {
                return votes;
            }
        }
    }

    /// Has the lane that makes the votes `enough` call `callback`. Use it before anything is posted.
    pub(super) fn notify(&self, enough: Enough, callback: Box<dyn FnOnce() + Send>) {
        lock(&self.state).listener = Some((enough, Listener::Callback(callback)));
    }
}

impl Ballot for Round {
    fn cast(&self, node: usize, vote: Vote) {
        let mut state = lock(&self.state);
        let State { votes, listener } = &mut *state;
        if !votes.tally.pending().contains(node) {
            return;
        }
        votes.count(node, vote, self.horizon);
        // The waiter is woken once, by the vote that decides.
        let listener = listener.take_if(|(enough, _)| enough(&votes.tally));
        drop(state);
        match listener {
            Some((_, Listener::Thread)) => self.decided.notify_one(),
            Some((_, Listener::Callback(callback))) => callback(),
            None => {}
        }
    }
}

impl Votes {
    fn count(&mut self, node: usize, vote: Vote, horizon: Moment) {
        let tally = &mut self.tally;
        if let Some(restarted) = vote.restarted.filter(|restarted| *restarted > horizon) {
            tally.suspect.insert(node);
            let left = restarted.since(horizon).as_secs() + 1;
            let message = format!(
                "started or took over recently, and may have forgotten locks; its vote counts in {left} s"
            );
            self.faults.push((node, Fault::new(NodeErrorKind::Restarted, message)));
        }
        match vote.answer {
            Answer::Granted(counter) => {
                tally.yes.insert(node);
                self.readings.add(node, counter);
            }
            Answer::Kept => tally.yes.insert(node),
            Answer::Retaken => {
                tally.yes.insert(node);
                tally.retaken.insert(node);
            }
            Answer::Refused(refusal) => {
                tally.no.insert(node);
                self.refusals.push(refusal);
            }
            Answer::Gone => tally.no.insert(node),
            Answer::Revoked => {
                tally.no.insert(node);
                self.is_revoked = true;
            }
            Answer::Failed(fault) => {
                tally.failed.insert(node);
                self.faults.push((node, fault));
            }
        }
    }

    pub(super) fn nodes_where(&self, test: impl Fn(&Fault) -> bool) -> NodeSet {
        self.faults.iter().filter(|(_, fault)| test(fault)).map(|(node, _)| *node).collect()
    }
}
