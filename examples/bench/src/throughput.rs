//! Lock and unlock as fast as possible, beside the other clients.

use std::time::{Duration, Instant};
use std::{env, fs};

use tokio::runtime::Builder;

use crate::clients::{self, Cycles};
use crate::report::{self, Runs, verdict};
use crate::stage::{Nodes, Stage};
use crate::{Failure, chart};

/// Many short turns, because a shared machine's speed changes from second to second.
pub const RUNS: usize = 15;
pub const RUN_TIME: Duration = Duration::from_millis(400);

/// A title, the number of callers, the nodes, and the least ratio to rslock that we accept.
type Case = (&'static str, usize, Nodes, f64);

const CASES: [Case; 7] = [
    ("1 caller", 1, Nodes::Local, 1.0),
    ("16 callers", 16, Nodes::Local, 1.3),
    ("64 callers", 64, Nodes::Local, 1.6),
    ("64 callers, 2 ms to every node", 64, Nodes::Distant(5, 2), 1.3),
    ("16 callers, two nodes 30 ms away", 16, Nodes::Distant(2, 30), 15.0),
    ("16 callers, one node frozen", 16, Nodes::OneFrozen, 15.0),
    ("1 caller, every core busy", 1, Nodes::Busy, 0.8),
];

pub fn run() -> Result<bool, Failure> {
    println!(
        "\nLock and unlock on five nodes, in cycles a second: the median of {RUNS} alternating runs of {RUN_TIME:?}"
    );
    println!(
        "{:33}{:>13}{:>18}{:>17}{:>12}{:>14}{:>10}  target",
        "", "quorumlock", "rslock, 1 thread", "rslock, threads", "redlock", "floor", "to rslock"
    );
    let (mut all_met, mut rows) = (true, Vec::new());
    for (title, callers, nodes, target) in CASES {
        let [ours, single, multi, redlock, floor] = measure(callers, nodes)?;
        let rslock = single.median().max(multi.median());
        let ratio = ours.median() / rslock;
        println!(
            "{title:33}{ours:>13}{single:>18}{multi:>17}{redlock:>12}{floor:>14}{ratio:>10.2}  {target} {}",
            verdict(ratio >= target)
        );
        all_met &= ratio >= target;
        rows.push((title, [ours.median(), rslock, redlock.median()]));
    }
    let path = env::current_exe()?.with_file_name("throughput.svg");
    fs::write(&path, chart::draw(&rows))?;
    println!("the chart is {}", path.display());
    Ok(all_met)
}

fn measure(callers: usize, nodes: Nodes) -> Result<[Runs; 5], Failure> {
    let stage = Stage::new(nodes)?;
    let clients = [
        clients::quorumlock(&stage.urls)?,
        clients::rslock(&stage.urls, Builder::new_current_thread())?,
        clients::rslock(&stage.urls, Builder::new_multi_thread())?,
        clients::redlock(&stage.urls),
        // The floor leaves out a slow minority.
        clients::floor(&stage.urls[stage.slow..])?,
    ];
    alternate(&stage, clients, callers)
}

/// Each client's cycles a second, over runs in which they take turns.
pub fn alternate<const N: usize>(
    stage: &Stage,
    mut clients: [Cycles; N],
    callers: usize,
) -> Result<[Runs; N], Failure> {
    for client in &mut clients {
        warm_up(client, callers, RUN_TIME)?;
    }
    report::runs(RUNS, || {
        let mut rates = [0.0; N];
        for (client, rate) in clients.iter_mut().zip(&mut rates) {
            *rate = stage.rate(client, callers, RUN_TIME)?;
        }
        Ok(rates)
    })
}

/// Makes the connections and loads the scripts, before runs of `time`.
fn warm_up(client: &mut Cycles, callers: usize, time: Duration) -> Result<(), Failure> {
    client(callers, Instant::now() + time / 4).map(drop)
}
