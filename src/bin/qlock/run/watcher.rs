//! The process that stops the job in time, even if `qlock` is killed or stopped.
//!
//! It is this program under another name, in a process group of its own, so that neither
//! `pkill qlock` nor a signal to `qlock`'s group reaches it. Its standard input is a socket.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;
use std::{env, thread};

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};

use super::schedule::{Deadlines, now};

const NAME: &str = "lock-watcher";
/// The system's timed waits do not count a suspend, so the clock is read at least this often.
const STEP: Duration = Duration::from_millis(50);

/// An order is a letter and a number. Times are nanoseconds on the shared clock.
#[derive(Clone, Copy)]
pub enum Order {
    Job(Pid),
    Grace(Duration),
    TermAt(Duration),
    KillAt(Duration),
    Leave,
}

impl Order {
    fn write(self) -> [u8; 9] {
        let nanos = |time: Duration| u64::try_from(time.as_nanos()).unwrap_or(u64::MAX);
        let (letter, number) = match self {
            Order::Job(pid) => (b'j', pid.as_raw_pid().unsigned_abs().into()),
            Order::Grace(span) => (b'g', nanos(span)),
            Order::TermAt(time) => (b't', nanos(time)),
            Order::KillAt(time) => (b'k', nanos(time)),
            Order::Leave => (b'l', 0),
        };
        let mut bytes = [letter; 9];
        bytes[1..].copy_from_slice(&number.to_le_bytes());
        bytes
    }

    fn read([letter, number @ ..]: [u8; 9]) -> Option<Order> {
        let number = u64::from_le_bytes(number);
        let time = Duration::from_nanos(number);
        match letter {
            // To kill(2), group 1 is every process.
            b'j' if number > 1 => Pid::from_raw(number.try_into().ok()?).map(Order::Job),
            b'g' => Some(Order::Grace(time)),
            b't' => Some(Order::TermAt(time)),
            b'k' => Some(Order::KillAt(time)),
            b'l' => Some(Order::Leave),
            _ => None,
        }
    }

    /// It allocates nothing, so a child may call it between fork and exec.
    pub fn send(self, mut line: &UnixStream) -> io::Result<()> {
        line.write_all(&self.write())
    }
}

/// `qlock`'s side. Dropping it without [`Order::Leave`] stops the job.
pub struct Watcher {
    pub pid: Pid,
    pub line: UnixStream,
}

impl Watcher {
    pub fn start(grace: Duration) -> io::Result<Watcher> {
        let (line, theirs) = UnixStream::pair()?;
        line.set_nonblocking(true)?;
        Order::Grace(grace).send(&line)?;
        // This link works even after an upgrade has replaced the file.
        let program = std::path::PathBuf::from("/proc/self/exe");
        let child = Command::new(if program.exists() { program } else { env::current_exe()? })
            .arg0(NAME)
            .process_group(0)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map_err(|error| {
                io::Error::other(format!("cannot start the job's watcher: {error}"))
            })?;
        Ok(Watcher { pid: Pid::from_child(&child), line })
    }

    pub fn set(&self, deadlines: Deadlines) -> io::Result<()> {
        (&self.line).write_all(
            &[Order::KillAt(deadlines.kill).write(), Order::TermAt(deadlines.term).write()]
                .concat(),
        )
    }

    /// Whether it has begun to stop the job, since this was last asked.
    pub fn has_acted(&self) -> bool {
        (&self.line).read(&mut [0]).is_ok_and(|count| count == 1)
    }
}

pub fn is_this_process() -> bool {
    env::args_os().next().is_some_and(|name| name == NAME)
}

/// The watcher's whole life. It inherits the blocked signals, so only KILL and STOP affect it.
pub fn watch() -> ExitCode {
    #[cfg(target_os = "linux")]
    let _ = std::fs::write("/proc/self/comm", NAME);
    let Ok(line) = io::stdin().as_fd().try_clone_to_owned().map(UnixStream::from) else {
        return ExitCode::FAILURE;
    };
    let mut duty = Duty {
        job: None,
        grace: Duration::ZERO,
        term: Duration::MAX,
        kill: Duration::MAX,
        termed: None,
    };
    let mut is_orphan = false;
    while duty.enforce(&line) {
        let pause = duty.next().saturating_sub(now()).clamp(Duration::from_micros(100), STEP);
        if is_orphan {
            if duty.job.is_none_or(|job| test_kill_process_group(job).is_err()) {
                break;
            }
            thread::sleep(pause);
            continue;
        }
        let mut bytes = [0; 9];
        match line.set_read_timeout(Some(pause)).and_then(|()| (&line).read_exact(&mut bytes)) {
            Ok(()) => match Order::read(bytes) {
                Some(Order::Job(pid)) => duty.job = Some(pid),
                Some(Order::Grace(span)) => duty.grace = span,
                Some(Order::TermAt(time)) => duty.term = time,
                Some(Order::KillAt(time)) => duty.kill = time,
                Some(Order::Leave) | None => break,
            },
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            // `qlock` is dead, and nothing renews the lock.
            Err(_) => (is_orphan, duty.term) = (true, Duration::ZERO),
        }
    }
    ExitCode::SUCCESS
}

struct Duty {
    job: Option<Pid>,
    grace: Duration,
    term: Duration,
    kill: Duration,
    /// When TERM was sent. After that, no renewal saves the job.
    termed: Option<Duration>,
}

impl Duty {
    fn next(&self) -> Duration {
        match (self.job, self.termed) {
            (None, _) => Duration::MAX,
            (Some(_), None) => self.kill.min(self.term),
            (Some(_), Some(termed)) => self.kill.min(termed + self.grace),
        }
    }

    /// Sends what is due. False once the job is killed.
    fn enforce(&mut self, mut line: &UnixStream) -> bool {
        let Some(job) = self.job else { return true };
        if self.termed.is_none() && now() >= self.next() {
            let _ = line.write_all(b"!");
            self.termed = Some(now());
            // A stopped job is woken to handle TERM, but only while the lock still protects it.
            if now() < self.kill {
                let _ = kill_process_group(job, Signal::TERM)
                    .and_then(|()| kill_process_group(job, Signal::CONT));
            }
        }
        let is_over = self.termed.is_some() && now() >= self.next();
        if is_over {
            let _ = kill_process_group(job, Signal::KILL);
        }
        !is_over
    }
}
