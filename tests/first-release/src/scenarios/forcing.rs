//! One release's holder obeys the other's forced release.

use super::{one, other};
use crate::support::*;

#[test]
fn a_holder_keeps_the_lock_until_it_learns_that_it_may_not_renew() {
    let servers = start();
    let (ours, theirs) = (one::connect(&servers), other::connect(&servers));
    for (kind, name) in named_kinds() {
        let guard = one::take(&ours, kind, &name);
        let ended = theirs.force_release(&name).run().unwrap();
        assert_eq!(ended.iter().flat_map(|holder| holder.id()).collect::<Vec<_>>(), [guard.id()]);
        other::refused(&theirs, Kind::Mutex, &name);

        assert!(guard.extend(2 * HOUR).unwrap_err().is_lost(), "{kind:?}");
        mentions(guard.check().unwrap_err(), "someone forced its release");
        other::take(&theirs, Kind::Mutex, &name).release().unwrap();
    }
}

#[test]
fn now_frees_the_lock_and_the_old_holder_cannot_take_it_back() {
    let servers = start();
    let (ours, theirs) = (one::connect(&servers), other::connect(&servers));
    for (kind, name) in named_kinds() {
        let guard = one::take(&ours, kind, &name);
        held_on(&servers, &name);
        assert_eq!(theirs.force_release(&name).now().run().unwrap().len(), 1, "{kind:?}");
        let next = other::take(&theirs, Kind::Mutex, &name);
        assert!(next.fencing_token() > guard.fencing_token());

        assert!(guard.extend(2 * HOUR).unwrap_err().is_lost(), "{kind:?}");
        drop(guard);
        next.verify().unwrap();
    }
}

#[test]
fn if_holder_ends_that_holder_alone() {
    let servers = start();
    let (ours, theirs) = (one::connect(&servers), other::connect(&servers));
    let [doomed, spared] = [(); 2].map(|()| one::take(&ours, Kind::Read, "job"));
    assert_eq!(theirs.force_release("job").if_holder(doomed.id()).run().unwrap().len(), 1);
    assert!(doomed.verify().unwrap_err().is_lost());
    spared.verify().unwrap();
}

#[test]
fn now_ends_a_min_hold() {
    let servers = start();
    let (ours, theirs) = (one::connect(&servers), other::connect(&servers));
    ours.mutex("job").min_hold(HOUR).try_lock_for(AMPLE).unwrap().release().unwrap();
    other::refused(&theirs, Kind::Mutex, "job");
    assert_eq!(theirs.force_release("job").now().run().unwrap().len(), 1);
    other::take(&theirs, Kind::Mutex, "job").release().unwrap();
}
