//! Other processes. A test runs itself again, and takes the child's part when `is_child` says so.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{self, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::{env, fs, io, thread};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use tempfile::TempDir;

use super::{AMPLE, eventually};

const MARK: &str = "child says: ";

pub fn is_child() -> bool {
    env::var_os("TEST_CHILD").is_some()
}

/// In the child: sends a line to the parent.
pub fn say(line: impl ToString) {
    println!("\n{MARK}{}", line.to_string());
}

/// In the child: waits until the parent calls `proceed`.
pub fn await_parent() {
    assert_ne!(io::stdin().read_line(&mut String::new()).unwrap(), 0, "the parent has gone");
}

/// The command that runs the present test as a child, with these nodes in `QLOCK_NODES`.
pub fn command(urls: &[String]) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([thread::current().name().unwrap(), "--exact", "--nocapture"]);
    command.env("TEST_CHILD", "1").env("QLOCK_NODES", urls.join(","));
    command
}

pub struct Child {
    process: process::Child,
    lines: Receiver<String>,
}

impl Child {
    pub fn spawn(command: &mut Command) -> Child {
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(process.stdout.take().unwrap());
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            for line in output.lines().map_while(Result::ok) {
                line.strip_prefix(MARK).map(|said| sender.send(said.to_owned()));
            }
        });
        Child { process, lines }
    }

    #[track_caller]
    pub fn hear(&self) -> String {
        self.lines.recv_timeout(AMPLE).expect("the child said nothing more")
    }

    pub fn proceed(&mut self) {
        writeln!(self.process.stdin.as_mut().unwrap()).unwrap();
    }

    /// A process's other threads run on until one has taken a STOP, so this waits for all of them.
    pub fn signal(&self, signal: Signal) {
        let pid = Pid::from_child(&self.process);
        kill_process(pid, signal).unwrap();
        if signal == Signal::STOP {
            let options = WaitIdOptions::STOPPED | WaitIdOptions::NOHANG;
            eventually("the child stops", || waitid(WaitId::Pid(pid), options).unwrap().is_some());
        }
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    #[track_caller]
    pub fn succeeds(&mut self) {
        eventually("the child exits", || self.process.try_wait().unwrap().is_some());
        assert!(self.process.wait().unwrap().success());
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// A folder with `NAME.so`, built from the `NAME.c` beside this file.
#[cfg(target_os = "linux")]
pub fn build(name: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    let source = format!("{}/tests/promises/support/{name}.c", env!("CARGO_MANIFEST_DIR"));
    let built = Command::new("cc")
        .args(["-shared", "-fPIC", &source, "-ldl", "-o"])
        .arg(folder.path().join(format!("{name}.so")))
        .status();
    assert!(built.unwrap().success());
    folder
}

/// Limits how many threads a child may start. `RLIMIT_NPROC` would not bind root.
#[cfg(target_os = "linux")]
pub struct Threads(TempDir);

#[cfg(target_os = "linux")]
impl Threads {
    pub fn new() -> Threads {
        Threads(build("threads"))
    }

    pub fn allow<'a>(&self, count: usize, command: &'a mut Command) -> &'a mut Command {
        command
            .env("LD_PRELOAD", self.0.path().join("threads.so"))
            .env("TEST_THREADS", count.to_string())
            .env("TEST_THREADS_BACK", self.0.path().join(format!("back-{count}")))
    }

    /// In the child: lifts the limit.
    pub fn come_back() {
        fs::write(env::var_os("TEST_THREADS_BACK").unwrap(), "").unwrap();
    }
}

/// Shifts the clocks of the children that it is applied to.
#[cfg(target_os = "linux")]
pub struct Clocks(TempDir);

#[cfg(target_os = "linux")]
impl Clocks {
    pub fn new() -> Clocks {
        let clocks = Clocks(build("clocks"));
        clocks.shift(0, 0);
        clocks
    }

    fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn apply<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env("LD_PRELOAD", self.file("clocks.so")).env("TEST_CLOCKS", self.file("shifts"))
    }

    /// Sets the wall clock `wall` seconds off, and has the machine seem to have slept for `slept`.
    pub fn shift(&self, wall: i64, slept: i64) {
        fs::write(self.file("next"), format!("{wall} {slept}")).unwrap();
        fs::rename(self.file("next"), self.file("shifts")).unwrap();
    }
}

/// Decides which addresses the name `node.test` has, in a child.
#[cfg(target_os = "linux")]
pub struct Names;

#[cfg(target_os = "linux")]
impl Names {
    /// Runs the whole of the present test in such a child.
    #[track_caller]
    pub fn with(test: impl FnOnce(Names)) {
        if is_child() {
            return test(Names);
        }
        let folder = build("names");
        let file = |name| folder.path().join(name);
        Child::spawn(
            command(&[]).env("LD_PRELOAD", file("names.so")).env("TEST_NAMES", file("list")),
        )
        .succeeds();
    }

    pub fn set(&self, addresses: &[&str]) {
        let list = PathBuf::from(env::var_os("TEST_NAMES").unwrap());
        fs::write(list.with_extension("next"), addresses.join("\n")).unwrap();
        fs::rename(list.with_extension("next"), list).unwrap();
    }
}
