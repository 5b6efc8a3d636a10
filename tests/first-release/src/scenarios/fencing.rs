//! Tokens rise from holder to holder, whichever release each is.

use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use super::{one, other};
use crate::support::*;

/// Takes each kind with each release in turn, and returns the last token.
#[track_caller]
fn alternate(ours: &one::Client, theirs: &other::Client, name: &str, mut last: u64) -> u64 {
    for kind in KINDS {
        let earlier = other::take(theirs, kind, name).fencing_token();
        let later = one::take(ours, kind, name).fencing_token();
        assert!(last < earlier && earlier < later, "{kind:?}: {last}, {earlier}, {later}");
        last = later;
    }
    last
}

#[test]
fn tokens_rise_when_the_releases_alternate() {
    let servers = start();
    let (ours, theirs) = (one::connect(&servers), other::connect(&servers));
    (0..5).fold(0, |last, _| alternate(&ours, &theirs, "job", last));
}

#[test]
fn each_name_has_the_same_counter_in_both() {
    let servers = start();
    let (ours, theirs) = (one::connect(&servers), other::connect(&servers));
    for name in ["j", "a longer name", "zäh €"] {
        let token = one::take(&ours, Kind::Mutex, name).fencing_token();
        alternate(&ours, &theirs, name, advance_counters(&servers, token));
    }
}

#[test]
fn tokens_rise_and_holders_never_overlap_when_the_releases_contend() {
    const CALLERS: usize = 3;
    const TURNS: usize = 20;
    let servers = start();
    let (ours, theirs) = (one::connect(&servers), other::connect(&servers));
    let token = one::take(&ours, Kind::Mutex, "job").fencing_token();
    let tokens = Mutex::new(vec![advance_counters(&servers, token)]);
    let work = |token| {
        let mut tokens = tokens.try_lock().expect("there are two holders");
        tokens.push(token);
        thread::sleep(Duration::from_millis(1));
    };
    thread::scope(|scope| {
        for _ in 0..CALLERS {
            scope.spawn(|| {
                (0..TURNS).for_each(|_| work(one::take(&ours, Kind::Mutex, "job").fencing_token()))
            });
            scope.spawn(|| {
                (0..TURNS)
                    .for_each(|_| work(other::take(&theirs, Kind::Mutex, "job").fencing_token()))
            });
        }
    });
    let tokens = tokens.into_inner().unwrap();
    assert_eq!(tokens.len(), 1 + 2 * CALLERS * TURNS);
    assert!(tokens.is_sorted_by(|earlier, later| earlier < later), "{tokens:?}");
}
