//! A client process. It takes locks of every kind, and prints for how long each guard was valid
//! and how each call failed.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use fastrand::Rng;
use quorumlock::{Client, ClientBuilder, Error, LockGuard, NodeError};

use crate::history::{Failed, Hold, Mode, NAMES, PERMITS, now};
use crate::{Failure, starvation};

pub const VARIABLE: &str = "CHAOS_WORKER";
/// It covers the lease, each extension, and the difference between the clients' clocks.
pub const QUARANTINE: Duration = Duration::from_secs(2);
const LEASE: Duration = Duration::from_secs(1);
/// One for each kind of lock, so that a long hold on one leaves none of the others idle.
const THREADS: u64 = 5;

/// Works until standard input closes, or the time that it was given is over.
pub fn run(worker: usize) -> Result<(), Failure> {
    let seed: u64 = env::var("CHAOS_SEED")?.parse()?;
    let (began, limit) = (Instant::now(), Duration::from_secs(env::var("CHAOS_SECONDS")?.parse()?));
    let builder = ClientBuilder::from_env()?
        .node_timeout(Duration::from_millis(250))
        .connect_timeout(Duration::from_millis(500))
        .quarantine(QUARANTINE)
        .lazy(true)
        .wait_out_quarantine(false);
    let urls = env::var("QLOCK_NODES")?;
    let nodes: Vec<_> = urls.split(',').map(|url| url.trim_start_matches("redis://")).collect();
    let (shared, is_over) = (Mutex::new(builder.clone().connect()?), AtomicBool::new(false));
    let work = |number: u64| {
        let mut dice =
            Rng::with_seed(seed.wrapping_mul(1000).wrapping_add(worker as u64 * THREADS + number));
        while !is_over.load(SeqCst) && began.elapsed() < limit {
            let mut current = shared.lock().map_err(|_| "a thread panicked")?;
            // A new client has seen none of the restarts.
            let client = match dice.u8(..200) {
                0 => std::mem::replace(&mut *current, builder.clone().connect()?),
                _ => current.clone(),
            };
            drop(current);
            let mut turn = Turn {
                client: &client,
                nodes: &nodes,
                worker,
                dice: &mut dice,
                asked: now(),
                lease_end: None,
            };
            let outcome = turn.take(number);
            turn.report(outcome);
            thread::sleep(Duration::from_millis(dice.u64(..20)));
        }
        Ok::<_, Failure>(())
    };
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        let threads: Vec<_> =
            (0..THREADS).map(|number| scope.spawn(move || work(number))).collect();
        let is_idle = || is_done.load(SeqCst);
        scope.spawn(move || {
            starvation::watch(Some(worker), is_idle, |starved| println!("{starved}"))
        });
        let _ = io::stdin().read_line(&mut String::new());
        is_over.store(true, SeqCst);
        let outcomes: Vec<_> = threads.into_iter().map(|thread| thread.join()).collect();
        is_done.store(true, SeqCst);
        outcomes.into_iter().try_for_each(|outcome| outcome.map_err(|_| "a thread panicked")?)
    })
}

struct Turn<'a> {
    client: &'a Client,
    /// Each node's name in an error.
    nodes: &'a [&'a str],
    worker: usize,
    dice: &'a mut Rng,
    asked: u64,
    /// When the guard's first lease ends, if it does not renew itself.
    lease_end: Option<u64>,
}

impl Turn<'_> {
    fn take(&mut self, kind: u64) -> Result<(), Error> {
        let client = self.client;
        let wait = Duration::from_millis([0, 50, 1000, 3000][self.dice.usize(..4)]);
        let (renews, keeps) = (self.dice.u8(..5) > 0, self.dice.bool());
        macro_rules! set {
            ($lock:expr) => {
                $lock.lease(LEASE).auto_renew(renews).release_when_lost(!keeps)
            };
        }
        let [mutex, reentrant, rwlock, semaphore, several @ ..] = NAMES;
        let (names, mode, guard) = match (kind, self.dice.u8(..3)) {
            (0, 1..) => {
                (vec![mutex], Mode::Exclusive, set!(client.mutex(mutex)).try_lock_for(wait)?)
            }
            (0, 0) => {
                let text = set!(client.mutex(mutex)).try_lock_for(wait)?.into_string()?;
                (vec![mutex], Mode::Exclusive, client.resume(&text)?)
            }
            (1, _) => {
                let lock = set!(client.reentrant_mutex(reentrant));
                let (outer, inner) = (lock.try_lock_for(wait)?, lock.try_lock()?);
                drop(outer);
                self.hold(&[reentrant], Mode::Exclusive, &inner, renews, keeps);
                return inner.release();
            }
            (2, 0) => {
                (vec![rwlock], Mode::Exclusive, set!(client.rwlock(rwlock)).try_write_for(wait)?)
            }
            (2, _) => (vec![rwlock], Mode::Read, set!(client.rwlock(rwlock)).try_read_for(wait)?),
            (3, _) => (
                vec![semaphore],
                Mode::Permit,
                set!(client.semaphore(semaphore, PERMITS)).try_lock_for(wait)?,
            ),
            _ => {
                let count = self.dice.usize(1..=3);
                let names = self.dice.choose_multiple(several, count);
                let guard = set!(client.mutex_all(&names)).try_lock_for(wait)?;
                (names, Mode::Exclusive, guard)
            }
        };
        self.hold(&names, mode, &guard, renews, keeps);
        guard.release()
    }

    /// Prints the record of an error, unless all that it says is that the lock is busy.
    fn report(&self, outcome: Result<(), Error>) {
        let Err(error) = outcome else { return };
        if error.is_busy() && error.node_errors().is_empty() {
            return;
        }
        let cause = |cause: &NodeError| {
            let vote = cause.node().split_once("/vote-").and_then(|(_, vote)| vote.parse().ok());
            let node = self.nodes.iter().position(|node| *node == cause.node());
            let node = node.or(vote.map(|vote: usize| vote - 1));
            (node.expect("an error names only our nodes"), format!("{:?}", cause.kind()))
        };
        let failed = Failed {
            worker: self.worker,
            time: self.asked..now(),
            lease_end: self.lease_end,
            kind: format!("{:?}", error.kind()),
            nodes: error.node_errors().iter().map(cause).collect(),
            message: error.to_string(),
        };
        println!("{failed}");
    }

    /// Keeps the guard for a while, and prints its record.
    ///
    /// The clock is read before the guard each time, so a pause can only shorten the record. A guard
    /// that `keeps` a lost lock is held to all the time that it promised, also through a pause.
    fn hold(
        &mut self,
        names: &[&'static str],
        mode: Mode,
        guard: &LockGuard,
        renews: bool,
        keeps: bool,
    ) {
        let got = now();
        self.lease_end = (!renews).then(|| got + guard.remaining().as_micros() as u64);
        let length = if self.dice.u8(..40) == 0 {
            self.dice.u64(300_000..1_500_000)
        } else {
            self.dice.u64(..20_000)
        };
        let mut until = got;
        loop {
            let (time, left) = (now(), guard.remaining());
            if !left.is_zero() {
                until = time + if keeps { left.as_micros() as u64 } else { 0 };
            }
            if time >= got + length {
                break;
            }
            match self.dice.u8(..100) {
                0 => self.report(guard.verify()),
                1 => self.report(guard.extend(LEASE * 3 / 2)),
                _ => thread::sleep(Duration::from_millis(5)),
            }
        }
        let (valid, was_lost) = (got..until.min(now()), guard.check().is_err());
        let (worker, token, asked) = (self.worker, guard.fencing_token(), self.asked);
        for name in names {
            println!(
                "{}",
                Hold { name, mode, worker, token, asked, valid: valid.clone(), was_lost }
            );
        }
    }
}
