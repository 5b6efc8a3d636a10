//! What the tests share.

pub mod child;
#[cfg(target_os = "linux")]
pub mod clock;
mod gateway;
pub mod logs;
#[cfg(target_os = "linux")]
pub mod postgres;
mod proxy;
mod server;

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use quorumlock::testing::{Relay, Server, Servers};
use quorumlock::{Client, ClientBuilder, Error, NodeErrorKind, RestartPolicy};

pub use self::gateway::{Gateway, Refusal};
pub use self::proxy::Proxy;
pub use self::server::{COUNTERS, Inspect, queue, record};

/// Longer than anything should take. A call that waits out a timeout of [`HOUR`] fails against it.
pub const AMPLE: Duration = Duration::from_secs(30);
pub const HOUR: Duration = Duration::from_secs(3600);

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub fn start(count: usize) -> Servers {
    Servers::start(count).unwrap()
}

/// A builder whose timeouts a busy test machine does not set off.
pub fn patient(urls: impl IntoIterator<Item = impl AsRef<str>>) -> ClientBuilder {
    Client::builder(urls).node_timeout(AMPLE).connect_timeout(AMPLE)
}

/// A builder for tests that need a timeout to happen.
pub fn hasty(urls: impl IntoIterator<Item = impl AsRef<str>>) -> ClientBuilder {
    Client::builder(urls).node_timeout(ms(400)).connect_timeout(secs(1))
}

/// A replica of `primary` that has caught up with it.
pub fn replica_of(primary: &Server) -> Server {
    primary.run(&["CONFIG", "SET", "repl-diskless-sync-delay", "0"]);
    let replica =
        Server::start_with(&["--replicaof", "127.0.0.1", &primary.port().to_string()]).unwrap();
    eventually("the replica follows", || {
        primary.run(&["INCR", "pulse"]);
        thread::sleep(ms(20));
        primary.get("pulse") == replica.get("pulse")
    });
    replica
}

/// Checks that a lock can be taken, is then busy, and can be renewed and released.
#[track_caller]
pub fn works(client: &Client) {
    let guard = client.mutex("job").try_lock().unwrap();
    assert!(client.mutex("job").try_lock().unwrap_err().is_busy());
    guard.extend(secs(40)).unwrap();
    guard.verify().unwrap();
    guard.release().unwrap();
}

pub fn connect(servers: &Servers) -> Client {
    patient(servers.urls()).connect().unwrap()
}

/// A builder for tests in which a server restarts, and which are about something else.
pub fn trusting(urls: impl IntoIterator<Item = impl AsRef<str>>) -> ClientBuilder {
    patient(urls).restart_policy(RestartPolicy::Off)
}

/// A client that reports a quarantine at its first call, where another would wait it out at connect.
pub fn newcomer(urls: impl IntoIterator<Item = impl AsRef<str>>) -> Client {
    patient(urls).lazy(true).wait_out_quarantine(false).connect().unwrap()
}

pub fn urls(relays: &[Relay]) -> Vec<String> {
    relays.iter().map(Relay::url).collect()
}

/// A client that can reach only the servers at the positions in `reachable`, and its links.
pub fn partitioned(servers: &Servers, reachable: &[usize]) -> (Client, Vec<Relay>) {
    let links = servers.relays().unwrap();
    (0..links.len()).filter(|node| !reachable.contains(node)).for_each(|node| links[node].cut());
    let client = hasty(urls(&links)).connect().unwrap();
    (client, links)
}

#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < AMPLE, "gave up waiting until {what}");
        thread::sleep(ms(5));
    }
}

/// Runs `work`, and fails if it has not returned in ample time.
#[track_caller]
pub fn promptly<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    joined(thread::spawn(work))
}

/// Takes `count` steps on a thread of its own. The whole may be slow, but no step may take ample time.
#[track_caller]
pub fn steadily(count: usize, mut step: impl FnMut() + Send + 'static) {
    let (sender, steps) = mpsc::channel();
    thread::spawn(move || {
        (0..count).try_for_each(|_| {
            step();
            sender.send(())
        })
    });
    (0..count).for_each(|_| steps.recv_timeout(AMPLE).expect("a step failed or never ended"));
}

/// Calls `step` with each number below `count`, on enough threads for lock calls to share batches.
pub fn in_a_crowd<T: Send>(count: usize, step: impl Fn(usize) -> T + Sync) -> Vec<T> {
    const THREADS: usize = 25;
    let share = &|first| (first..count).step_by(THREADS).map(&step).collect::<Vec<_>>();
    thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS).map(|first| scope.spawn(move || share(first))).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    })
}

/// Waits until each server has the key. A call returns before its slowest nodes have answered.
#[track_caller]
pub fn held_on(servers: &[Server], key: &str) {
    eventually("each server has the key", || servers.iter().all(|server| server.has(key)));
}

#[track_caller]
pub fn free_on(servers: &[Server], key: &str) {
    eventually("no server has the key", || !servers.iter().any(|server| server.has(key)));
}

/// Waits until the client's locks reach each of these servers.
#[track_caller]
pub fn voting(client: &Client, servers: &[Server]) {
    eventually("each server votes", || {
        let Ok(_guard) = client.mutex("roll-call").try_lock() else { return false };
        thread::sleep(ms(10));
        servers.iter().all(|server| server.has("roll-call"))
    });
    free_on(servers, "roll-call");
    // A link that is cut next should have nothing of this on it.
    thread::sleep(ms(100));
}

/// Leaves a key for `name` on the last server alone, as a release that missed it would. Returns its id.
#[track_caller]
pub fn leave_over(servers: &Servers, name: &str) -> String {
    let client = connect(servers);
    voting(&client, servers);
    let guard = client.mutex(name).lease(HOUR).label("left over").try_lock().unwrap();
    held_on(servers, name);
    let id = guard.id();
    guard.into_string().unwrap();
    client.close();
    servers[..servers.len() - 1].iter().for_each(|server| server.erase(name));
    id
}

/// Waits until `count` calls are in the queue for `name`.
#[track_caller]
pub fn queued(client: &Client, name: &str, count: usize) {
    eventually("the waiters have queued", || client.status(name).unwrap().waiters().len() == count);
}

/// Waits until each server has `count` places for `name`, all of subscribed waiters.
#[track_caller]
pub fn subscribed(servers: &[Server], name: &str, count: usize) {
    let all_there = |server: &Server| {
        let places = server.places(name);
        places.len() == count && places.iter().all(|(_, is_subscribed)| *is_subscribed)
    };
    eventually("the waiters have subscribed", || servers.iter().all(all_there));
}

/// The result of a thread that should end soon.
#[track_caller]
pub fn joined<T>(thread: thread::JoinHandle<T>) -> T {
    eventually("the thread ends", || thread.is_finished());
    thread.join().unwrap()
}

pub fn kinds(error: &Error) -> Vec<NodeErrorKind> {
    error.node_errors().iter().map(|node| node.kind()).collect()
}

/// Checks the cause for each node in the error of `call`, and returns that error. A call that has
/// failed gives the other nodes only a moment, so it is made again if one of them was too late.
#[track_caller]
pub fn fails_with(causes: &[NodeErrorKind], mut call: impl FnMut() -> Error) -> Error {
    let (began, mut error) = (Instant::now(), call());
    while kinds(&error).contains(&NodeErrorKind::Timeout) && began.elapsed() < AMPLE {
        error = call();
    }
    assert_eq!(kinds(&error), causes, "{error}");
    error
}

#[track_caller]
pub fn mentions(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{text:?} does not mention {part:?}");
}

/// The code blocks of a page of the manual that are marked as `language`.
pub fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let blocks = page.split("```").skip(1).step_by(2);
    blocks.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}
