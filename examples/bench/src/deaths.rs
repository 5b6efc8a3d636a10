//! What a holder or a waiter that dies costs the next in line.

use std::thread;
use std::time::{Duration, Instant};

use quorumlock::testing::Servers;
use quorumlock::{Client, Status};
use rustix::process::Signal;

use crate::Failure;
use crate::child::Child;
use crate::report::{Runs, verdict};

const RUNS: usize = 5;
const NAME: &str = "deaths";
const LEASE: Duration = Duration::from_secs(2);
const LIMIT: Duration = Duration::from_secs(20);

/// A title, the signal that strikes a waiter if it is not the holder that dies, and the target.
const CASES: [(&str, Option<Signal>, f64); 3] = [
    ("holder killed, from its expiry", None, 100.0),
    ("waiter killed, from the release", Some(Signal::KILL), 4000.0),
    ("waiter stopped, from the release", Some(Signal::STOP), 4000.0),
];

/// Waits for the lock and holds it, until it is killed.
pub fn victim() -> Result<(), Failure> {
    let _guard = Client::from_env()?.mutex(NAME).lease(LEASE).try_lock_for(LIMIT)?;
    thread::sleep(LIMIT);
    Ok(())
}

pub fn run() -> Result<bool, Failure> {
    println!("\nThe delay to the next in line, in ms: the worst of {RUNS} runs");
    let servers = Servers::start(5)?;
    let client = Client::connect(servers.urls())?;
    let mut all_met = true;
    for (title, signal, target) in CASES {
        let mut runs = Runs::default();
        for _ in 0..RUNS {
            runs.push(measure(&servers.urls(), &client, signal)?);
        }
        let worst = runs.highest();
        println!("{title:33}{worst:>13.1}  {target} {}", verdict(worst <= target));
        all_met &= worst <= target;
    }
    Ok(all_met)
}

fn measure(urls: &[String], client: &Client, signal: Option<Signal>) -> Result<f64, Failure> {
    let delay = match signal {
        None => after_holder(urls, client)?,
        Some(signal) => after_waiter(urls, client, signal)?,
    };
    Ok(delay.as_secs_f64() * 1000.0)
}

fn wait_for(client: &Client, is_so: impl Fn(&Status) -> bool) -> Result<(), Failure> {
    let began = Instant::now();
    while !is_so(&client.status(NAME)?) {
        if began.elapsed() > LIMIT {
            return Err("a process never came to the lock".into());
        }
        thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}

/// From when `free` says that the lock was free, until a caller who was in line has it.
fn delay(
    client: &Client,
    waiters: usize,
    free: impl FnOnce() -> Result<Instant, Failure>,
) -> Result<Duration, Failure> {
    thread::scope(|scope| {
        let next = scope.spawn(|| client.mutex(NAME).try_lock_for(LIMIT).map(|_| Instant::now()));
        wait_for(client, |status| status.waiters().len() == waiters)?;
        let freed = free()?;
        Ok(next.join().map_err(|_| "a caller panicked")??.saturating_duration_since(freed))
    })
}

fn after_holder(urls: &[String], client: &Client) -> Result<Duration, Failure> {
    let holder = Child::start("victim", urls)?;
    wait_for(client, Status::is_held)?;
    delay(client, 1, || {
        drop(holder);
        let (asked, status) = (Instant::now(), client.status(NAME)?);
        let left = status.holders().first().and_then(|holder| holder.expires_in());
        Ok(asked + left.ok_or("the lock did not outlive its holder")?)
    })
}

fn after_waiter(urls: &[String], client: &Client, signal: Signal) -> Result<Duration, Failure> {
    let guard = client.mutex(NAME).try_lock_for(LIMIT)?;
    let waiter = Child::start("victim", urls)?;
    wait_for(client, |status| status.waiters().len() == 1)?;
    delay(client, 2, || {
        waiter.signal(signal)?;
        let freed = Instant::now();
        guard.release()?;
        Ok(freed)
    })
}
