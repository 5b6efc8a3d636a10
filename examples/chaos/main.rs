//! Client processes use every kind of lock on five servers while faults strike: `scripts/chaos`.

mod chart;
mod check;
mod clients;
mod cluster;
mod explain;
mod faults;
mod history;
mod starvation;
mod worker;
mod world;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;
use std::{env, fs};

use clap::Parser;

use crate::history::History;

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Runs clients under a seeded schedule of faults, and checks what they recorded. It exits 1 if a
/// promise was broken.
#[derive(Parser)]
#[command(name = "scripts/chaos")]
struct Options {
    /// How long to go on starting faults, such as 30m
    #[arg(long, default_value = "30s", value_parser = humantime::parse_duration)]
    time: Duration,
    /// Chooses the faults and their order
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Use the five votes of one Redis Cluster, whose primaries are killed, failed over and resharded
    #[arg(long)]
    cluster: bool,
    /// End as soon as exclusion, permits, fencing or progress is broken
    #[arg(long)]
    fail_fast: bool,
    /// Where to write history.txt and chart.svg
    #[arg(long, default_value = "target/chaos")]
    out: PathBuf,
}

fn main() -> Result<ExitCode, Failure> {
    if let Ok(number) = env::var(worker::VARIABLE) {
        return worker::run(number.parse()?).map(|()| ExitCode::SUCCESS);
    }
    let options = Options::parse();
    fs::create_dir_all(&options.out)?;
    // An error is judged only at the end, since the record that explains it may still be on its way.
    let is_final = |violation: &check::Violation| violation.promise != check::ERRORS;
    let is_over =
        |history: &History| options.fail_fast && check::violations(history).iter().any(is_final);
    let history = match options.cluster {
        true => cluster::run(options.seed, options.time, is_over)?,
        false => faults::run(options.seed, options.time, is_over)?,
    };

    let violations = check::violations(&history);
    fs::write(options.out.join("history.txt"), history.to_string())?;
    fs::write(options.out.join("chart.svg"), chart::draw(&history, &violations))?;
    println!("seed {}, {}", options.seed, check::summary(&history));
    let (promises, errors): (Vec<_>, Vec<_>) = violations.iter().partition(|found| is_final(found));
    for violation in promises.iter().take(10).chain(errors.iter().take(10)) {
        println!("BROKEN {}: {}", violation.promise, violation.detail);
    }
    println!(
        "{} violations; the history and its chart are in {}",
        violations.len(),
        options.out.display()
    );
    Ok(if violations.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
