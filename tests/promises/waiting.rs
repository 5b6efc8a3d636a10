//! Waits end when they should: at the release, the deadline, the policy's word or a cancellation.

use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use quorumlock::retry::{Fixed, NoRetry};
use quorumlock::{CancelToken, Client, RetryPolicy};

use crate::support::*;

/// Reports each failure, and pauses for a set time.
struct Reporting(mpsc::Sender<u32>, Duration);

impl RetryPolicy for Reporting {
    fn pause(&self, failures: u32, _waited: Duration) -> Option<Duration> {
        let _ = self.0.send(failures);
        Some(self.1)
    }
}

#[test]
fn a_long_wait_gives_a_fresh_guard() {
    let servers = start(3);
    let client = connect(&servers);
    let _first = client.mutex("job").lease(secs(3)).auto_renew(false).try_lock().unwrap();
    let second =
        client.mutex("job").lease(secs(2)).auto_renew(false).try_lock_for(Duration::MAX).unwrap();
    second.verify().unwrap();
}

#[test]
fn a_timed_wait_ends_at_its_deadline_and_not_a_pause_later() {
    let servers = start(3);
    let mutex = connect(&servers).mutex("job").retry(Fixed::new(9, HOUR));
    let _guard = mutex.try_lock().unwrap();
    promptly(move || {
        let began = Instant::now();
        assert!(mutex.try_lock_for(ms(700)).unwrap_err().is_busy());
        assert!(began.elapsed() >= ms(700));
        assert!(mutex.try_lock_until(began + ms(1400)).unwrap_err().is_busy());
        assert!(began.elapsed() >= ms(1400));
    });
}

#[test]
fn a_wait_with_no_time_left_still_takes_a_free_lock() {
    let servers = start(3);
    let mutex = connect(&servers).mutex("job");
    let past = Instant::now();
    drop(mutex.try_lock_for(Duration::ZERO).unwrap());
    drop(mutex.try_lock_for(Duration::from_nanos(1)).unwrap());
    drop(mutex.try_lock_until(past).unwrap());
}

#[test]
fn a_wait_that_is_shorter_than_a_round_trip_gets_what_try_lock_would() {
    let servers = start(3);
    servers.iter().for_each(|server| server.run(&["SET", "taken", "by another"]));
    let links = servers.relays().unwrap();
    links.iter().for_each(|link| link.delay(ms(500)));
    // The first call has to connect as well.
    let client = patient(urls(&links)).lazy(true).connect().unwrap();
    let _first = client.mutex("first").try_lock_for(ms(10)).unwrap();
    let _second = client.mutex("second").try_lock_until(Instant::now() + ms(300)).unwrap();
    assert!(client.mutex("taken").try_lock_for(ms(10)).unwrap_err().is_busy());
}

#[test]
fn the_policy_says_when_to_give_up() {
    struct Recording(Arc<Mutex<Vec<(u32, Duration)>>>);

    impl RetryPolicy for Recording {
        fn pause(&self, failures: u32, waited: Duration) -> Option<Duration> {
            self.0.lock().unwrap().push((failures, waited));
            Fixed::new(3, ms(20)).pause(failures, waited)
        }
    }

    let servers = start(1);
    let seen = Arc::default();
    let client = patient(servers.urls()).retry(Recording(Arc::clone(&seen))).connect().unwrap();
    let _guard = client.mutex("job").try_lock().unwrap();
    assert!(client.mutex("job").try_lock().unwrap_err().is_busy());
    assert!(client.mutex("job").retry(NoRetry).lock().unwrap_err().is_busy());
    assert!(client.mutex("job").lock().unwrap_err().is_busy());

    let seen = seen.lock().unwrap();
    assert_eq!(seen.iter().map(|(failures, _)| *failures).collect::<Vec<_>>(), [1, 2, 3, 4]);
    assert!(seen[3].1 >= ms(60));
}

#[test]
fn a_token_cancels_a_wait_and_a_shutdown_cancels_all() {
    let servers = start(3);
    let client = connect(&servers);
    let guard = client.mutex("job").lease(ms(1500)).try_lock().unwrap();
    let token = CancelToken::new();
    let wait = |token: &CancelToken| {
        let (sender, failures) = mpsc::channel();
        let mutex = client.mutex("job").retry(Reporting(sender, HOUR)).cancel_on(token);
        let waiting = thread::spawn(move || mutex.lock().unwrap_err());
        assert_eq!(failures.recv_timeout(AMPLE), Ok(1));
        waiting
    };
    let (cancelled, other) = (wait(&token), wait(&CancelToken::new()));

    token.cancel();
    assert!(joined(cancelled).is_cancelled() && !other.is_finished());
    assert!(client.mutex("free").cancel_on(&token).try_lock().unwrap_err().is_cancelled());

    client.clone().shutdown();
    assert!(joined(other).is_cancelled());
    assert!(client.mutex("free").try_lock().unwrap_err().is_cancelled());
    assert!(!guard.watch().wait_lost(secs(2)));
    guard.release().unwrap();
}

#[test]
fn cancelling_ends_an_attempt_that_is_under_way_and_undoes_it() {
    let servers = start(1);
    let link = servers[0].relay().unwrap();
    let client = Client::builder([link.url()]).node_timeout(HOUR).connect().unwrap();
    voting(&client, &servers);
    let token = CancelToken::new();
    let mutex = client.mutex("job").lease(HOUR).cancel_on(&token);

    link.cut_replies();
    let waiting = thread::spawn(move || mutex.lock().unwrap_err());
    held_on(&servers, "job");
    token.cancel();
    assert!(joined(waiting).is_cancelled());
    link.heal();
    free_on(&servers, "job");
}

#[test]
fn a_wait_rides_out_a_short_outage_and_reports_a_long_one() {
    let mut servers = start(1);
    let (sender, failures) = mpsc::channel();
    let enduring = patient(servers.urls())
        .outage_timeout(HOUR)
        .quarantine(secs(1))
        .retry(Reporting(sender, ms(10)))
        .connect()
        .unwrap();
    let brief = patient(servers.urls()).outage_timeout(ms(500)).connect().unwrap();
    servers[0].kill().unwrap();
    let waiting = thread::spawn(move || enduring.mutex("job").lock());

    let began = Instant::now();
    assert!(promptly(move || brief.mutex("job").lock().unwrap_err()).is_unavailable());
    assert!(began.elapsed() >= ms(500) && failures.recv_timeout(AMPLE).is_ok());
    servers[0].restart().unwrap();
    joined(waiting).unwrap().release().unwrap();
}

#[test]
fn of_clients_that_try_at_the_same_moment_exactly_one_wins() {
    let servers = start(5);
    let clients: Vec<_> = (0..4).map(|_| connect(&servers)).collect();
    let barrier = Barrier::new(clients.len());
    for round in 0..100 {
        let guards: Vec<_> = thread::scope(|scope| {
            let attempt = |client: &Client| {
                barrier.wait();
                client
                    .mutex(format!("job-{round}"))
                    .try_lock()
                    .inspect_err(|error| assert!(error.is_busy()))
            };
            let attempts: Vec<_> =
                clients.iter().map(|client| scope.spawn(move || attempt(client))).collect();
            attempts.into_iter().filter_map(|attempt| attempt.join().unwrap().ok()).collect()
        });
        assert_eq!(guards.len(), 1, "in round {round}");
    }
}
