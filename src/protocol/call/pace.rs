//! When a queued waiter looks again.

use std::time::Duration;

use super::miss::Busy;
use crate::moment::Moment;
use crate::protocol::vote::set::NodeSet;

/// How often a place, which lasts 3 s, is refreshed. Under a second, the connection never counts as idle.
const REFRESH: Duration = Duration::from_millis(900);
const SHORTEST_POLL: Duration = Duration::from_millis(2);

/// A waiter's rank, and when it last changed.
#[derive(Default)]
pub(super) struct Pace(Option<(u32, Moment)>);

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Plan {
    pub(super) look_at: Moment,
    /// Whether a wake-up will come if the lock is freed sooner.
    pub(super) will_be_woken: bool,
    /// The nodes whose wake-ups are worth a round. Only one that refused can change the outcome, and
    /// on any other, two readers' passing grants would wake each other without end.
    pub(super) heeds: NodeSet,
}

impl Plan {
    pub(super) fn at(look_at: Moment) -> Plan {
        Plan { look_at, will_be_woken: false, heeds: NodeSet::ANY }
    }
}

impl Pace {
    /// `subscribed` is the nodes whose wake-ups reached us before the round began.
    pub(super) fn plan(&mut self, busy: &Busy, subscribed: NodeSet, now: Moment) -> Plan {
        let (rank, since) =
            self.0.filter(|(rank, _)| *rank == busy.rank).unwrap_or((busy.rank, now));
        self.0 = Some((rank, since));

        let will_be_woken =
            (busy.refused - subscribed).is_empty() && !(busy.is_foreign && rank == 0);
        // A queue that moves fast is polled fast, most of all near its head. One that stands still is left alone.
        let poll = SHORTEST_POLL.max(now.since(since) / 4).saturating_mul(rank.saturating_add(1));
        let pause = REFRESH.min(busy.look_again).min(if will_be_woken { REFRESH } else { poll });
        let heeds = if will_be_woken { busy.refused } else { NodeSet::ANY };
        Plan { look_at: now + pause, will_be_woken, heeds }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    fn busy(rank: u32) -> Busy {
        Busy { rank, look_again: MS * 30_000, refused: NodeSet::first(3), ..Busy::default() }
    }

    fn pause(pace: &mut Pace, busy: Busy, subscribed: usize, at_ms: u32) -> Duration {
        let now = Moment::ORIGIN + MS * at_ms;
        pace.plan(&busy, NodeSet::first(subscribed), now).look_at.since(now)
    }

    #[test]
    fn a_subscribed_waiter_only_refreshes_unless_an_expiry_comes_first() {
        assert_eq!(pause(&mut Pace::default(), busy(0), 3, 0), REFRESH);
        assert_eq!(
            pause(&mut Pace::default(), Busy { look_again: MS * 70, ..busy(0) }, 3, 0),
            MS * 70
        );
    }

    #[test]
    fn without_a_subscription_the_pause_follows_the_rank_and_how_long_it_has_stood() {
        let mut pace = Pace::default();
        let pauses = [(4, 0), (4, 100), (3, 110), (0, 120), (0, 520), (0, 60_000)]
            .map(|(rank, at)| pause(&mut pace, busy(rank), 2, at));
        assert_eq!(pauses, [10, 125, 8, 2, 100, 900].map(|pause| MS * pause));
    }

    #[test]
    fn only_the_head_polls_a_foreign_holder() {
        let foreign = |rank| Busy { is_foreign: true, ..busy(rank) };
        assert_eq!(pause(&mut Pace::default(), foreign(0), 3, 0), SHORTEST_POLL);
        assert_eq!(pause(&mut Pace::default(), foreign(1), 3, 0), REFRESH);
    }
}
