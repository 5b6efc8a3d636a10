//! When a waiter makes its next round, if nothing wakes it sooner.

use std::time::Duration;

use super::refusals::Refusals;
use crate::moment::Moment;
use crate::protocol::vote::set::NodeSet;

/// A place lasts 3 s, and is refreshed this often. That is under a second, so that the connection
/// never counts as idle.
const REFRESH: Duration = Duration::from_millis(900);
const SHORTEST_POLL: Duration = Duration::from_millis(2);

/// A waiter's plan for its next round.
pub(crate) struct Pace {
    pub(crate) next_round: Moment,
    /// Whether a wake-up will come if the lock is freed sooner.
    pub(crate) will_be_woken: bool,
    /// The nodes whose wake-ups are worth a round. Only one that refused can change the outcome. If
    /// the others counted too, two readers' undone grants would wake each other without end.
    pub(crate) heeds: NodeSet,
    /// How many waiters were last ahead, and since when it has been that many.
    rank: Option<(u32, Moment)>,
}

impl Pace {
    pub(crate) fn new(next_round: Moment) -> Pace {
        Pace { next_round, will_be_woken: false, heeds: NodeSet::ANY, rank: None }
    }

    /// Plans a round at a fixed time, for a call that is not in the queue.
    pub(crate) fn plan_at(&mut self, next_round: Moment) {
        *self = Pace { rank: self.rank, ..Pace::new(next_round) };
    }

    /// Plans the round after one that was refused. `subscribed` has the nodes whose wake-ups
    /// reached us before that round began.
    pub(crate) fn plan(&mut self, refusals: &Refusals, subscribed: NodeSet, now: Moment) {
        let (rank, since) = match self.rank {
            Some((rank, since)) if rank == refusals.rank => (rank, since),
            _ => (refusals.rank, now),
        };
        let will_be_woken =
            (refusals.nodes - subscribed).is_empty() && !(refusals.is_foreign && rank == 0);
        // A queue that moves fast is polled often, most of all near its head. One that stands still
        // is polled less and less.
        let poll = SHORTEST_POLL.max(now.since(since) / 4).saturating_mul(rank.saturating_add(1));
        let pause = if will_be_woken { REFRESH } else { poll.min(REFRESH) };
        let next_round = now + pause.min(refusals.look_again);
        let heeds = if will_be_woken { refusals.nodes } else { NodeSet::ANY };
        *self = Pace { next_round, will_be_woken, heeds, rank: Some((rank, since)) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    fn busy(rank: u32) -> Refusals {
        Refusals { rank, look_again: MS * 30_000, nodes: NodeSet::first(3), ..Refusals::default() }
    }

    fn pace() -> Pace {
        Pace::new(Moment::ORIGIN)
    }

    fn pause(pace: &mut Pace, refusals: Refusals, subscribed: usize, at_ms: u32) -> Duration {
        let now = Moment::ORIGIN + MS * at_ms;
        pace.plan(&refusals, NodeSet::first(subscribed), now);
        pace.next_round.since(now)
    }

    #[test]
    fn a_subscribed_waiter_only_refreshes_unless_an_expiry_comes_first() {
        assert_eq!(pause(&mut pace(), busy(0), 3, 0), REFRESH);
        assert_eq!(pause(&mut pace(), Refusals { look_again: MS * 70, ..busy(0) }, 3, 0), MS * 70);
    }

    #[test]
    fn without_a_subscription_the_pause_follows_the_rank_and_how_long_it_has_stood() {
        let mut pace = pace();
        let pauses = [(4, 0), (4, 100), (3, 110), (0, 120), (0, 520), (0, 60_000)]
            .map(|(rank, at)| pause(&mut pace, busy(rank), 2, at));
        assert_eq!(pauses, [10, 125, 8, 2, 100, 900].map(|pause| MS * pause));
    }

    #[test]
    fn only_the_head_polls_a_foreign_holder() {
        let foreign = |rank| Refusals { is_foreign: true, ..busy(rank) };
        assert_eq!(pause(&mut pace(), foreign(0), 3, 0), SHORTEST_POLL);
        assert_eq!(pause(&mut pace(), foreign(1), 3, 0), REFRESH);
    }
}
