//! One release sees the other's holders and waiters.

use std::process;
use std::time::{Duration, SystemTime};

use super::{one, other};
use crate::support::*;

const LABEL: &str = "a label, with spaces and €";

#[test]
fn a_holder_of_every_kind_is_described() {
    let servers = start();
    let (ours, theirs) = (one::connect(&servers), other::connect(&servers));
    for (kind, name) in named_kinds() {
        // The stored time is in whole milliseconds.
        let before = SystemTime::now() - Duration::from_millis(1);
        let guard = one::take_within(&ours, kind, &name, LABEL, AMPLE).unwrap();
        held_on(&servers, &name);

        let status = theirs.status(&name).unwrap();
        let [holder] = status.holders() else { panic!("{status:?}") };
        assert!(!holder.is_foreign(), "{holder}");
        assert_eq!((holder.id(), holder.mode()), (Some(guard.id()), other::mode(kind)));
        assert_eq!((holder.pid(), holder.label()), (Some(process::id()), Some(LABEL)));
        assert_eq!(holder.host(), ours.status(&name).unwrap().holders()[0].host());
        assert!((before..=SystemTime::now()).contains(&holder.since().unwrap()), "{holder:?}");
        assert!((HOUR / 2..2 * HOUR).contains(&holder.expires_in().unwrap()), "{holder:?}");
        assert_eq!(status.nodes_of(holder).len(), servers.len());

        guard.release().unwrap();
        eventually("the lock is seen to be free", || !theirs.status(&name).unwrap().is_held());
    }
}

#[test]
fn a_refusal_names_the_holder() {
    let servers = start();
    let guard = one::take_within(&one::connect(&servers), Kind::Mutex, "job", LABEL, AMPLE);
    let error = other::refused(&other::connect(&servers), Kind::Mutex, "job");
    let holder = error.holder().unwrap();
    assert_eq!((holder.id(), holder.label()), (Some(guard.unwrap().id()), Some(LABEL)));
}

#[test]
fn waiters_of_every_kind_are_described_in_order() {
    let servers = start();
    let (ours, theirs) = (one::connect(&servers), other::connect(&servers));
    let holder = other::take(&theirs, Kind::Mutex, "job");
    let line = named_kinds().map(|(kind, label)| one::join_line(&ours, kind, "job", &label));

    let expected = named_kinds().map(|(kind, label)| (other::mode(kind), label, process::id()));
    eventually("the line is seen as it formed", || {
        let status = theirs.status("job").unwrap();
        let seen = status.waiters().iter().map(|waiter| {
            (waiter.mode(), waiter.label().unwrap_or_default().to_owned(), waiter.pid())
        });
        seen.eq(expected.clone())
    });
    drop(holder);
    line.into_iter().for_each(|waiter| drop(joined(waiter)));
}

#[test]
fn a_list_has_every_lock_and_no_helper_key() {
    let servers = start();
    let (ours, theirs) = (one::connect(&servers), other::connect(&servers));
    let guards = named_kinds().map(|(kind, name)| one::take(&ours, kind, &name));
    let waiter = one::join_line(&ours, Kind::Mutex, "Mutex", "waiter");
    ours.force_release("Write").run().unwrap();

    let list = |pattern| {
        let locks = theirs.list(pattern).unwrap();
        locks
            .iter()
            .map(|lock| String::from_utf8_lossy(lock.name()).into())
            .collect::<Vec<String>>()
    };
    assert_eq!(list("*"), ["Mutex", "Names", "Names, second", "Permit", "Read", "Write"]);
    assert_eq!(list("Names*"), ["Names", "Names, second"]);
    drop(guards);
    drop(joined(waiter));
}
