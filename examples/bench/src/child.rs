//! Work that needs a process of its own: to be killed, or to have its memory measured.

use std::env;
use std::io::{self, BufRead, BufReader, Write};
use std::process::{self, ChildStdout, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::{Failure, deaths, scale};

const VARIABLE: &str = "BENCH_CHILD";

/// It is killed when it is dropped.
pub struct Child(process::Child, BufReader<ChildStdout>);

/// Plays the role that this process was started for, if it was started for one.
pub fn serve() -> Option<Result<(), Failure>> {
    Some(match env::var(VARIABLE).ok()?.as_str() {
        "victim" => deaths::victim(),
        "stream" => answer(crate::batch::stream),
        "guards" => answer(scale::hold),
        "load" => answer(scale::load),
        role => Err(format!("there is no role {role:?}").into()),
    })
}

/// In a child: the nodes that it was started with.
pub fn urls() -> Result<Vec<String>, Failure> {
    Ok(env::var("QLOCK_NODES")?.split(',').map(str::to_owned).collect())
}

/// In a child: answers each [`Child::ask`] with `measure`.
pub fn answer<const Q: usize, const A: usize>(
    mut measure: impl FnMut([f64; Q]) -> Result<[f64; A], Failure>,
) -> Result<(), Failure> {
    for question in io::stdin().lines() {
        println!("{}", to_line(&measure(from_line(&question?)?)?));
    }
    Ok(())
}

fn to_line(numbers: &[f64]) -> String {
    numbers.iter().map(f64::to_string).collect::<Vec<_>>().join(" ")
}

fn from_line<const N: usize>(line: &str) -> Result<[f64; N], Failure> {
    let numbers: Vec<f64> = line.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
    numbers.try_into().map_err(|_| "a child process failed".into())
}

impl Child {
    /// Starts this benchmark in a role, with `urls` in its environment.
    pub fn start(role: &str, urls: &[String]) -> Result<Child, Failure> {
        let mut command = Command::new(env::current_exe()?);
        command.env(VARIABLE, role).env("QLOCK_NODES", urls.join(","));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let answers = BufReader::new(child.stdout.take().ok_or("no pipe")?);
        Ok(Child(child, answers))
    }

    pub fn signal(&self, signal: Signal) -> Result<(), Failure> {
        Ok(kill_process(Pid::from_child(&self.0), signal)?)
    }

    /// Gives it the settings of one measurement, and waits for the figures.
    pub fn ask<const N: usize>(&mut self, settings: &[f64]) -> Result<[f64; N], Failure> {
        writeln!(self.0.stdin.as_ref().ok_or("no pipe")?, "{}", to_line(settings))?;
        let mut line = String::new();
        self.1.read_line(&mut line)?;
        from_line(&line)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
