//! Both releases stand in one line, and wake each other.

use std::time::{Duration, Instant};

use quorumlock::testing::Server;

use super::{one, other};
use crate::support::*;

/// A subscribed waiter sends a node at most two requests a second, unless it is woken.
const BETWEEN_LOOKS: Duration = Duration::from_millis(500);

#[test]
fn waiters_of_every_kind_are_served_in_order_of_arrival() {
    let servers = start();
    let (ours, theirs) = (one::connect(&servers), other::connect(&servers));
    let holder = one::take(&ours, Kind::Mutex, "job");
    let line = KINDS.map(|kind| {
        let earlier = other::join_line(&theirs, kind, "job", &format!("{kind:?}"));
        (earlier, one::join_line(&ours, Kind::Mutex, "job", &format!("after {kind:?}")))
    });

    // A waiter that was served out of turn would keep its guard, and so stop the line.
    holder.release().unwrap();
    for (earlier, later) in line {
        joined(earlier).release().unwrap();
        joined(later).release().unwrap();
    }
}

#[test]
fn a_reader_does_not_pass_a_waiting_writer() {
    let servers = start();
    let (ours, theirs) = (one::connect(&servers), other::connect(&servers));
    let holder = other::take(&theirs, Kind::Read, "job");
    let writer = one::join_line(&ours, Kind::Write, "job", "writer");
    other::refused(&theirs, Kind::Read, "job");
    let reader = other::join_line(&theirs, Kind::Read, "job", "reader");

    holder.release().unwrap();
    joined(writer).release().unwrap();
    joined(reader).release().unwrap();
}

/// The score that says when the one waiter's place ends, if it says that the waiter is subscribed.
fn subscribed_place(server: &Server, name: &str) -> Option<f64> {
    let queue = format!("{PREFIX}__quorumlock__:queue:{name}");
    let ends: Vec<(String, f64)> =
        query(server, &["ZRANGEBYSCORE", &queue, "-inf", "0", "WITHSCORES"]);
    ends.first().map(|(_, score)| *score).filter(|score| score % 2.0 != 0.0)
}

/// Waits until the one waiter looks again, and returns a time from just before it did.
fn next_look(servers: &[Server], name: &str) -> Instant {
    eventually("the waiter has subscribed", || {
        servers.iter().all(|server| subscribed_place(server, name).is_some())
    });
    let (mut before, place) = (Instant::now(), subscribed_place(&servers[0], name));
    eventually("the waiter looks again", || {
        let asked = Instant::now();
        let has_looked = subscribed_place(&servers[0], name) != place;
        if !has_looked {
            before = asked;
        }
        has_looked
    });
    before
}

/// A waiter that is not woken wins too, but never before its next look. A busy machine can make a
/// woken one as late, so this tries until it sees one that was not.
#[test]
fn a_release_wakes_the_next_waiter() {
    let servers = start();
    let (ours, theirs) = (one::connect(&servers), other::connect(&servers));
    let mut names = (0..).map(|number| format!("job-{number}"));
    for (held, wanted) in [
        (Kind::Mutex, Kind::Mutex),
        (Kind::Write, Kind::Read),
        (Kind::Read, Kind::Write),
        (Kind::Permit, Kind::Names),
        (Kind::Names, Kind::Permit),
    ] {
        eventually(&format!("{held:?} wakes {wanted:?}"), || {
            let name = names.next().unwrap();
            let holder = one::take(&ours, held, &name);
            held_on(&servers, &name);
            let waiter = other::join_line(&theirs, wanted, &name, "waiter");
            let looked = next_look(&servers, &name);
            holder.release().unwrap();
            let _guard = joined(waiter);
            looked.elapsed() < BETWEEN_LOOKS
        });
    }
}
