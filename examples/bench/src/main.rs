//! Runs quorumlock beside other Redlock clients on the same five local servers: `scripts/bench`.

#[cfg(feature = "batch")]
mod batch;
mod chart;
mod child;
mod clients;
mod command;
mod contention;
mod costs;
mod crowds;
mod deaths;
mod etcd;
mod first_release;
mod report;
mod scale;
#[cfg(feature = "batch")]
mod shortcuts;
mod stage;
mod throughput;

use std::process::ExitCode;
use std::{env, thread};

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// A part of the benchmark. It prints its figures, and returns whether they meet its targets.
type Part<'a> = &'a dyn Fn() -> Result<bool, Failure>;

fn main() -> Result<ExitCode, Failure> {
    if let Some(served) = child::serve() {
        return served.map(|()| ExitCode::SUCCESS);
    }
    let mut wanted: Vec<String> = env::args().skip(1).collect();
    // The words after `first-release` choose among its rows.
    let last_part = wanted.iter().position(|name| name == "first-release");
    let words = last_part.map(|at| wanted.split_off(at + 1)).unwrap_or_default();
    let parts: &[(&str, Part)] = &[
        ("throughput", &throughput::run),
        #[cfg(feature = "batch")]
        ("shortcuts", &shortcuts::run),
        ("costs", &costs::run),
        ("etcd", &etcd::run),
        ("contention", &contention::run),
        ("crowds", &crowds::run),
        ("deaths", &deaths::run),
        ("command", &command::run),
        ("scale", &scale::run),
        #[cfg(feature = "batch")]
        ("batch", &batch::run),
        ("first-release", &|| first_release::run(&words)),
    ];
    let names: Vec<_> = parts.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!(
            "there is no part {unknown:?}; usage: scripts/bench [{}]… [first-release [TEXT IN A ROW'S TITLE]…]",
            names[..names.len() - 1].join("|")
        );
        return Ok(ExitCode::from(64));
    }
    if let Some(unknown) = words.iter().find(|word| !first_release::has_row(word)) {
        eprintln!("no row of first-release has {unknown:?} in its title");
        return Ok(ExitCode::from(64));
    }
    println!("{} cores, shared by the clients and the servers", thread::available_parallelism()?);
    let mut all_met = true;
    for (name, part) in parts {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            let before = report::Ticks::read();
            report::begin_case();
            all_met &= part()?;
            if let Some(share) = before.and_then(report::Ticks::stolen_since) {
                println!("other virtual machines took {:.0}% of the processor", share * 100.0);
            }
        }
    }
    Ok(if all_met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Runs `work` on `count` threads at once, each with its number.
fn on_threads<T: Send>(
    count: usize,
    work: impl Fn(usize) -> Result<T, Failure> + Sync,
) -> Result<Vec<T>, Failure> {
    thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> = (0..count).map(|number| scope.spawn(move || work(number))).collect();
        threads.into_iter().map(|thread| thread.join().map_err(|_| "a caller panicked")?).collect()
    })
}
