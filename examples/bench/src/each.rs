//! `qlock each` beside `xargs -P`, which takes no lock and keeps no record.

use std::io::{Seek, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use quorumlock::testing::Servers;

use crate::Failure;
use crate::report::{runs, verdict};

const RUNS: usize = 5;
const WORKERS: &str = "8";
const ITEMS: usize = 5000;
const LENGTHS: [usize; 2] = [10_000, 100_000];
/// The least share of the rate of `xargs`.
const SHARE: f64 = 1.0 / 3.0;
/// The most that the longer list may take, as a multiple of the shorter one's memory.
const GROWTH: f64 = 1.25;

/// `qlock each` with `true` as the command, on a list that these servers have not seen.
fn each(servers: &Servers) -> Result<Command, Failure> {
    let mut qlock = Command::new(env::current_exe()?.with_file_name("../qlock"));
    qlock.args(["each", "list", "-j", WORKERS, "--", "true"]);
    qlock.env("QLOCK_NODES", servers.urls().join(","));
    Ok(qlock)
}

/// Gives `command` a list of `count` items, and returns how many it does in a second. Until it has
/// ended, `look` is called with its pid.
fn rate(command: &mut Command, count: usize, mut look: impl FnMut(u32)) -> Result<f64, Failure> {
    let path = env::temp_dir().join(format!("qlock-bench-list-{}", std::process::id()));
    let mut list = fs::File::create_new(&path)?;
    fs::remove_file(path)?;
    list.write_all((0..count).map(|item| format!("{item}\n")).collect::<String>().as_bytes())?;
    list.rewind()?;

    let began = Instant::now();
    let mut child = command.stdin(list).stderr(Stdio::null()).spawn()?;
    loop {
        match child.try_wait()? {
            Some(status) if status.success() => {
                return Ok(count as f64 / began.elapsed().as_secs_f64());
            }
            Some(status) => return Err(format!("{command:?} ended with {status}").into()),
            None => look(child.id()),
        }
        thread::sleep(Duration::from_millis(10));
    }
}

fn peak_megabytes(pid: u32) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(kilobytes.trim_end_matches("kB").trim().parse::<f64>().ok()? / 1024.0)
}

pub fn run() -> Result<bool, Failure> {
    println!(
        "\nItems a second with {WORKERS} workers and true as the command: {RUNS} runs of {ITEMS}"
    );
    let [peer, ours] = runs(RUNS, || {
        let mut xargs = Command::new("xargs");
        let peer = rate(xargs.args(["-P", WORKERS, "-n", "1", "true"]), ITEMS, |_| {})?;
        let servers = Servers::start(5)?;
        Ok([peer, rate(&mut each(&servers)?, ITEMS, |_| {})?])
    })?;
    let share = ours.median() / peer.median();
    println!("{:33}{peer:>13}", "xargs -P, with no lock");
    println!("{:33}{ours:>13}{share:>10.2}  {SHARE:.2} {}", "qlock each", verdict(share >= SHARE));

    println!("\nThe peak memory of qlock each, in MB");
    let mut peaks = [0.0; 2];
    for (peak, length) in peaks.iter_mut().zip(LENGTHS) {
        let servers = Servers::start(5)?;
        rate(&mut each(&servers)?, length, |pid| *peak = peak_megabytes(pid).unwrap_or(*peak))?;
        println!("{:33}{peak:>13.1}", format!("{length} items"));
    }
    let growth = peaks[1] / peaks[0];
    println!(
        "{:46}{growth:>10.2}  {GROWTH} {}",
        "the longer to the shorter",
        verdict(growth <= GROWTH)
    );
    Ok(share >= SHARE && growth <= GROWTH)
}
