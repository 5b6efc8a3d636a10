//! Work that needs a process of its own: to be killed, or to have its memory measured.

use std::env;
use std::io;
use std::process::{self, Command, Stdio};

use quorumlock::testing::Servers;
use rustix::process::{Pid, Signal, kill_process};

use crate::{Failure, deaths, scale};

const VARIABLE: &str = "BENCH_CHILD";

/// It is killed when it is dropped.
pub struct Child(process::Child);

/// Starts this program again, with `servers` in its environment.
pub fn start(role: &str, servers: &Servers) -> Result<Child, Failure> {
    let mut command = Command::new(env::current_exe()?);
    command.env(VARIABLE, role).env("QLOCK_NODES", servers.urls().join(","));
    Ok(Child(command.stdout(Stdio::piped()).spawn()?))
}

/// Plays the role that this process was started for, if it was started for one.
pub fn serve() -> Option<Result<(), Failure>> {
    Some(match env::var(VARIABLE).ok()?.as_str() {
        "victim" => deaths::victim(),
        "few guards" => scale::hold(scale::FEW),
        "many guards" => scale::hold(scale::MANY),
        "load" => scale::load(),
        role => Err(format!("there is no role {role:?}").into()),
    })
}

impl Child {
    pub fn signal(&self, signal: Signal) -> Result<(), Failure> {
        Ok(kill_process(Pid::from_child(&self.0), signal)?)
    }

    /// The numbers that it printed before it ended.
    pub fn figures<const N: usize>(mut self) -> Result<[f64; N], Failure> {
        let text = io::read_to_string(self.0.stdout.take().ok_or("no pipe")?)?;
        let figures: Vec<f64> =
            text.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
        figures.try_into().map_err(|_| "a child process failed".into())
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
