//! What `qlock run` adds to a job, beside the quickest Redis command line.

use std::env;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use quorumlock::testing::Servers;

use crate::Failure;
use crate::report::{Runs, quiet, verdict};

const RUNS: usize = 101;
const BYSTANDERS: usize = 2000;

/// A process that only is there. It ends with its input, so also if the benchmark is killed.
struct Bystander(Child);

impl Drop for Bystander {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn milliseconds(command: &mut Command) -> Result<f64, Failure> {
    let began = Instant::now();
    let status = command.stdin(Stdio::null()).stdout(Stdio::null()).status();
    match status {
        Ok(status) if status.success() => Ok(began.elapsed().as_secs_f64() * 1000.0),
        failure => Err(format!("{command:?} ended with {failure:?}").into()),
    }
}

pub fn run() -> Result<bool, Failure> {
    println!("\nFrom start to exit, in ms: the median of {RUNS} alternating runs");
    let servers = Servers::start(5)?;
    let mut ping = Command::new("redis-cli");
    ping.args(["-p", &servers[4].port().to_string(), "ping"]);
    let mut qlock = Command::new(env::current_exe()?.with_file_name("../qlock"));
    qlock.args(["run", "x", "--", "true"]).env("QLOCK_NODES", servers.urls().join(","));

    let [peer, healthy, frozen] = quiet(|| {
        let [mut peer, mut healthy, mut frozen] = <[Runs; 3]>::default();
        for _ in 0..RUNS {
            peer.push(milliseconds(&mut ping)?);
            healthy.push(milliseconds(&mut qlock)?);
            servers[0].freeze()?;
            frozen.push(milliseconds(&mut qlock)?);
            servers[0].thaw()?;
        }
        Ok([peer, healthy, frozen])
    })?;

    let (input, _open) = std::io::pipe()?;
    let bystander = |_| Command::new("cat").stdin(input.try_clone()?).spawn().map(Bystander);
    let crowd = (0..BYSTANDERS).map(bystander).collect::<Result<Vec<_>, _>>()?;
    let [crowded_peer, crowded] = quiet(|| {
        let [mut peer, mut ours] = <[Runs; 2]>::default();
        for _ in 0..RUNS {
            peer.push(milliseconds(&mut ping)?);
            ours.push(milliseconds(&mut qlock)?);
        }
        Ok([peer, ours])
    })?;
    drop(crowd);

    println!("{:33}{:>13.1}", "redis-cli ping", peer.median());
    let mut all_met = true;
    for (title, runs, peer) in [
        ("qlock run x -- true", healthy, &peer),
        ("the same, one node frozen", frozen, &peer),
        ("the same, 2,000 other processes", crowded, &crowded_peer),
    ] {
        let ratio = runs.median() / peer.median();
        println!("{title:33}{:>13.1}{ratio:>10.2}  1.5 {}", runs.median(), verdict(ratio <= 1.5));
        all_met &= ratio <= 1.5;
    }
    Ok(all_met)
}
