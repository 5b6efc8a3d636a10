//! Runs quorumlock's own protocol and Lua in simulated time, under faults that a seed chooses:
//! `scripts/simulate`. The library's modules are included as they are, and those need no thread,
//! socket or clock.

#[allow(dead_code, reason = "the library uses all of it")]
#[path = "../../../src/format/mod.rs"]
mod format;
#[path = "../../../src/moment.rs"]
mod moment;
#[allow(dead_code, reason = "the library uses all of it")]
#[path = "../../../src/protocol/mod.rs"]
mod protocol;
#[allow(dead_code, reason = "it is part of the library's API")]
#[path = "../../../src/api/retry.rs"]
mod retry;
#[allow(dead_code, reason = "the library uses all of it")]
#[path = "../../../src/memory/server/mod.rs"]
mod server;
#[path = "../../../src/sync.rs"]
mod sync;
#[path = "../../../src/text.rs"]
mod text;

mod checker;
mod clocks;
mod dice;
mod elections;
mod executor;
mod history;
mod host;
mod jobs;
mod ledger;
mod network;
mod node;
mod pipe;
mod plays;
mod process;
mod run;
mod scene;
mod socket;
mod user;
mod world;

use std::collections::BTreeMap;
use std::hash::Hasher;
use std::ops::Range;
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::Instant;
use std::{env, thread};

use crate::history::History;
use crate::run::{run, scene, trace};
use crate::sync::lock;

/// Lua's allocations are a fifth of a run with the system's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const USAGE: &str = "\
usage: scripts/simulate --seed N [--trace]        one seed; --trace prints all that happens
       scripts/simulate --seeds A..B [--keep-going]   from A to just before B, on every core
       scripts/simulate --seeds A..B --only TEXT [--keep-going]   those whose scene has TEXT, such as Steady
It exits 1 if a promise is broken.";

fn main() -> ExitCode {
    let arguments: Vec<_> =
        env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let words: Vec<_> = arguments.iter().flat_map(|word| word.splitn(2, '=')).collect();
    let range = |text: &str| {
        let (first, end) = text.split_once("..")?;
        Some(first.parse().ok()?..end.parse().ok()?).filter(|seeds: &Range<u64>| !seeds.is_empty())
    };
    let is_kept = match words[..] {
        ["--seed", seed] | ["--seed", seed, "--trace"] => {
            seed.parse().ok().map(|seed| one(seed, words.len() > 2))
        }
        ["--seeds", seeds] | ["--seeds", seeds, "--keep-going"] => {
            range(seeds).map(|seeds| many(seeds, "", words.len() > 2))
        }
        ["--seeds", seeds, "--only", text] | ["--seeds", seeds, "--only", text, "--keep-going"] => {
            range(seeds).map(|seeds| many(seeds, text, words.len() > 4))
        }
        ["--help" | "-h"] => {
            println!("{USAGE}");
            Some(true)
        }
        _ => None,
    };
    ExitCode::from(match is_kept {
        Some(is_kept) => u8::from(!is_kept),
        None => {
            eprintln!("{USAGE}");
            64
        }
    })
}

/// Whether the seed keeps every promise.
fn one(seed: u64, is_whole: bool) -> bool {
    let (scene, history) = run(seed, true);
    println!("seed {seed}: {scene}");
    if is_whole || history.broken.is_some() {
        print!("{}", trace(&history, is_whole));
    }
    println!(
        "{} lock calls, digest {:016x}",
        history.counts.get("call").unwrap_or(&0),
        history.digest.finish()
    );
    verdict(seed, &history).inspect(|verdict| println!("{verdict}")).is_none()
}

fn verdict(seed: u64, history: &History) -> Option<String> {
    history
        .broken
        .as_ref()
        .map(|broken| format!("BROKEN {} in seed {seed}: {}", broken.promise, broken.detail))
}

#[derive(Default)]
struct Totals {
    seeds: u64,
    digest: u64,
    counts: BTreeMap<&'static str, u64>,
    failures: BTreeMap<u64, String>,
}

/// Seeds are begun in order, so the first that fails is the same on any machine.
fn many(seeds: Range<u64>, only: &str, keeps_going: bool) -> bool {
    let seeds = seeds.filter(|seed| scene(*seed).contains(only));
    let (began, seeds, totals) = (Instant::now(), Mutex::new(seeds), Mutex::new(Totals::default()));
    let next =
        || (keeps_going || lock(&totals).failures.is_empty()).then(|| lock(&seeds).next())?;
    let work = || {
        while let Some(seed) = next() {
            let (_, history) = run(seed, false);
            let mut totals = lock(&totals);
            (totals.seeds, totals.digest) =
                (totals.seeds + 1, totals.digest.wrapping_add(history.digest.finish()));
            history
                .counts
                .iter()
                .for_each(|(what, count)| *totals.counts.entry(what).or_default() += count);
            totals.failures.extend(verdict(seed, &history).map(|verdict| (seed, verdict)));
        }
    };
    thread::scope(|scope| {
        (0..thread::available_parallelism().map_or(1, usize::from))
            .for_each(|_| drop(scope.spawn(work)))
    });

    let (totals, seconds) = (lock(&totals), began.elapsed().as_secs_f64());
    let counts: Vec<_> =
        totals.counts.iter().map(|(what, count)| format!("{what} {count}")).collect();
    let calls = totals.counts.get("call").copied().unwrap_or(0);
    println!("reached: {}", counts.join(", "));
    println!(
        "{} seeds, {calls} lock calls in {seconds:.0} s ({:.0} a second), digest {:016x}",
        totals.seeds,
        calls as f64 / seconds,
        totals.digest
    );
    if let Some(first) = totals.failures.keys().next() {
        one(*first, false);
    }
    totals
        .failures
        .values()
        .skip(1)
        .filter(|_| keeps_going)
        .for_each(|verdict| println!("{verdict}"));
    println!(
        "{} passed, {} failed",
        totals.seeds - totals.failures.len() as u64,
        totals.failures.len()
    );
    totals.failures.is_empty()
}
