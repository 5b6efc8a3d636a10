//! Runs quorumlock beside other Redlock clients on the same five local servers: `scripts/bench`.

mod batch;
mod chart;
mod child;
mod clients;
mod command;
mod contention;
mod costs;
mod crowds;
mod deaths;
mod each;
mod etcd;
mod report;
mod scale;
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
    let wanted: Vec<String> = env::args().skip(1).collect();
    let parts: &[(&str, Part)] = &[
        ("throughput", &throughput::run),
        ("shortcuts", &shortcuts::run),
        ("costs", &costs::run),
        ("etcd", &etcd::run),
        ("contention", &contention::run),
        ("crowds", &crowds::run),
        ("deaths", &deaths::run),
        ("command", &command::run),
        ("scale", &scale::run),
        ("batch", &batch::run),
        ("each", &each::run),
    ];
    let names: Vec<_> = parts.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("there is no part {unknown:?}; usage: scripts/bench [{}]…", names.join("|"));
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
