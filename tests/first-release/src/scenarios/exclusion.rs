//! What one release holds, the other cannot take.

use super::{one, other};
use crate::support::*;

#[test]
fn each_kind_keeps_out_each_kind_that_it_does_not_share_with() {
    let servers = start();
    let (ours, theirs) = (one::connect(&servers), other::connect(&servers));
    for held in KINDS {
        let is_shared = matches!(held, Kind::Read | Kind::Permit);
        for wanted in KINDS.into_iter().filter(|wanted| !is_shared || *wanted != held) {
            let name = format!("{held:?} then {wanted:?}");
            let guard = one::take(&ours, held, &name);
            let error = other::refused(&theirs, wanted, &name);
            assert!(!error.holder().unwrap().is_foreign(), "{error}");
            guard.release().unwrap();
            other::take(&theirs, wanted, &name).release().unwrap();
        }
    }
}

#[test]
fn several_names_are_each_held_and_a_refused_set_holds_none() {
    let servers = start();
    let (ours, theirs) = (one::connect(&servers), other::connect(&servers));
    let guard = ours.mutex_all(["b", "c"]).lease(HOUR).try_lock_for(AMPLE).unwrap();
    for names in [["a", "b"], ["c", "d"]] {
        assert!(theirs.mutex_all(names).lease(HOUR).try_lock().unwrap_err().is_busy());
    }
    ours.mutex_all(["a", "d"]).try_lock_for(AMPLE).unwrap().release().unwrap();
    guard.release().unwrap();
    theirs.mutex_all(["a", "b", "c", "d"]).try_lock_for(AMPLE).unwrap().release().unwrap();
}

#[test]
fn readers_share_and_a_writer_is_kept_out_until_the_last_has_gone() {
    let servers = start();
    let (ours, theirs) = (one::connect(&servers), other::connect(&servers));
    let earlier = one::take(&ours, Kind::Read, "job");
    let later = other::take(&theirs, Kind::Read, "job");
    earlier.verify().unwrap();
    earlier.release().unwrap();
    one::refused(&ours, Kind::Write, "job");
    later.verify().unwrap();
    later.release().unwrap();
    one::take(&ours, Kind::Write, "job").release().unwrap();
}

#[test]
fn permits_are_counted_together() {
    let servers = start();
    let (ours, theirs) = (one::connect(&servers), other::connect(&servers));
    let earlier = one::take(&ours, Kind::Permit, "job");
    let later = other::take(&theirs, Kind::Permit, "job");
    one::refused(&ours, Kind::Permit, "job");
    other::refused(&theirs, Kind::Permit, "job");

    earlier.release().unwrap();
    let _last = other::take(&theirs, Kind::Permit, "job");
    one::refused(&ours, Kind::Permit, "job");
    later.verify().unwrap();
}

#[test]
fn another_count_of_permits_is_an_error() {
    let servers = start();
    let _guard = one::take(&one::connect(&servers), Kind::Permit, "job");
    held_on(&servers, "job");
    let error = other::connect(&servers).semaphore("job", PERMITS + 1).try_lock().unwrap_err();
    assert!(error.is_config(), "{error}");
}

#[test]
fn a_reentrant_mutex_keeps_out_every_kind_until_its_last_guard_has_gone() {
    let servers = start();
    let (ours, theirs) = (one::connect(&servers), other::connect(&servers));
    let mutex = ours.reentrant_mutex("job").lease(HOUR);
    let outer = mutex.try_lock_for(AMPLE).unwrap();
    mutex.try_lock().unwrap().release().unwrap();
    for kind in KINDS {
        other::refused(&theirs, kind, "job");
    }
    assert!(theirs.reentrant_mutex("job").try_lock().unwrap_err().is_busy());
    outer.release().unwrap();
    theirs.reentrant_mutex("job").try_lock_for(AMPLE).unwrap().release().unwrap();
}

#[test]
fn every_kind_keeps_out_a_reentrant_mutex() {
    let servers = start();
    let (ours, theirs) = (one::connect(&servers), other::connect(&servers));
    for (kind, name) in named_kinds() {
        let _guard = one::take(&ours, kind, &name);
        assert!(theirs.reentrant_mutex(&name).try_lock().unwrap_err().is_busy(), "{kind:?}");
    }
}
