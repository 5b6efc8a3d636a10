//! Runs quorumlock beside other Redlock clients on the same five local servers: `scripts/bench`.

mod contention;
mod report;
mod throughput;

use std::process::ExitCode;
use std::{env, thread};

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// A part of the benchmark. It prints its figures, and returns whether they meet its targets.
type Part = fn() -> Result<bool, Failure>;

const PARTS: [(&str, Part); 2] = [("throughput", throughput::run), ("contention", contention::run)];

fn main() -> Result<ExitCode, Failure> {
    let wanted: Vec<String> = env::args().skip(1).collect();
    let names = PARTS.map(|(name, _)| name);
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("there is no part {unknown:?}; usage: scripts/bench [{}]…", names.join("|"));
        return Ok(ExitCode::from(64));
    }
    println!("{} cores, shared by the clients and the servers", thread::available_parallelism()?);
    let mut all_met = true;
    for (name, part) in PARTS {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            all_met &= part()?;
        }
    }
    Ok(if all_met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
