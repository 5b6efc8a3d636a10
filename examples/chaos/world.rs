//! The servers, the client processes, and a link of its own from each client to each server.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use quorumlock::testing::{Relay, Server};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::history::{History, NODES, Starved, WORKERS, now};
use crate::{Failure, starvation, worker};

pub struct World {
    pub servers: Vec<Server>,
    /// By client, and then by server.
    pub links: Vec<Vec<Relay>>,
    workers: Vec<Worker>,
    lines: Receiver<String>,
    history: History,
    clocks: TempDir,
}

struct Worker(Child);

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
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
        let links = (0..WORKERS).map(relays).collect::<Result<Vec<_>, _>>()?;
        heal(&links);
        let (sender, lines) = mpsc::channel();
        // The readers of the clients' output own the sender, so the channel closes with the last.
        let sender = Arc::new(sender);
        let open = Arc::downgrade(&sender);
        thread::spawn(move || {
            let report = |starved: Starved| {
                let _ = open.upgrade().map(|sender| sender.send(starved.to_string()));
            };
            starvation::watch(None, || open.strong_count() == 0, report);
        });
        let mut workers = Vec::new();
        for (number, links) in links.iter().enumerate() {
            let mut command = Command::new(env::current_exe()?);
            command.env("QLOCK_NODES", links.iter().map(Relay::url).collect::<Vec<_>>().join(","));
            command.env(worker::VARIABLE, number.to_string()).env("CHAOS_SEED", seed.to_string());
            command.env("CHAOS_SECONDS", time.as_secs().saturating_add(120).to_string());
            // Clocks that agree would hide a fault in fencing.
            if number == 0 {
                command
                    .env("LD_PRELOAD", clocks.path().join("clocks.so"))
                    .env("TEST_CLOCKS", clocks.path().join("shifts"));
            }
            let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
            let (output, sender) = (child.stdout.take().ok_or("no pipe")?, sender.clone());
            thread::spawn(move || {
                BufReader::new(output)
                    .lines()
                    .map_while(Result::ok)
                    .try_for_each(|line| sender.send(line))
            });
            workers.push(Worker(child));
        }
        let history = History { time: now()..now(), ..History::default() };
        Ok(World { servers, links, workers, lines, history, clocks })
    }

    pub fn signal(&self, worker: usize, signal: Signal) -> Result<(), Failure> {
        Ok(kill_process(Pid::from_child(&self.workers[worker].0), signal)?)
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

    /// The history, with all that the clients have reported so far.
    pub fn history(&mut self) -> Result<&mut History, Failure> {
        for line in self.lines.try_iter() {
            read(&mut self.history, &line)?;
        }
        self.history.time.end = now();
        Ok(&mut self.history)
    }

    pub fn finish(mut self) -> Result<History, Failure> {
        self.workers.iter_mut().for_each(|worker| worker.0.stdin = None);
        // A client that hangs leaves the channel open, and so fails the run.
        let deadline = Instant::now() + Duration::from_secs(30);
        loop {
            match self.lines.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(line) => read(&mut self.history, &line)?,
                Err(mpsc::RecvTimeoutError::Disconnected) => break,
                Err(mpsc::RecvTimeoutError::Timeout) => return Err("a client hangs".into()),
            }
        }
        for worker in &mut self.workers {
            if !worker.0.wait()?.success() {
                return Err("a client failed".into());
            }
        }
        self.history.time.end = now();
        Ok(self.history)
    }
}

fn read(history: &mut History, line: &str) -> Result<(), Failure> {
    history.read(line).ok_or_else(|| format!("a client printed {line:?}").into())
}
