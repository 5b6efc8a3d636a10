//! The ways to take a lock and to end its work, and what a guard and an error tell.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use quorumlock::retry::NoRetry;
use quorumlock::{LockGuard, Lockable, Loss, Mode, RetryPolicy};

use crate::support::*;

#[test]
fn the_try_forms_of_with_lock_run_the_work_only_under_the_lock() {
    let servers = start(1);
    let client = connect(&servers);
    let (mutex, rwlock) = (client.mutex("job"), client.rwlock("job"));
    let never = |_: &LockGuard| unreachable!();
    let outcome = rwlock.try_with_read(|_| {
        assert!(mutex.try_with_lock(never).unwrap_err().is_busy());
        assert!(mutex.try_with_lock_for(ms(20), never).unwrap_err().is_busy());
        assert!(rwlock.try_with_write_until(Instant::now() + ms(20), never).unwrap_err().is_busy());
        7
    });
    assert!(outcome.is_ok_and(|outcome| outcome.value == 7 && outcome.held.is_ok()));
}

#[test]
fn run_gives_the_error_of_the_work_or_else_the_loss() {
    let servers = start(1);
    let mutex = connect(&servers).mutex("job");
    let run = |loses: bool, result: io::Result<u8>| {
        let ran = mutex.try_lock()?.run(|_| {
            if loses {
                servers[0].erase("job");
            }
            result
        });
        assert!(!servers[0].has("job"));
        ran
    };
    assert_eq!(run(false, Ok(7)).unwrap(), 7);
    mentions(run(true, Ok(7)).unwrap_err(), "no longer held");
    mentions(run(true, Err(io::Error::other("the work's own"))).unwrap_err(), "the work's own");
}

#[test]
fn min_hold_on_success_keeps_nothing_after_a_failure() {
    let servers = start(1);
    let mutex = connect(&servers).mutex("job").min_hold_on_success(HOUR);
    drop(mutex.try_lock().unwrap());
    mutex.try_lock().unwrap().run(|_| Err::<(), _>(io::Error::other("failed"))).unwrap_err();
    catch_unwind(AssertUnwindSafe(|| mutex.try_with_lock(|_| panic!("on purpose")))).unwrap_err();
    let hung = mutex.clone().max_hold(ms(500)).try_lock().unwrap();
    assert!(hung.watch().wait_lost(AMPLE));
    free_on(&servers, "job");
    mutex.try_lock().unwrap().run(|_| Ok::<_, io::Error>(())).unwrap();
    assert!(servers[0].pttl("job") > 3_000_000);
}

#[test]
fn with_lock_never_counts_an_err_as_a_success() {
    let servers = start(1);
    let mutex = connect(&servers).mutex("job").min_hold_on_success(HOUR);
    let refusal = mutex.with_lock(|_| Err::<(), _>(io::Error::other("failed"))).unwrap_err();
    assert_eq!(refusal.kind(), quorumlock::ErrorKind::Config);
    mentions(refusal, "lock()?.run(work)");
    assert!(!servers[0].has("job"));
    assert_eq!(mutex.with_lock(|_| 7).unwrap().value, 7);
    assert!(servers[0].pttl("job") > 3_000_000);
}

#[test]
fn a_guard_knows_its_names_mode_and_slot_through_any_kind_of_lock() {
    fn describe(lock: impl Lockable) -> (Vec<u8>, Mode, Option<usize>) {
        let guard = lock.try_lock().unwrap();
        (guard.as_ref().name().to_vec(), guard.as_ref().mode(), guard.as_ref().slot())
    }
    let servers = start(1);
    let client = patient(servers.urls()).prefix("p:").connect().unwrap();
    let exclusive = (b"a".to_vec(), Mode::Exclusive, None);
    assert_eq!(describe(client.mutex_all(["b", "a"])), exclusive);
    assert_eq!(describe(client.reentrant_mutex("a")), exclusive);
    assert_eq!(describe(client.rwlock("a")), exclusive);
    assert_eq!(describe(client.rwlock("a").read_side()), (b"a".to_vec(), Mode::Read, None));
    assert_eq!(describe(client.semaphore("a", 1)), (b"a".to_vec(), Mode::Permit(1), Some(0)));

    let permits: Vec<_> = (0..3).map(|_| client.semaphore("pool", 3).try_lock().unwrap()).collect();
    assert_eq!(permits.iter().map(|permit| 1 << permit.slot().unwrap()).sum::<u8>(), 0b111);
    assert_eq!(
        client.mutex_all(["b", "a"]).lock().unwrap().names().collect::<Vec<_>>(),
        [b"a", b"b"]
    );
}

#[test]
fn an_error_says_how_a_lock_was_lost_and_whether_to_try_again() {
    let mut servers = start(1);
    let client = connect(&servers);
    let (erased, boxed): (_, Box<dyn RetryPolicy>) =
        (client.mutex("job").lock().unwrap(), Box::new(NoRetry));
    let busy = client.mutex("job").retry(Arc::new(boxed)).lock().unwrap_err();
    servers[0].erase("job");
    let (gone, hung) =
        (erased.verify().unwrap_err(), client.mutex("job").max_hold(ms(500)).lock().unwrap());
    assert!(hung.watch().wait_lost(AMPLE));
    servers[0].run(&["CONFIG", "SET", "requirepass", "secret"]);
    let refused = patient(servers.urls()).connect().unwrap_err();
    servers[0].kill().unwrap();
    let errors = [
        busy,
        gone,
        client.mutex("job").try_lock().unwrap_err(),
        hung.check().unwrap_err(),
        refused,
    ];
    assert_eq!(
        errors.map(|error| (error.loss(), error.is_retryable())),
        [
            (None, true),
            (Some(Loss::Gone), true),
            (None, true),
            (Some(Loss::MaxHold), false),
            (None, false)
        ]
    );
}
