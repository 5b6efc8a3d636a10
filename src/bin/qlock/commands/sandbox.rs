//! `sandbox` starts local servers to try things on.

use quorumlock::testing::Servers;

use crate::exit::{Exit, Failure, UNAVAILABLE};
use crate::output::{note, print};
use crate::system::signals::{ENDING, Signals};

pub fn sandbox(count: usize) -> Exit {
    let servers =
        Servers::start(count).map_err(|error| Failure::new(UNAVAILABLE, error.to_string()))?;
    // This comes after the servers have started, because they would inherit the blocked signals.
    let signals = Signals::take_over()?;
    print(format!("export QLOCK_NODES={}\n", servers.urls().join(",")))?;
    let pids: Vec<_> =
        servers.iter().filter_map(|server| Some(server.pid()?.to_string())).collect();
    note(format!(
        "paste that into another shell. The servers are processes {}, and Ctrl-C stops them",
        pids.join(" ")
    ));
    signals.received.iter().find(|signal| ENDING.contains(signal));
    Ok(0)
}
