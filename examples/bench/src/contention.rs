//! One busy lock: how often it changes hands, and how long the unluckiest wait.

use std::thread;
use std::time::{Duration, Instant};

use quorumlock::testing::Servers;
use quorumlock::{Client, Mutex};

use crate::report::{Runs, quiet, verdict};
use crate::{Failure, on_threads};

const CALLERS: usize = 16;
const HOLD: Duration = Duration::from_millis(5);
const PAUSE: Duration = Duration::from_millis(5);
const RUNS: usize = 3;
const RUN_TIME: Duration = Duration::from_secs(4);
const LEASE: Duration = Duration::from_secs(30);

/// The hand-offs a second of each run, and its 99th-percentile wait in milliseconds.
#[derive(Default)]
struct Figures {
    rate: Runs,
    slowest: Runs,
}

impl Figures {
    fn push(&mut self, [rate, slowest]: [f64; 2]) {
        self.rate.push(rate);
        self.slowest.push(slowest);
    }
}

/// Has each caller take turns, through `take`, which runs its argument under the lock.
fn measure(
    time: Duration,
    take: impl Fn(&mut dyn FnMut()) -> Result<(), Failure> + Sync,
) -> Result<[f64; 2], Failure> {
    let began = Instant::now();
    let call = |_| {
        let mut waits = Vec::new();
        while began.elapsed() < time {
            let asked = Instant::now();
            take(&mut || {
                waits.push(asked.elapsed());
                thread::sleep(HOLD);
            })?;
            thread::sleep(PAUSE);
        }
        Ok(waits)
    };
    let mut waits = on_threads(CALLERS, call)?.concat();
    waits.sort();
    let rate = waits.len() as f64 / began.elapsed().as_secs_f64();
    Ok([rate, waits[waits.len() * 99 / 100].as_secs_f64() * 1000.0])
}

fn measure_ours(time: Duration, mutex: &Mutex) -> Result<[f64; 2], Failure> {
    measure(time, |work| Ok(mutex.with_lock(|_| work())?.held?))
}

pub fn run() -> Result<bool, Failure> {
    println!(
        "\nOne lock, {CALLERS} threads, {HOLD:?} hold and {PAUSE:?} pause: the median of {RUNS} alternating runs of {RUN_TIME:?}"
    );
    let servers = Servers::start(5)?;
    let ours = Client::connect(servers.urls())?.mutex("ours").lease(LEASE);
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let theirs = rslock::LockManager::new(servers.urls());

    let [mut alone, mut healthy, mut frozen, mut peer] = [(); 4].map(|()| Figures::default());
    for _ in 0..RUNS {
        let began = Instant::now();
        (0..100).for_each(|_| thread::sleep(HOLD));
        alone.rate.push(100.0 / began.elapsed().as_secs_f64());
        healthy.push(quiet(|| measure_ours(RUN_TIME, &ours))?);
        peer.push(quiet(|| {
            measure(RUN_TIME, |work| {
                let lock = runtime.block_on(theirs.acquire_no_guard("theirs", LEASE))?;
                work();
                runtime.block_on(theirs.unlock(&lock));
                Ok(())
            })
        })?);
        servers[0].freeze()?;
        frozen.push(quiet(|| measure_ours(RUN_TIME, &ours))?);
        servers[0].thaw()?;
    }

    println!(
        "{:34}{:>13}{:>12}{:>14}{:>11}",
        "", "hand-offs/s", "of ceiling", "p99 wait, ms", "of rslock"
    );
    println!("{:34}{:>13}", "ceiling: holding alone", alone.rate);
    let row = |title: &str, figures: &Figures| {
        let shares = (
            figures.rate.median() / alone.rate.median(),
            figures.slowest.median() / peer.slowest.median(),
        );
        print!(
            "{title:34}{:>13}{:>12.2}{:>14}{:>11.2}",
            figures.rate, shares.0, figures.slowest, shares.1
        );
        shares
    };
    row("rslock", &peer);
    println!();
    let mut all_met = true;
    for (title, figures) in [("quorumlock", &healthy), ("quorumlock, one node frozen", &frozen)] {
        let (rate, wait) = row(title, figures);
        let (is_fast, is_fair) = (rate >= 0.85, wait <= 1.0 / 6.0);
        println!("  0.85 {}, 1/6 {}", verdict(is_fast), verdict(is_fair));
        all_met &= is_fast && is_fair;
    }
    Ok(all_met)
}
