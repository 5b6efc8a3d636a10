//! A store in memory behaves as a server does, and lets a test take locks away.

use std::sync::mpsc;
use std::thread;

use quorumlock::memory::Store;
use quorumlock::{Client, Error, NodeErrorKind};

use crate::support::*;

/// What each step of a tour of the library gave, without what differs from run to run.
fn tour(one: &Client, other: &Client) -> Result<Vec<String>, Error> {
    let mut seen = Vec::new();
    let mut try_each = |name: &str| {
        let outcomes = [
            other.mutex(name).try_lock(),
            other.rwlock(name).try_read(),
            other.semaphore(name, 2).try_lock(),
            other.semaphore(name, 3).try_lock(),
        ];
        let status = other.status(name)?;
        let kinds = outcomes.map(|outcome| outcome.map(drop).map_err(|error| error.kind()));
        seen.push(format!("{name}: {kinds:?}, {} holders", status.holders().len()));
        Ok::<_, Error>(())
    };
    let guards = [
        one.mutex_all(["a", "b"]).lock()?,
        one.rwlock("read").read()?,
        one.semaphore("pool", 2).lock()?,
        other.resume(&one.mutex("passed").lock()?.into_string()?)?,
    ];
    let nested = [one.reentrant_mutex("nested").lock()?, one.reentrant_mutex("nested").lock()?];
    one.mutex("daily").min_hold(HOUR).lock()?.release()?;
    ["a", "b", "read", "pool", "passed", "nested", "daily"]
        .into_iter()
        .try_for_each(&mut try_each)?;
    guards[0].extend(HOUR)?;
    one.force_release("pool").now().run()?;
    seen.push(format!("{:?}", one.list("*")?.iter().map(|lock| lock.name()).collect::<Vec<_>>()));
    seen.extend(guards.map(|guard| format!("{:?}", guard.release().map_err(|error| error.kind()))));
    drop(nested);
    Ok(seen)
}

#[test]
fn every_kind_of_lock_behaves_as_on_a_real_server() {
    let (servers, store) = (start(1), Store::new());
    let real = tour(&connect(&servers), &connect(&servers)).unwrap();
    assert_eq!(tour(&store.client(), &store.client()).unwrap(), real);
    assert!(store.client().examine()[0].error.is_none());
}

#[test]
fn clients_made_alone_share_nothing_and_their_tokens_rise() {
    let (one, other) = (Client::in_memory(), Client::in_memory());
    let first = one.mutex("job").lock().unwrap();
    other.mutex("job").try_lock().unwrap().release().unwrap();
    let token = first.fencing_token();
    drop(first);
    assert!(one.clone().mutex("job").try_lock().unwrap().fencing_token() > token);
}

#[test]
fn waiters_are_served_in_order_and_leases_run_out() {
    let store = Store::new();
    let client = store.client();
    let holder = client.mutex("job").lock().unwrap();
    let waiters = [1, 2, 3].map(|count| {
        let mutex = store.client().mutex("job");
        let waiter = thread::spawn(move || mutex.lock().unwrap().fencing_token());
        queued(&client, "job", count);
        waiter
    });
    drop(holder);
    assert!(waiters.map(joined).is_sorted());

    let brief = client.mutex("job").lease(ms(500)).auto_renew(false).lock().unwrap();
    let _next = client.mutex("job").try_lock_for(AMPLE).unwrap();
    assert!(brief.check().unwrap_err().is_lost());
}

#[test]
fn when_lose_returns_the_guards_are_lost_and_the_name_is_free() {
    let store = Store::new();
    let (one, other) = (store.client(), store.client());
    let spared = one.mutex("spared").lock().unwrap();
    let takes: [&dyn Fn() -> Vec<_>; 4] = [
        &|| vec![one.mutex("job").min_hold(HOUR).lock()],
        &|| vec![one.mutex_all(["job", "more"]).release_when_lost(false).lock()],
        &|| vec![one.rwlock("job").read(), other.rwlock("job").read()],
        &|| vec![one.semaphore("job", 2).lock(), other.semaphore("job", 2).lock()],
    ];
    for take in takes {
        let guards: Vec<_> = take().into_iter().map(Result::unwrap).collect();
        let (sender, lost) = mpsc::channel();
        guards[0].on_lost(move |error| sender.send(error).unwrap());
        store.lose("job");
        assert!(guards.iter().all(|guard| guard.check().unwrap_err().is_lost()));
        let next = other.mutex("job").try_lock().unwrap();
        assert!(lost.recv_timeout(AMPLE).unwrap().is_lost());
        assert!(guards.into_iter().all(|guard| guard.release().unwrap_err().is_lost()));
        next.release().unwrap();
    }
    ["free", ""].into_iter().for_each(|name| store.lose(name));
    spared.release().unwrap();
}

#[test]
fn lose_lets_the_next_waiter_in_and_leaves_its_guard_alone() {
    let store = Store::new();
    let client = store.client();
    let outcome = client.mutex("job").with_lock(|_| {
        let mutex = store.client().mutex("job");
        let waiter = thread::spawn(move || mutex.lock().unwrap());
        queued(&client, "job", 1);
        store.lose("job");
        joined(waiter)
    });
    let outcome = outcome.unwrap();
    assert!(outcome.held.unwrap_err().is_lost());
    outcome.value.release().unwrap();
}

#[test]
fn an_unreachable_store_fails_calls_as_unavailable_and_keeps_its_locks() {
    let store = Store::new();
    let client = store.client();
    let (guard, doomed) =
        (client.mutex("held").lock().unwrap(), client.mutex("doomed").lock().unwrap());
    store.set_reachable(false);
    for error in
        [client.mutex("job").try_lock(), store.client().mutex("job").lock()].map(Result::unwrap_err)
    {
        assert!(error.is_unavailable() && kinds(&error) == [NodeErrorKind::Unreachable]);
    }
    assert!(guard.verify().unwrap_err().is_unavailable() && client.status("job").is_err());
    store.lose("doomed");
    assert!(doomed.check().is_err());

    store.set_reachable(true);
    client.mutex("job").try_lock().unwrap().release().unwrap();
    assert!(client.mutex("held").try_lock().unwrap_err().is_busy());
    guard.release().unwrap();
}
