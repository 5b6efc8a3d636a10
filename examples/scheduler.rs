//! Three processes elect one to run a schedule, and it is killed, twice: `cargo run --example scheduler`.

use std::error::Error;
use std::process::{Child, Command};
use std::time::Duration;
use std::{env, thread};

use quorumlock::Client;
use quorumlock::testing::Servers;

fn main() -> Result<(), Box<dyn Error>> {
    match env::args().nth(1) {
        Some(name) => schedule(&name),
        None => direct(),
    }
}

fn schedule(name: &str) -> Result<(), Box<dyn Error>> {
    // A dead leader is followed within its lease.
    let election = Client::from_env()?.election("scheduler").lease(Duration::from_secs(2));
    let leadership = election.campaign(&format!("{name} leads"))?;
    for tick in 1..=100 {
        thread::sleep(Duration::from_millis(300));
        leadership.proclaim(&format!("{name} has run tick {tick}"))?;
    }
    Ok(leadership.resign()?)
}

/// It is killed when it is dropped.
struct Scheduler(Child);

impl Drop for Scheduler {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn direct() -> Result<(), Box<dyn Error>> {
    let servers = Servers::start(3)?;
    let start = |name| {
        let mut scheduler = Command::new(env::current_exe()?);
        scheduler.arg(name).env("QLOCK_NODES", servers.urls().join(",")).spawn().map(Scheduler)
    };
    let mut schedulers =
        ["red", "green", "blue"].map(start).into_iter().collect::<Result<Vec<_>, _>>()?;

    for leader in Client::connect(servers.urls())?.election("scheduler").observe().take(300) {
        let Some(leader) = leader? else { continue };
        println!("token {}: {}", leader.fencing_token(), leader.value());
        let position =
            schedulers.iter().position(|other| Some(other.0.id()) == leader.holder().pid());
        match position.filter(|_| leader.value().contains("tick")) {
            Some(_) if schedulers.len() == 1 => return Ok(()),
            Some(position) => {
                schedulers.remove(position);
                println!("--- killed the leader");
            }
            None => {}
        }
    }
    Err("the last scheduler never led".into())
}
