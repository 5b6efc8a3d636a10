//! The client processes, and the history that they report.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use std::{env, thread};

use rustix::process::{Pid, Signal, kill_process};

use crate::history::{History, SECOND, Starved, WORKERS, now};
use crate::{Failure, check, starvation, worker};

/// How long each lock and each client get to make progress once a majority is back.
const RECOVERY: u64 = 15 * SECOND;

pub struct Clients {
    workers: Vec<Worker>,
    lines: Receiver<String>,
    history: History,
}

struct Worker(Child);

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Clients {
    /// `prepare` gives the command of each client its nodes.
    pub fn start(
        seed: u64,
        time: Duration,
        prepare: impl Fn(usize, &mut Command),
    ) -> Result<Clients, Failure> {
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
        for number in 0..WORKERS {
            let mut command = Command::new(env::current_exe()?);
            prepare(number, &mut command);
            command.env(worker::VARIABLE, number.to_string()).env("CHAOS_SEED", seed.to_string());
            command.env("CHAOS_SECONDS", time.as_secs().saturating_add(120).to_string());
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
        Ok(Clients { workers, lines, history })
    }

    pub fn signal(&self, worker: usize, signal: Signal) -> Result<(), Failure> {
        Ok(kill_process(Pid::from_child(&self.workers[worker].0), signal)?)
    }

    /// Waits until every lock and every client has made progress, or should have.
    pub fn await_progress(&mut self) -> Result<(), Failure> {
        let (began, known) = (now(), self.history()?.holds.len());
        while now() < began + RECOVERY
            && check::recovery(&self.history()?.holds[known..], &(began..now())).is_err()
        {
            thread::sleep(Duration::from_millis(50));
        }
        self.history()?.calms.push(began..now());
        Ok(())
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
