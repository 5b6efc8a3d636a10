//! One release resumes the other's guard string.

use super::{one, other};
use crate::support::*;

#[test]
fn every_kind_is_resumed_extended_and_released() {
    let servers = start();
    let (ours, theirs) = (one::connect(&servers), other::connect(&servers));
    for (kind, name) in named_kinds() {
        let guard = one::take(&ours, kind, &name);
        let (id, token) = (guard.id(), guard.fencing_token());
        let text = guard.into_string().unwrap();

        let guard = theirs.resume(&text).unwrap();
        assert_eq!((guard.id(), guard.fencing_token()), (id, token));
        guard.extend(3 * HOUR).unwrap();
        let status = ours.status(&name).unwrap();
        assert!(status.holders()[0].expires_in() > Some(2 * HOUR), "{status:?}");
        one::refused(&ours, Kind::Mutex, &name);

        guard.release().unwrap();
        assert!(one::take(&ours, Kind::Names, &name).fencing_token() > token);
        assert!(ours.resume(&text).unwrap_err().is_lost(), "{kind:?}");
    }
}

#[test]
fn a_guard_that_comes_back_has_kept_its_names_and_terms() {
    let servers = start();
    let (ours, theirs) = (one::connect(&servers), other::connect(&servers));
    for (auto_renew, name) in [(true, &b"a.b, c"[..]), (false, b"\xff\0")] {
        let mutex = ours.mutex_all([name, b"job"]).lease(HOUR).label("a b.c");
        let mutex = mutex.auto_renew(auto_renew).release_when_lost(!auto_renew);
        let given = mutex.try_lock_for(AMPLE).unwrap().into_string().unwrap();
        let returned = theirs.resume(&given).unwrap().into_string().unwrap();
        // The field after these lists the nodes that were slow to answer.
        let fields = |text: &str| text.split('.').take(11).map(str::to_owned).collect::<Vec<_>>();
        assert_eq!(fields(&given), fields(&returned));
        ours.resume(&returned).unwrap().release().unwrap();
    }
}

#[test]
fn min_hold_outlasts_the_release_of_a_resumed_guard() {
    let servers = start();
    let (ours, theirs) = (one::connect(&servers), other::connect(&servers));
    let guards = [
        ("mutex", ours.mutex("mutex").lease(HOUR).min_hold(3 * HOUR).try_lock_for(AMPLE)),
        ("read", ours.rwlock("read").lease(HOUR).min_hold(3 * HOUR).try_read_for(AMPLE)),
        ("pool", ours.semaphore("pool", 1).lease(HOUR).min_hold(3 * HOUR).try_lock_for(AMPLE)),
    ];
    for (name, guard) in guards {
        theirs.resume(&guard.unwrap().into_string().unwrap()).unwrap().release().unwrap();
        one::refused(&ours, Kind::Mutex, name);
        other::refused(&theirs, Kind::Mutex, name);
        let left = ours.status(name).unwrap().holders()[0].expires_in().unwrap();
        assert!(2 * HOUR < left && left < 4 * HOUR, "{name}: {left:?}");
    }
}

#[test]
fn release_now_waives_the_min_hold_of_a_resumed_guard() {
    let servers = start();
    let (ours, theirs) = (one::connect(&servers), other::connect(&servers));
    let guard = ours.mutex("job").lease(HOUR).min_hold(HOUR).try_lock_for(AMPLE).unwrap();
    theirs.resume(&guard.into_string().unwrap()).unwrap().release_now().unwrap();
    one::take(&ours, Kind::Mutex, "job").release().unwrap();
}

#[test]
fn max_hold_binds_a_resumed_guard() {
    let servers = start();
    let (ours, theirs) = (one::connect(&servers), other::connect(&servers));
    let guard = ours.mutex("job").lease(HOUR).max_hold(3 * HOUR).try_lock_for(AMPLE).unwrap();
    let guard = theirs.resume(&guard.into_string().unwrap()).unwrap();
    guard.extend(2 * HOUR).unwrap();
    assert!(guard.extend(4 * HOUR).unwrap_err().is_config());
}

#[test]
fn a_node_that_the_string_bars_has_no_vote() {
    let mut servers = start();
    let links = servers.relays().unwrap();
    let urls = || links.iter().map(|link| link.url());
    let ours = one::patient(urls()).connect().unwrap();
    let _connected = one::take(&ours, Kind::Mutex, "roll-call");
    held_on(&servers, "roll-call");

    links[2].cut_replies();
    let text = one::take(&ours, Kind::Mutex, "job").into_string().unwrap();
    links[2].heal();
    servers[1].kill().unwrap();
    let theirs = other::patient(urls()).connect().unwrap();
    mentions(theirs.resume(&text).unwrap_err(), "has no vote on it");
}
