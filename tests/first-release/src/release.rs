//! Taking any kind of lock with one release.

use std::thread::{self, JoinHandle};
use std::time::Duration;

use quorumlock::testing::Servers;

pub use super::library::{Client, ClientBuilder, Error, LockGuard, Mode};
use crate::support::{AMPLE, HOUR, Kind, PERMITS, PREFIX, eventually, second_name};

/// A builder whose timeouts a busy test machine does not set off.
pub fn patient(urls: impl IntoIterator<Item = String>) -> ClientBuilder {
    Client::builder(urls).prefix(PREFIX).node_timeout(AMPLE).connect_timeout(AMPLE)
}

pub fn connect(servers: &Servers) -> Client {
    patient(servers.urls()).connect().unwrap()
}

pub fn mode(kind: Kind) -> Mode {
    match kind {
        Kind::Mutex | Kind::Names | Kind::Write => Mode::Exclusive,
        Kind::Read => Mode::Read,
        Kind::Permit => Mode::Permit(PERMITS as u16),
    }
}

/// The lease outlasts the test, so no lock comes free by expiring.
pub fn take_within(
    client: &Client,
    kind: Kind,
    name: &str,
    label: &str,
    timeout: Duration,
) -> Result<LockGuard, Error> {
    let names = [name, &second_name(name)];
    match kind {
        Kind::Mutex => client.mutex(name).lease(HOUR).label(label).try_lock_for(timeout),
        Kind::Names => client.mutex_all(names).lease(HOUR).label(label).try_lock_for(timeout),
        Kind::Write => client.rwlock(name).lease(HOUR).label(label).try_write_for(timeout),
        Kind::Read => client.rwlock(name).lease(HOUR).label(label).try_read_for(timeout),
        Kind::Permit => {
            client.semaphore(name, PERMITS).lease(HOUR).label(label).try_lock_for(timeout)
        }
    }
}

/// It waits, because an earlier call may have returned before its slowest node had answered.
#[track_caller]
pub fn take(client: &Client, kind: Kind, name: &str) -> LockGuard {
    take_within(client, kind, name, "", AMPLE).unwrap()
}

/// The error of one attempt, which must find the lock busy.
#[track_caller]
pub fn refused(client: &Client, kind: Kind, name: &str) -> Error {
    match take_within(client, kind, name, "", Duration::ZERO) {
        Ok(_) => panic!("{name:?} was granted as {kind:?}"),
        Err(error) if error.is_busy() => error,
        Err(error) => panic!("{name:?} as {kind:?}: {error}"),
    }
}

/// Starts a waiter, and returns when it is in line.
#[track_caller]
pub fn join_line(client: &Client, kind: Kind, name: &str, label: &str) -> JoinHandle<LockGuard> {
    let waiter = {
        let (client, name, label) = (client.clone(), name.to_owned(), label.to_owned());
        thread::spawn(move || take_within(&client, kind, &name, &label, HOUR).unwrap())
    };
    eventually("the waiter is in line", || {
        assert!(!waiter.is_finished(), "{label:?} did not wait for {name:?}");
        client.status(name).unwrap().waiters().iter().any(|waiter| waiter.label() == Some(label))
    });
    waiter
}
