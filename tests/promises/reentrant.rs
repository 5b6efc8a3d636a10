//! The thread that holds a reentrant mutex may take it again.

use crate::support::*;

#[test]
fn the_same_thread_nests_and_the_last_guard_releases() {
    let servers = start(1);
    let client = connect(&servers);
    let outer = client.reentrant_mutex("job").lock().unwrap();
    let calls = servers[0].calls("evalsha");
    let inner = client.clone().reentrant_mutex("job").try_lock().unwrap();
    let nested = client.reentrant_mutex("job").with_lock(|guard| guard.fencing_token()).unwrap();
    assert!(nested.held.is_ok() && nested.value == outer.fencing_token());
    assert_eq!(servers[0].calls("evalsha"), calls);

    outer.release().unwrap();
    assert!(servers[0].has("job"));
    inner.release().unwrap();
    assert!(!servers[0].has("job"));
    assert!(client.reentrant_mutex("job").try_lock().unwrap().fencing_token() > nested.value);
}

#[test]
fn another_thread_another_client_and_a_plain_mutex_do_not_nest() {
    let servers = start(1);
    let client = connect(&servers);
    let mutex = client.reentrant_mutex("job");
    let _guard = mutex.lock().unwrap();
    assert!(promptly(move || mutex.try_lock().unwrap_err()).is_busy());
    assert!(connect(&servers).reentrant_mutex("job").try_lock().unwrap_err().is_busy());
    assert!(client.mutex("job").try_lock().unwrap_err().is_busy());
}

#[test]
fn a_lost_lock_cannot_be_entered_again() {
    let servers = start(1);
    let mutex = connect(&servers).reentrant_mutex("job").lease(ms(300)).auto_renew(false);
    let outer = mutex.lock().unwrap();
    assert!(outer.watch().wait_lost(AMPLE));
    assert!(mutex.lock().unwrap_err().is_lost());
}
