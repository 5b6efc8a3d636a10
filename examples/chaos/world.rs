//! The servers, the client processes, and a link of its own from each client to each server.

use std::fs::{self, File};
use std::io::Write;
use std::process::Command;
use std::time::Duration;

use quorumlock::testing::{Relay, Server};
use tempfile::TempDir;

use crate::Failure;
use crate::clients::Clients;
use crate::history::{NODES, WORKERS};

pub struct World {
    pub servers: Vec<Server>,
    /// By client, and then by server.
    pub links: Vec<Vec<Relay>>,
    pub clients: Clients,
    clocks: TempDir,
}

/// Builds the libraries that shift the wall clock of a client and of a server.
fn build_clocks() -> Result<TempDir, Failure> {
    let folder = TempDir::new()?;
    for name in ["clocks", "server_clock"] {
        let source = format!("{}/tests/promises/support/{name}.c", env!("CARGO_MANIFEST_DIR"));
        let built = Command::new("cc")
            .args(["-shared", "-fPIC", &source, "-o"])
            .arg(folder.path().join(format!("{name}.so")))
            .status()?;
        if !built.success() {
            return Err(format!("cannot build {name}.c").into());
        }
    }
    fs::write(folder.path().join("shifts"), "1 0")?;
    Ok(folder)
}

fn start_server(clocks: &TempDir, node: usize) -> Result<Server, Failure> {
    let [library, shift] = ["server_clock.so", &node.to_string()].map(|it| clocks.path().join(it));
    fs::write(&shift, [0; 8])?;
    let variables = [("LD_PRELOAD", library.as_ref()), ("TEST_SERVER_CLOCK", shift.as_ref())];
    // Such a server evicts all that it must before its next command.
    Ok(Server::start_with_env(&["--maxmemory-eviction-tenacity", "100"], &variables)?)
}

/// Ends every fault on the links. Half of the clients stay distant, so that their batches overlap.
pub fn heal(links: &[Vec<Relay>]) {
    for (worker, links) in links.iter().enumerate() {
        for link in links {
            link.heal();
            link.delay(Duration::from_millis(if worker < WORKERS / 2 { 0 } else { 4 }));
        }
    }
}

impl World {
    pub fn start(seed: u64, time: Duration) -> Result<World, Failure> {
        let clocks = build_clocks()?;
        let servers = (0..NODES).map(|node| start_server(&clocks, node));
        let servers = servers.collect::<Result<Vec<_>, _>>()?;
        let relays = |_| servers.iter().map(Server::relay).collect();
        let links = (0..WORKERS).map(relays).collect::<Result<Vec<Vec<_>>, _>>()?;
        heal(&links);
        let clients = Clients::start(seed, time, |number, command| {
            let urls: Vec<_> = links[number].iter().map(Relay::url).collect();
            command.env("QLOCK_NODES", urls.join(","));
            // Clocks that agree would hide a fault in fencing.
            if number == 0 {
                command
                    .env("LD_PRELOAD", clocks.path().join("clocks.so"))
                    .env("TEST_CLOCKS", clocks.path().join("shifts"));
            }
        })?;
        Ok(World { servers, links, clients, clocks })
    }

    /// Puts a server's wall clock this many seconds ahead of the machine's.
    pub fn set_clock(&self, node: usize, seconds: i64) -> Result<(), Failure> {
        let mut file =
            File::options().write(true).open(self.clocks.path().join(node.to_string()))?;
        Ok(file.write_all(&seconds.to_ne_bytes())?)
    }

    /// Says whether the first client's wall clock is a second ahead of the others'.
    pub fn set_clients_apart(&self, are_apart: bool) -> Result<(), Failure> {
        Ok(fs::write(self.clocks.path().join("shifts"), if are_apart { "1 0" } else { "0 0" })?)
    }
}
