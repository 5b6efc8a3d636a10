//! Long lists: one thread that is far from its nodes, and what a list costs in memory.

use std::time::{Duration, Instant};

use quorumlock::testing::Servers;
use quorumlock::{Client, Run};
use redis::InfoDict;
use tokio::runtime::Builder;

use crate::child::Child;
use crate::report::{self, verdict};
use crate::stage::{Nodes, Stage, query};
use crate::{Failure, clients, scale};

const RUNS: usize = 5;
const FAR: Nodes = Nodes::Distant(5, 20);
const BATCH: usize = 1000;
const UNRELATED_KEYS: usize = 200_000;

/// Goes through this many names that begin with this text.
type Work = fn(&Client, &str, usize) -> Result<(), Failure>;

/// A title, the work, the length of its list, and the least rate that we accept.
const CASES: [(&str, Work, usize, f64); 3] = [
    ("once_each, succeed", one_by_one, 100, 0.0),
    ("once_each, succeed_all", in_batches, 8000, 2000.0),
    ("mutex_each", lock_each, 30_000, 10_000.0),
];

fn names(start: &str, count: usize) -> impl Iterator<Item = String> {
    (0..count).map(move |number| format!("{start}{number:08}"))
}

fn one_by_one(client: &Client, start: &str, count: usize) -> Result<(), Failure> {
    Ok(client.once_each(names(start, count)).try_for_each(|run| run?.succeed())?)
}

fn in_batches(client: &Client, start: &str, count: usize) -> Result<(), Failure> {
    let mut each = client.once_each(names(start, count));
    while let Some(runs) = each.next_batch(BATCH) {
        Run::succeed_all(runs?)?;
    }
    Ok(())
}

fn lock_each(client: &Client, start: &str, count: usize) -> Result<(), Failure> {
    let won = client.mutex_each(names(start, count)).try_lock()?;
    (won.len() == count).then_some(()).ok_or("a free lock was not won")?;
    Ok(won.release()?)
}

pub fn run() -> Result<bool, Failure> {
    Ok(rates()? & listing()? & memory()?)
}

fn rates() -> Result<bool, Failure> {
    println!(
        "\nOne thread, 20 ms from five nodes, in names a second: the median of {RUNS} alternating runs"
    );
    let stage = Stage::new(FAR)?;
    let (client, mut peer) =
        (Client::connect(&stage.urls)?, clients::rslock(&stage.urls, Builder::new_multi_thread())?);
    let mut lists = 0..;
    let [ours @ .., theirs] = report::runs(RUNS, || {
        let mut rates = [0.0; CASES.len() + 1];
        for (((_, work, count, _), rate), list) in CASES.iter().zip(&mut rates).zip(&mut lists) {
            let began = Instant::now();
            work(&client, &format!("{list}-"), *count)?;
            *rate = *count as f64 / began.elapsed().as_secs_f64();
        }
        rates[CASES.len()] = stage.rate(&mut peer, 64, Duration::from_secs(1))?;
        Ok(rates)
    })?;
    println!("{:33}{theirs:>13}", "rslock, 64 tasks");
    let mut all_met = true;
    for ((title, _, _, target), runs) in CASES.iter().zip(ours) {
        let (ratio, is_met) = (runs.median() / theirs.median(), runs.median() >= *target);
        println!("{title:33}{runs:>13}{ratio:>10.2}  {target} {}", verdict(is_met));
        all_met &= is_met;
    }
    Ok(all_met)
}

fn listing() -> Result<bool, Failure> {
    let mut all_met = true;
    for (title, expiry) in [("no expiry", ""), ("an expiry", ", 'EX', 600")] {
        let stage = Stage::new(FAR)?;
        let fill = format!(
            "for i = 1, {UNRELATED_KEYS} do redis.call('SET', 'other:' .. i, string.rep('x', 100){expiry}) end"
        );
        stage.servers.iter().try_for_each(|server| query::<()>(server, &["EVAL", &fill, "0"]))?;
        let (client, began) = (Client::connect(&stage.urls)?, Instant::now());
        let (listed, seconds) = (client.list("*")?.len(), began.elapsed().as_secs_f64());
        println!(
            "list beside {UNRELATED_KEYS} keys with {title}: {listed} shown in {seconds:.1} s  5 {}",
            verdict(seconds < 5.0)
        );
        all_met &= seconds < 5.0;
    }
    Ok(all_met)
}

fn memory() -> Result<bool, Failure> {
    let mut peaks = Vec::new();
    for count in [1000.0, 1_000_000.0] {
        let servers = Servers::start(1)?;
        let used = || -> Result<f64, Failure> {
            Ok(query::<InfoDict>(&servers[0], &["INFO", "memory"])?
                .get("used_memory")
                .ok_or("no such field")?)
        };
        let before = used()?;
        let [peak] = Child::start("stream", &servers.urls())?.ask(&[count])?;
        let record = (used()? - before) / count;
        println!(
            "once_each on {count} names: the client's peak is {:.0} KiB, and a record takes the server {record:.0} bytes",
            peak / 1024.0
        );
        peaks.push(peak);
    }
    let is_flat = peaks[1] <= peaks[0] * 1.5;
    println!(
        "the longer list takes {:.2} times the client's memory  1.5 {}",
        peaks[1] / peaks[0],
        verdict(is_flat)
    );
    Ok(is_flat)
}

/// In a child: the peak of memory after a list of this length.
pub fn stream([count]: [f64; 1]) -> Result<[f64; 1], Failure> {
    in_batches(&Client::from_env()?, "account-", count as usize)?;
    Ok([scale::usage()?[0]])
}
