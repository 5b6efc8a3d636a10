//! Many callers for one lock, some of them far from the nodes.

use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use quorumlock::{Client, Error, LockGuard};
use redis::Value;

use crate::report::{self, Runs, verdict};
use crate::stage::{Nodes, Stage, query};
use crate::{Failure, on_threads};

const RUNS: usize = 3;
const FAR: Nodes = Nodes::Distant(5, 20);
const LONGEST_SCRIPT: f64 = 50.0;

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

struct Case {
    title: &'static str,
    nodes: Nodes,
    /// The callers are spread over this many.
    clients: usize,
    measure: fn(&[Client]) -> Result<f64, Failure>,
    target: &'static str,
    is_met: fn(f64) -> bool,
}

const CASES: [Case; 6] = [
    Case {
        title: "hand-off 20 ms away, in round trips",
        nodes: FAR,
        clients: 4,
        measure: hand_off,
        target: "1.3",
        is_met: |trips| trips <= 1.3,
    },
    Case {
        title: "60 callers on 50 permits 20 ms away, % in use",
        nodes: FAR,
        clients: 4,
        measure: |clients| permits(clients, 60, 50, ms(200)),
        target: "70",
        is_met: |share| share >= 70.0,
    },
    Case {
        title: "1,500 callers on 1,024 permits, % in use",
        nodes: Nodes::Local,
        clients: 1,
        measure: |clients| permits(clients, 1500, 1024, ms(1000)),
        target: "80",
        is_met: |share| share >= 80.0,
    },
    Case {
        title: "the same from four clients",
        nodes: Nodes::Local,
        clients: 4,
        measure: |clients| permits(clients, 1500, 1024, ms(1000)),
        target: "80",
        is_met: |share| share >= 80.0,
    },
    Case {
        title: "50 readers and a writer 20 ms away, grants/s",
        nodes: FAR,
        clients: 4,
        measure: readers,
        target: "250",
        is_met: |rate| rate >= 250.0,
    },
    Case {
        title: "200 waiters for 256 names, s until all had a turn",
        nodes: Nodes::Local,
        clients: 4,
        measure: many_names,
        target: "60",
        is_met: |seconds| seconds <= 60.0,
    },
];

pub fn run() -> Result<bool, Failure> {
    println!("\nCrowds: the median of {RUNS} runs");
    println!("{:52}{:>8}{:>20}  target", "", "", "longest script, ms");
    let mut all_met = true;
    for case in CASES {
        let [figure, script] = report::runs(RUNS, || {
            let stage = Stage::new(case.nodes)?;
            let clients = (0..case.clients)
                .map(|_| Client::connect(&stage.urls))
                .collect::<Result<Vec<_>, _>>()?;
            query::<()>(&stage.servers[0], &["CONFIG", "SET", "slowlog-log-slower-than", "1000"])?;
            query::<()>(&stage.servers[0], &["CONFIG", "SET", "slowlog-max-len", "100000"])?;
            Ok([(case.measure)(&clients)?, longest_script(&stage)?])
        })?
        .map(|runs| runs.median());
        let is_met = (case.is_met)(figure) && script <= LONGEST_SCRIPT;
        println!(
            "{:52}{figure:>8.2}{script:>20.1}  {} {}",
            case.title,
            case.target,
            verdict(is_met)
        );
        all_met &= is_met;
    }
    Ok(all_met)
}

/// In milliseconds. It includes any time for which the server had no core.
fn longest_script(stage: &Stage) -> Result<f64, Failure> {
    let entries: Vec<Vec<Value>> = query(&stage.servers[0], &["SLOWLOG", "GET", "100000"])?;
    let micros = entries.iter().filter_map(|entry| redis::from_redis_value_ref(entry.get(2)?).ok());
    Ok(micros.fold(0.0, f64::max) / 1000.0)
}

/// Has callers take and hold again and again. Returns from when to when each guard was held that was
/// given in the `time` after a warm-up, in order.
fn holdings(
    clients: &[Client],
    (callers, hold, time): (usize, Duration, Duration),
    take: impl Fn(&Client, usize) -> Result<LockGuard, Error> + Sync,
) -> Result<Vec<(Instant, Instant)>, Failure> {
    let (all, start) = (Mutex::new(Vec::new()), Instant::now() + time / 3);
    on_threads(callers, |caller| {
        while Instant::now() < start + time {
            let (guard, granted) =
                (take(&clients[caller % clients.len()], caller)?, Instant::now());
            thread::sleep(hold);
            let releasing = Instant::now();
            guard.release()?;
            if (start..start + time).contains(&granted) {
                all.lock().map_err(|_| "a caller panicked")?.push((granted, releasing));
            }
        }
        Ok(())
    })?;
    let mut all = all.into_inner()?;
    all.sort();
    Ok(all)
}

/// From the start of a release to the next grant, by the time that a free lock takes.
fn hand_off(clients: &[Client]) -> Result<f64, Failure> {
    let mut round_trip = Runs::default();
    for _ in 0..11 {
        let asked = Instant::now();
        let _guard = clients[0].mutex("free").lock()?;
        round_trip.push(asked.elapsed().as_secs_f64());
    }
    let all = holdings(clients, (clients.len(), ms(20), ms(3000)), |client, _| {
        client.mutex("busy").lock()
    })?;
    let gaps: Duration = all.windows(2).map(|pair| pair[1].0 - pair[0].1).sum();
    Ok(gaps.as_secs_f64() / (all.len() as f64 - 1.0) / round_trip.median())
}

fn permits(
    clients: &[Client],
    callers: usize,
    permits: usize,
    hold: Duration,
) -> Result<f64, Failure> {
    let time = ms(6000);
    let all = holdings(clients, (callers, hold, time), |client, _| {
        client.semaphore("pool", permits).lock()
    })?;
    Ok(100.0 * all.len() as f64 * hold.div_duration_f64(time) / permits as f64)
}

fn readers(clients: &[Client]) -> Result<f64, Failure> {
    let time = ms(3000);
    let all = holdings(clients, (51, ms(20), time), |client, caller| match caller {
        0 => client.rwlock("table").write(),
        _ => client.rwlock("table").read(),
    })?;
    Ok(all.len() as f64 / time.as_secs_f64())
}

fn many_names(clients: &[Client]) -> Result<f64, Failure> {
    let (names, began) = (|| (0..256).map(|number| format!("account-{number}")), Instant::now());
    on_threads(200, |caller| {
        Ok(clients[caller % clients.len()]
            .mutex_all(names())
            .try_lock_for(ms(120_000))?
            .release()?)
    })?;
    Ok(began.elapsed().as_secs_f64())
}
