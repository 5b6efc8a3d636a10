//! The keeper: the process that takes a descriptor's lock, and holds it for as long as it is wanted.
//!
//! While it waits for the lock it has the caller's terminal and descriptors. Then it gives them up, and
//! reports to the command through a pipe.

use std::fmt::Display;
use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::OwnedFd;
use std::time::Duration;
use std::{process, thread};

use crossbeam_channel::bounded;
use nix::sys::wait::waitpid;
use nix::unistd::{Pid, getpid, getppid};
use quorumlock::LockGuard;
use rustix::fs::inotify;

use super::background::{Inheritance, fork};
use super::marks::{Access, BAD_DESCRIPTOR, Descriptor, Probe, Slot};
use super::users::{KEEPER, Users};
use super::watcher::{Watcher, is_readable};
use crate::exit::{Failure, SYSTEM};
use crate::flock::names;
use crate::flock::options::Flock;
use crate::nesting::{nested_in, waits_for_itself};
use crate::nodes::Nodes;
use crate::run::{Deadlines, Timing, now};
use crate::signals::{ENDING, Signals};
use crate::take::{Purpose, Request};
use crate::trace::connect;

/// The first byte of a report. After a failure come the exit status and the message.
const LOCKED: u8 = b'+';
const FAILED: u8 = b'-';
/// How often a waiting keeper looks whether there is still a reason to wait.
const LOOK_EVERY: Duration = Duration::from_millis(20);

/// Starts a keeper, and returns when the descriptor is locked.
pub fn start(
    nodes: &Nodes,
    flock: &Flock,
    descriptor: &Descriptor,
    slot: Slot,
    access: Access,
) -> Result<(), Failure> {
    let (timing, inheritance) = (Timing::new(flock.lease, None, None)?, Inheritance::list()?);
    let (caller, (mut reports, report)) = (getpid(), io::pipe()?);
    let Some(pid) = fork()? else {
        drop(reports);
        let mut keeper = Keeper { descriptor, slot, access, timing, caller, report: Some(report) };
        let outcome = keeper.live(nodes, flock, &inheritance);
        keeper.report(outcome);
        process::exit(0)
    };
    drop(report);
    let mut report = Vec::new();
    reports.read_to_end(&mut report)?;
    let failure = match report.as_slice() {
        [LOCKED] => return Ok(()),
        [FAILED, code, message @ ..] => Failure::new(*code, String::from_utf8_lossy(message)),
        _ => Failure::new(SYSTEM, "the process that was to keep the lock was killed"),
    };
    let _ = waitpid(pid, None);
    Err(failure)
}

struct Keeper<'a> {
    descriptor: &'a Descriptor,
    slot: Slot,
    access: Access,
    timing: Timing,
    /// The command, which waits for the `report`.
    caller: Pid,
    report: Option<PipeWriter>,
}

impl Keeper<'_> {
    fn live(
        &mut self,
        nodes: &Nodes,
        flock: &Flock,
        inheritance: &Inheritance,
    ) -> Result<(), Failure> {
        let link = self.descriptor.link();
        let probe = Probe::open(&link).map_err(|error| self.unfit("open its file again", error))?;
        let users = Users::new(&probe, self.slot, &link);
        let watcher = Watcher::start(&users, self.timing.grace, inheritance, &mut self.report)?;
        let (signals, connection) = (Signals::take_over()?, connect(nodes)?);

        let wanted = flock.wanted(vec![names::of_path(self.descriptor.path()?)]);
        let purpose = Purpose::Job("flock".as_ref());
        let request =
            Request { client: &connection.0, wanted: &wanted, purpose, signals: &signals };
        let mut guard = match self.take(&request) {
            Ok(guard) => guard,
            Err(_) if self.is_locked_already() => return Ok(()),
            Err(failure) => return Err(flock.refusal(failure)),
        };
        // Slow nodes may have taken so much of the lease that the users would be stopped at once.
        if self.deadlines(&guard).term < now() + self.timing.tick {
            guard.extend(self.timing.lease)?;
        }

        // From the moment that the descriptor has its mark, the watcher must know the deadlines.
        let (deadlines, closings) = (self.deadlines(&guard), Closings::watch(&probe));
        watcher.tell(deadlines);
        self.mark(&probe)?;
        signals.expect_job();
        inheritance.give_up(KEEPER);
        self.report(Ok(()));

        self.hold(&mut guard, deadlines, &users, watcher, &signals, &closings);
        let _ = guard.release();
        let _ = probe.mark_held(self.slot, None);
        Ok(())
    }

    /// Waits for the lock, until the command is killed or another command has locked the same descriptor.
    fn take(&self, request: &Request<'_>) -> Result<LockGuard, Failure> {
        let wanted = request.wanted;
        if wanted.timeout() == Duration::MAX
            && let Some(name) = nested_in(request.client, &wanted.names)?
        {
            return request.lock_within(Duration::ZERO).map_err(|_| waits_for_itself(name));
        }
        let (ended, (waiting, over)) = (&request.signals.ended, bounded::<()>(0));
        thread::scope(|scope| {
            thread::Builder::new().spawn_scoped(scope, || {
                while over.recv_timeout(LOOK_EVERY).is_err_and(|error| error.is_timeout()) {
                    if getppid() != self.caller || self.is_locked_already() {
                        ended.cancel();
                    }
                }
            })?;
            let taken = request.lock_within(wanted.timeout());
            drop(waiting);
            taken
        })
    }

    fn is_locked_already(&self) -> bool {
        let marks = self.descriptor.marks().unwrap_or_default();
        marks.iter().any(|(_, access)| *access >= self.access)
    }

    fn mark(&self, probe: &Probe) -> Result<(), Failure> {
        let (slot, access) = (self.slot, self.access);
        let marked = probe.mark_held(slot, Some(access));
        marked.and_then(|()| self.descriptor.mark(slot, Some(access))).map_err(
            |error| match error.kind() {
                io::ErrorKind::WouldBlock => {
                    self.unfit("mark its file", "another program has an fcntl lock on all of it")
                }
                _ => self.unfit("mark its file with an fcntl lock", error),
            },
        )?;
        let is_shown = self.descriptor.marks().is_ok_and(|marks| marks.contains(&(slot, access)));
        if !is_shown {
            let _ = self.descriptor.mark(slot, None);
            return Err(self.unfit("tell who has it open", "this system's /proc shows no locks"));
        }
        Ok(())
    }

    /// Returns when the lock is no longer wanted, or its users have been stopped.
    fn hold(
        &mut self,
        guard: &mut LockGuard,
        mut deadlines: Deadlines,
        users: &Users<'_>,
        mut watcher: Watcher,
        signals: &Signals,
        closings: &Closings,
    ) {
        while let Some(wanted) = users.probe.wanted(self.slot).unwrap_or(Some(self.access)) {
            let latest = self.deadlines(guard);
            if let Err(error) = guard.check() {
                users.explain(error);
                watcher.tell(Deadlines { term: Duration::ZERO, ..deadlines });
                break;
            } else if latest.kill > deadlines.kill + self.timing.tick {
                deadlines = latest;
                watcher.tell(deadlines);
            }
            if !watcher.is_alive() && now() >= deadlines.term {
                users.explain("it was not renewed in time, and was about to be lost");
                break;
            }
            if wanted < self.access {
                // If too few nodes answer, the next renewal lets other readers in. A loss shows above.
                let _ = guard.downgrade();
                self.access = wanted;
                let _ = users.probe.mark_held(self.slot, Some(wanted));
            }
            for signal in signals.received.try_iter().filter(|signal| ENDING.contains(signal)) {
                users.signal(signal);
            }
            closings.wait(self.timing.tick);
        }
        drop(watcher);
        // Users are left only if the watcher was killed.
        if users.probe.is_wanted(self.slot) {
            users.stop(self.timing.grace, deadlines.kill);
        }
    }

    /// The clock is read first, so a pause between the two readings can only make the deadlines early.
    fn deadlines(&self, guard: &LockGuard) -> Deadlines {
        self.timing.deadlines(now() + guard.remaining())
    }

    fn unfit(&self, action: &str, cause: impl Display) -> Failure {
        let number = self.descriptor.number();
        let message = format!(
            "cannot lock descriptor {number}, because qlock cannot {action}: {cause}. Use qlock flock FILE COMMAND"
        );
        Failure::new(BAD_DESCRIPTOR, message)
    }

    /// Lets the command end. Only the first report is sent.
    fn report(&mut self, outcome: Result<(), Failure>) {
        let bytes = match outcome {
            Ok(()) => vec![LOCKED],
            Err(failure) => [&[FAILED, failure.code], failure.message.as_bytes()].concat(),
        };
        let _ = self.report.take().map(|mut pipe| pipe.write_all(&bytes));
    }
}

/// Word from the system whenever an open of the file is closed. Without it, the keeper is later by a tick.
struct Closings(Option<OwnedFd>);

impl Closings {
    fn watch(probe: &Probe) -> Closings {
        let events = inotify::init(inotify::CreateFlags::CLOEXEC).ok();
        let file = format!("/proc/self/fd/{}", probe.number());
        let closes = inotify::WatchFlags::CLOSE_WRITE | inotify::WatchFlags::CLOSE_NOWRITE;
        Closings(events.filter(|events| inotify::add_watch(events, &file, closes).is_ok()))
    }

    fn wait(&self, timeout: Duration) {
        let Some(events) = &self.0 else { return thread::sleep(timeout) };
        if is_readable(events, timeout) {
            // The system sends word just before it removes the descriptor's mark.
            thread::sleep(Duration::from_millis(1));
            let _ = rustix::io::read(events, &mut [0; 4096]);
        }
    }
}
