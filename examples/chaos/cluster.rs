//! The schedule for the five votes of one Redis Cluster. One primary is in trouble at a time.

use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use quorumlock::Client;
use quorumlock::testing::Cluster;

use crate::Failure;
use crate::clients::Clients;
use crate::history::{Fault, History, NODES, Victim, now};
use crate::worker::QUARANTINE;

/// The slot of each vote.
const SLOTS: [u16; NODES] = [1638, 4915, 8192, 11468, 14745];
pub const KINDS: [&str; 3] = ["primary killed", "failover", "resharding"];

/// Goes through rounds of faults until `time` has passed or the run `is_over`.
pub fn run(
    seed: u64,
    time: Duration,
    is_over: impl Fn(&History) -> bool,
) -> Result<History, Failure> {
    let (mut cluster, mut dice) = (Cluster::start(NODES)?, Rng::with_seed(seed));
    let url = format!("{}?votes={NODES}", cluster.url());
    Client::builder([&url]).init()?;
    let mut clients =
        Clients::start(seed, time, |_, command| _ = command.env("QLOCK_NODES", &url))?;
    let began = Instant::now();
    clients.await_progress()?;
    while began.elapsed() < time && !is_over(clients.history()?) {
        let mut kinds = KINDS;
        dice.shuffle(&mut kinds);
        for kind in kinds {
            let (vote, struck) = (dice.usize(..NODES), now());
            strike(&mut cluster, &mut clients, kind, vote)?;
            let fault = Fault { kind, victims: vec![Victim::Node(vote)], time: struck..now() };
            clients.history()?.faults.push(fault);
            thread::sleep(QUARANTINE);
        }
    }
    clients.finish()
}

/// Every lock and every client must make progress in the middle of the fault.
fn strike(
    cluster: &mut Cluster,
    clients: &mut Clients,
    kind: &str,
    vote: usize,
) -> Result<(), Failure> {
    let (slot, primary) = (SLOTS[vote], cluster.primary_of(SLOTS[vote])?);
    match kind {
        "primary killed" => {
            cluster[primary].kill()?;
            clients.await_progress()?;
            // The replica may have been elected by now.
            if cluster.primary_of(slot)? == primary {
                cluster.fail_over(slot)?;
            }
            cluster[primary].restart()?;
        }
        "failover" => {
            cluster.fail_over(slot)?;
            clients.await_progress()?;
        }
        _ => {
            cluster.move_slot(slot, cluster.primary_of(SLOTS[(vote + 1) % NODES])?)?;
            clients.await_progress()?;
            cluster.move_slot(slot, primary)?;
        }
    }
    Ok(())
}
