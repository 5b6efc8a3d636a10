//! What a program does with an election, and the promises of that.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use crate::dice::{any_scale, below};
use crate::executor::now;
use crate::history::{About, broken, note};
use crate::protocol::election::LeaderTracker;
use crate::protocol::lease::held::Lease;
use crate::scene::ELECTION;
use crate::user::{User, target};

const NAME: &str = "leader";

/// By each leader's token: the last value that it has proclaimed, and the last that was confirmed, with when that began.
#[derive(Default)]
pub struct Terms(BTreeMap<u64, (u64, Option<(u64, Duration)>)>);

/// A process's view of the election, and the last token and value that it has reported.
#[derive(Default)]
pub struct Observer(LeaderTracker, Cell<(u64, u64)>);

impl User {
    /// Leads for a while, if it wins. Its values count up from 1.
    pub async fn campaign(&self, lease: Duration) {
        let Some(guard) = self.win_election(lease).await else { return };
        let host = &*self.process.host;
        for value in 1..=1 + below(3) as u64 {
            self.proclaim(&guard, value).await;
            if guard.wait_lost(host, host.moment(now() + any_scale(lease))).await {
                break;
            }
        }
        self.resign(&guard).await;
    }

    pub async fn win_election(&self, lease: Duration) -> Option<Rc<Lease>> {
        self.call(lease, async |caller| caller.take(&target(NAME), lease).await).await.ok()
    }

    pub async fn proclaim(&self, guard: &Lease, value: u64) {
        let (User { world, process }, token) = (self, guard.token);
        note(
            About::Names(ELECTION),
            "proclaim",
            format_args!("{value}, by {process}, token {token}"),
        );
        world.terms.borrow_mut().0.entry(token).or_default().0 = value;
        guard.set_note("program", &value.to_string());
        let began = now();
        if guard.verify(&process.quorum).await.is_ok() {
            world.terms.borrow_mut().0.entry(token).or_default().1 = Some((value, began));
        }
    }

    pub async fn resign(&self, guard: &Lease) {
        // A node that misses the release may show any of its values, until the key expires.
        self.world.terms.borrow_mut().0.entry(guard.token).or_default().1 = None;
        let _ = guard.release(&self.process.quorum, true).await;
    }

    pub async fn observe(&self) {
        let (User { world, process }, Observer(watcher, last)) = (self, &self.process.observer);
        let confirmed =
            world.terms.borrow().0.last_key_value().map(|(token, term)| (*token, term.1));
        let Ok(Some(leader)) = watcher.leader(&process.quorum, &target(NAME).names[0]).await else {
            return;
        };
        let seen @ (token, value) = (leader.fencing_token(), leader.value().parse().unwrap_or(0));
        note(
            About::Names(ELECTION),
            "leader",
            format_args!("{value}, token {token}, seen by {process}"),
        );
        let before = last.replace(seen);
        let is_stale = confirmed.is_some_and(|(theirs, confirmed)| {
            theirs == token
                && world.terms.borrow().0[&token].1.is_some()
                && confirmed.is_some_and(|(least, at)| value < least && !world.was_wiped_since(at))
        });
        let is_made_up =
            !world.terms.borrow().0.get(&token).is_some_and(|term| (1..=term.0).contains(&value));
        if seen < before || is_stale || is_made_up {
            let detail =
                format!("{process} saw {seen:?} after {before:?}, with {confirmed:?} confirmed");
            broken("true leader", ELECTION, detail);
        }
    }
}
