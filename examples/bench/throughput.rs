//! Lock and unlock as fast as possible, each caller on a name of its own.

use std::thread;
use std::time::{Duration, Instant};

use quorumlock::Client;
use quorumlock::testing::Servers;
use tokio::runtime::{Builder, Runtime};

use crate::Failure;
use crate::report::{Runs, verdict};

const RUNS: usize = 5;
const RUN_TIME: Duration = Duration::from_secs(1);
const LEASE: Duration = Duration::from_secs(30);

struct Case {
    title: &'static str,
    callers: usize,
    /// How many nodes are behind a relay, and the round trip that it adds in milliseconds.
    distant: (usize, u64),
    /// The least ratio to rslock that we accept.
    target: f64,
}

const CASES: [Case; 4] = [
    Case { title: "1 caller", callers: 1, distant: (0, 0), target: 0.9 },
    Case { title: "16 callers", callers: 16, distant: (0, 0), target: 0.9 },
    Case { title: "64 callers", callers: 64, distant: (0, 0), target: 0.9 },
    Case { title: "16 callers, two nodes 30 ms away", callers: 16, distant: (2, 30), target: 10.0 },
];

pub fn run() -> Result<bool, Failure> {
    println!(
        "\nLock and unlock on five nodes, in cycles a second: the median of {RUNS} alternating runs of {RUN_TIME:?}"
    );
    println!(
        "{:34}{:>13}{:>18}{:>18}{:>8}  target",
        "", "quorumlock", "rslock, 1 thread", "rslock, threads", "ratio"
    );
    CASES.iter().try_fold(true, |all_met, case| Ok(measure(case)? && all_met))
}

fn measure(case: &Case) -> Result<bool, Failure> {
    let servers = Servers::start(5)?;
    let (mut urls, relays) = (servers.urls(), servers.relays()?);
    for (url, relay) in urls.iter_mut().zip(&relays).take(case.distant.0) {
        relay.delay(Duration::from_millis(case.distant.1));
        *url = relay.url();
    }
    let client = Client::connect(&urls)?;
    let runtimes = [
        Builder::new_current_thread().enable_all().build()?,
        Builder::new_multi_thread().enable_all().build()?,
    ];
    let managers = runtimes.each_ref().map(|_| rslock::LockManager::new(urls.clone()));

    let (mut ours, mut theirs) = (Runs::default(), [Runs::default(), Runs::default()]);
    // The first pass makes the connections and loads the scripts.
    for pass in 0..=RUNS {
        let time = if pass == 0 { RUN_TIME / 4 } else { RUN_TIME };
        let keep = |runs: &mut Runs, rate| (pass > 0).then(|| runs.push(rate));
        keep(&mut ours, quorumlock_rate(&client, case.callers, time)?);
        for ((runtime, manager), runs) in runtimes.iter().zip(&managers).zip(&mut theirs) {
            keep(runs, rslock_rate(runtime, manager, case.callers, time)?);
        }
    }
    let ratio = ours.median() / theirs[0].median().max(theirs[1].median());
    let is_met = ratio >= case.target;
    println!(
        "{:34}{ours:>13}{:>18}{:>18}{ratio:>8.2}  {} {}",
        case.title,
        theirs[0],
        theirs[1],
        case.target,
        verdict(is_met)
    );
    Ok(is_met)
}

fn quorumlock_rate(client: &Client, callers: usize, time: Duration) -> Result<f64, Failure> {
    let began = Instant::now();
    let call = |caller| {
        let mutex = client.mutex(format!("ours-{caller}")).lease(LEASE);
        let mut cycles = 0_u32;
        while began.elapsed() < time {
            mutex.lock()?.release()?;
            cycles += 1;
        }
        Ok::<_, Failure>(cycles)
    };
    let cycles = thread::scope(|scope| {
        let threads: Vec<_> =
            (0..callers).map(|caller| scope.spawn(move || call(caller))).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().map_err(|_| "a caller panicked")?)
            .sum::<Result<u32, _>>()
    })?;
    Ok(f64::from(cycles) / began.elapsed().as_secs_f64())
}

/// rslock as it is meant to be used: one task for each caller.
fn rslock_rate(
    runtime: &Runtime,
    manager: &rslock::LockManager,
    callers: usize,
    time: Duration,
) -> Result<f64, Failure> {
    let began = Instant::now();
    let call = |caller| {
        let (manager, name) = (manager.clone(), format!("theirs-{caller}"));
        runtime.spawn(async move {
            let mut cycles = 0_u32;
            while began.elapsed() < time {
                let lock = manager.lock(name.as_str(), LEASE).await?;
                manager.unlock(&lock).await;
                cycles += 1;
            }
            Ok::<_, Failure>(cycles)
        })
    };
    let tasks: Vec<_> = (0..callers).map(call).collect();
    let cycles = tasks.into_iter().map(|task| runtime.block_on(task)?).sum::<Result<u32, _>>()?;
    Ok(f64::from(cycles) / began.elapsed().as_secs_f64())
}
