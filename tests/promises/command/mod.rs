//! `qlock`, through the real binary.

mod breaking;
mod checkpoints;
mod doctor;
mod each;
mod each_input;
mod each_stopping;
mod flock;
mod forgetting;
mod input;
mod inspecting;
mod jobs;
mod manual;
mod metrics;
mod once;
mod operating;
mod options;
mod periods;
mod recipes;
mod repairing;
mod steps;
mod stopping;
mod terminal;
mod watching;
mod whole_job;

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::support::*;

const QLOCK: &str = env!("CARGO_BIN_EXE_qlock");
/// A job that says when it has started, and runs until it is told to end or a minute is over.
const UNTIL_TOLD: &str = "echo $$ >started; n=0; while [ $((n += 1)) -le 3000 ]; do [ -e end ] && exit; sleep 0.02; done";

/// Commands that run another in a new PID namespace, with the old `/proc` and with its own.
const NAMESPACES: [&str; 2] = ["unshare -rpf", "unshare -rpf --mount-proc"];

/// A folder to work in, and the nodes that commands there use.
pub struct Host {
    folder: TempDir,
    nodes: String,
}

/// A command that has ended. One that a `signal` killed has no `code`.
#[derive(Debug)]
pub struct Ended {
    pub code: Option<i32>,
    pub signal: Option<i32>,
    pub out: String,
    pub err: String,
}

/// A command that is running. Its output goes to files, so nothing waits for a pipe to close.
pub struct Running {
    child: Child,
    output: TempDir,
}

impl Host {
    pub fn new(urls: Vec<String>) -> Host {
        Host { folder: TempDir::new().unwrap(), nodes: urls.join(",") }
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.file(name)).unwrap_or_default()).into_owned()
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.file(name), bytes).unwrap();
    }

    /// Waits for a whole line in a file.
    #[track_caller]
    fn line(&self, name: &str) -> String {
        eventually(&format!("{name} is written"), || self.read(name).contains('\n'));
        self.read(name).lines().next().unwrap().to_owned()
    }

    /// A program that finds `qlock` on its path.
    pub fn program(&self, program: &str) -> Command {
        let ours = Path::new(QLOCK).parent().unwrap().display();
        let mut command = Command::new(program);
        command.current_dir(&self.folder).env("QLOCK_NODES", &self.nodes).env("SHELL", "/bin/sh");
        command.env("PATH", format!("{ours}:{}", env::var("PATH").unwrap()));
        command
    }

    pub fn qlock(&self, arguments: &[impl AsRef<OsStr>]) -> Running {
        Running::start(self.program(QLOCK).args(arguments))
    }

    /// Runs `qlock` with the words of `line`.
    #[track_caller]
    pub fn run(&self, line: &str) -> Ended {
        self.qlock(&line.split(' ').collect::<Vec<_>>()).end()
    }

    /// Starts `qlock run`, with the words of `options` and a shell script.
    fn job(&self, options: &str, script: &str) -> Running {
        self.qlock(
            &[&["run"], &options.split(' ').collect::<Vec<_>>()[..], &["-c", script]].concat(),
        )
    }

    /// Starts `qlock each` on a `list`, with the words of `options` and a script whose `$1` is the item.
    fn each(&self, options: &str, script: &str, list: impl AsRef<[u8]>) -> Running {
        self.each_waiting(options, script).feed(list.as_ref())
    }

    /// The same, with an input that stays open.
    fn each_waiting(&self, options: &str, script: &str) -> Running {
        let options = ["each", "--node-timeout", "10s"].into_iter().chain(options.split(' '));
        self.qlock(&options.chain(["--", "sh", "-c", script, "sh"]).collect::<Vec<_>>())
    }

    /// The lines of a file, in order of their bytes.
    fn sorted(&self, name: &str) -> Vec<String> {
        let mut lines: Vec<_> = self.read(name).lines().map(String::from).collect();
        lines.sort_unstable();
        lines
    }

    /// The result and the exit status of each run of a job, newest first.
    fn history(&self, name: &str) -> Vec<String> {
        let runs = self.run(&format!("history {name} --json")).json();
        let runs = runs.as_array().unwrap().iter();
        runs.map(|run| format!("{} {}", run["result"].as_str().unwrap(), run["exit_status"]))
            .collect()
    }

    #[track_caller]
    pub fn shell(&self, script: &str) -> Ended {
        Running::start(self.program("sh").args(["-c", script])).end()
    }
}

impl Running {
    pub fn start(command: &mut Command) -> Running {
        let output = TempDir::new().unwrap();
        let file = |name| fs::File::create(output.path().join(name)).unwrap();
        command.process_group(0).stdin(Stdio::piped()).stdout(file("out")).stderr(file("err"));
        Running { child: command.spawn().unwrap(), output }
    }

    fn feed(mut self, input: &[u8]) -> Running {
        self.child.stdin.take().unwrap().write_all(input).unwrap();
        self
    }

    /// Gives it more input, and leaves that open.
    fn send(&mut self, input: &str) {
        self.child.stdin.as_mut().unwrap().write_all(input.as_bytes()).unwrap();
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    fn written(&self, stream: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.output.path().join(stream)).unwrap()).into_owned()
    }

    #[track_caller]
    pub fn end(mut self) -> Ended {
        eventually("the command ends", || self.child.try_wait().unwrap().is_some());
        let status = self.child.wait().unwrap();
        Ended {
            code: status.code(),
            signal: status.signal(),
            out: self.written("out"),
            err: self.written("err"),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Ended {
    /// The standard output of a command that succeeded and had nothing to complain of.
    #[track_caller]
    pub fn quiet(self) -> String {
        assert_eq!((self.code, &*self.err), (Some(0), ""), "{self:?}");
        self.out
    }

    /// Checks the status, and returns standard error.
    #[track_caller]
    fn exits(self, code: i32) -> String {
        assert_eq!(self.code, Some(code), "{self:?}");
        self.err
    }

    #[track_caller]
    fn died_by(self, signal: Signal) -> Ended {
        assert_eq!(self.signal, Some(signal.as_raw()), "{self:?}");
        self
    }

    /// Checks a failure's status and message, and that standard output is left to the job.
    #[track_caller]
    pub fn fails(self, code: i32, part: &str) -> Ended {
        assert_eq!((self.code, &*self.out), (Some(code), ""), "{self:?}");
        mentions(&self.err, part);
        self
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.out).unwrap()
    }
}

/// A field of what the system says of a process. It is empty for one that is gone.
fn about(pid: &str, field: &str) -> String {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    line.and_then(|line| line.split_whitespace().next()).unwrap_or_default().to_owned()
}

/// The letter for a process's state, such as `T` for stopped. It is empty for one that is dead.
fn state(pid: &str) -> String {
    about(pid, "State").replace(['Z', 'X'], "")
}

fn watcher_of(job: &Running) -> Option<Pid> {
    let parent = job.child.id().to_string();
    let mut pids =
        fs::read_dir("/proc").unwrap().flatten().flat_map(|entry| entry.file_name().into_string());
    let found =
        pids.find(|pid| about(pid, "PPid") == parent && about(pid, "Name") == "lock-watcher");
    Pid::from_raw(found?.parse().ok()?)
}
