//! What one cycle of lock and unlock costs a server, by the server's own count.

use std::time::{Duration, Instant};

use quorumlock::testing::Server;
use redis::InfoDict;
use tokio::runtime::Builder;

use crate::stage::{Nodes, Stage, query};
use crate::{Failure, clients, report};

const TIME: Duration = Duration::from_secs(1);

/// The commands that it has run, in scripts too; its reads from sockets; and its processor time in µs.
fn spent(server: &Server) -> Result<[f64; 3], Failure> {
    let info: InfoDict = query(server, &["INFO"])?;
    let field = |name| info.get::<f64>(name).ok_or("no such field");
    let seconds = field("used_cpu_user")? + field("used_cpu_sys")?;
    Ok([field("total_commands_processed")?, field("total_reads_processed")?, seconds * 1e6])
}

pub fn run() -> Result<bool, Failure> {
    println!("\nWhat a cycle costs one of five servers");
    println!("{:33}{:>10}{:>10}{:>10}", "", "commands", "reads", "µs");
    let stage = Stage::new(Nodes::Local)?;
    let mut clients = [
        ("quorumlock", clients::quorumlock(&stage.urls)?),
        ("rslock", clients::rslock(&stage.urls, Builder::new_current_thread())?),
    ];
    for callers in [1, 16, 64] {
        for (name, client) in &mut clients {
            let [commands, reads, micros] = report::runs(3, || {
                let before = spent(&stage.servers[0])?;
                let cycles = client(callers, Instant::now() + TIME)? as f64;
                let after = spent(&stage.servers[0])?;
                Ok([0, 1, 2].map(|at| (after[at] - before[at]) / cycles))
            })?
            .map(|runs| runs.median());
            println!(
                "{:33}{commands:>10.1}{reads:>10.2}{micros:>10.1}",
                format!("{name}, {callers} callers")
            );
        }
    }
    Ok(true)
}
