//! Four processes take turns on one lock across five servers, and carry on when two die: `scripts/demo`.
//!
//! Each turn reads a count from a file, pauses, and writes it back plus one. Nothing but the lock
//! keeps two processes from overwriting each other.

use std::error::Error;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs, io, thread};

use quorumlock::Client;
use quorumlock::testing::Servers;

const WORKERS: usize = 4;
const TURNS: usize = 6;

fn main() -> Result<(), Box<dyn Error>> {
    match &env::args().skip(1).collect::<Vec<_>>()[..] {
        [name, counter] => work(name, Path::new(counter)),
        _ => direct(),
    }
}

fn work(name: &str, counter: &Path) -> Result<(), Box<dyn Error>> {
    let mutex = Client::from_env()?.mutex("counter").label(name);
    for _ in 0..TURNS {
        let guard = mutex.lock()?;
        let count: usize = fs::read_to_string(counter)?.parse()?;
        thread::sleep(Duration::from_millis(80));
        guard.check()?;
        fs::write(counter, (count + 1).to_string())?;
        println!("{name}  count {count:2} -> {:2}  token {}", count + 1, guard.fencing_token());
        drop(guard);
        thread::sleep(Duration::from_millis(150));
    }
    Ok(())
}

fn direct() -> Result<(), Box<dyn Error>> {
    let mut servers = Servers::start(5)?;
    println!("Started five Redis servers: {}\n", servers.urls().join(" "));
    let counter = tempfile::NamedTempFile::new()?;
    fs::write(&counter, "0")?;

    let (reports, reporter) = io::pipe()?;
    let mut workers = Vec::new();
    for number in 1..=WORKERS {
        let mut worker = Command::new(env::current_exe()?);
        worker
            .arg(format!("worker {number}"))
            .arg(counter.path())
            .env("QLOCK_NODES", servers.urls().join(","));
        workers.push(worker.stdin(Stdio::null()).stdout(reporter.try_clone()?).spawn()?);
    }
    drop(reporter);

    let mut tokens = Vec::new();
    for line in BufReader::new(reports).lines() {
        let line = line?;
        println!("{line}");
        tokens.push(line.rsplit(' ').next().unwrap_or_default().parse::<u64>()?);
        if let Some(victim) = [8, 16].iter().position(|turn| *turn == tokens.len()) {
            servers[victim].kill()?;
            println!("--- killed {}; {} servers are left", servers[victim].url(), 4 - victim);
        }
    }
    for mut worker in workers {
        worker.wait()?;
    }

    let (count, turns) = (fs::read_to_string(&counter)?, WORKERS * TURNS);
    if count != turns.to_string() || !tokens.is_sorted_by(|earlier, later| earlier < later) {
        return Err(
            format!("{turns} turns gave a count of {count}, with the tokens {tokens:?}").into()
        );
    }
    println!(
        "\n{turns} turns gave a count of {count}: no update was lost, and every token was above the last."
    );
    Ok(())
}
