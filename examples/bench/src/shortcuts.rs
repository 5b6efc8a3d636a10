//! Two ways to lock and unlock that wait less than a plain cycle does, and that rslock does not have.

use quorumlock::Client;
use tokio::runtime::Builder;

use crate::clients::{self, Cycles, LEASE, repeat};
use crate::report::verdict;
use crate::stage::{Nodes, Stage};
use crate::throughput::alternate;
use crate::{Failure, on_threads};

const NAMES: usize = 1000;

/// A title, our client, rslock's number of callers, and the least ratio that we accept.
type Case = (&'static str, fn(&[String]) -> Result<Cycles, Failure>, usize, f64);

const CASES: [Case; 3] = [
    ("background release, 1 caller", in_background, 1, 1.3),
    ("background release, 16 callers", in_background, 16, 1.6),
    ("mutex_each, 1 thread to 64 tasks", each, 64, 1.5),
];

fn in_background(urls: &[String]) -> Result<Cycles, Failure> {
    let client = Client::builder(urls).background_release(true).connect()?;
    Ok(Box::new(move |callers, until| {
        let call = |caller| {
            let mutex = client.mutex(format!("ours-{caller}")).lease(LEASE);
            repeat(until, || Ok(mutex.lock().map(drop)?))
        };
        Ok(on_threads(callers, call)?.iter().sum())
    }))
}

fn each(urls: &[String]) -> Result<Cycles, Failure> {
    let names = (0..NAMES).map(|number| format!("ours-{number}"));
    let mutexes = Client::connect(urls)?.mutex_each(names).lease(LEASE);
    Ok(Box::new(move |_, until| {
        let mut cycles = 0;
        repeat(until, || {
            let won = mutexes.try_lock()?;
            cycles += won.len();
            Ok(won.release()?)
        })?;
        Ok(cycles)
    }))
}

pub fn run() -> Result<bool, Failure> {
    println!("\nLock and unlock with a shortcut, beside rslock with none, in cycles a second");
    println!("{:33}{:>13}{:>13}{:>10}  target", "", "quorumlock", "rslock", "ratio");
    let mut all_met = true;
    for (title, ours, callers, target) in CASES {
        let stage = Stage::new(Nodes::Local)?;
        let clients = [
            ours(&stage.urls)?,
            clients::rslock(&stage.urls, Builder::new_current_thread())?,
            clients::rslock(&stage.urls, Builder::new_multi_thread())?,
        ];
        let [ours, single, multi] = alternate(&stage, clients, callers)?;
        let peer = if single.median() > multi.median() { single } else { multi };
        let ratio = ours.median() / peer.median();
        println!(
            "{title:33}{ours:>13}{peer:>13}{ratio:>10.2}  {target} {}",
            verdict(ratio >= target)
        );
        all_met &= ratio >= target;
    }
    Ok(all_met)
}
