//! The keeper is the process that takes a descriptor's lock, and holds it for as long as it is
//! wanted.
//!
//! | state | what happens | what the keeper does | next state |
//! |---|---|---|---|
//! | waiting | The lock is granted. | marks the file, detaches, reports success | holding |
//! | waiting | Another call has locked the same descriptor. | reports success | exits |
//! | waiting | The wait fails, or `qlock flock` is killed. | reports the failure | exits |
//! | holding | The lock is renewed. | sends its watcher new deadlines | holding |
//! | holding | The descriptor now wants a shared lock. | downgrades the lock | holding |
//! | holding | The descriptor is closed everywhere, or unlocked. | | releasing |
//! | holding | The lock is lost. | has its watcher send TERM at once | stopping |
//! | holding | TERM is due, and its watcher is dead. | stops the users itself | stopping |
//! | stopping | All users have ended. | | releasing |
//! | releasing | | releases the lock, removes its mark | exits |
//!
//! While it waits, the keeper has the caller's terminal and descriptors, so that Ctrl-C and
//! messages work as usual. It reports to `qlock flock` through a pipe.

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

use super::detach::{InheritedDescriptors, fork};
use super::marks::{BAD_DESCRIPTOR, Descriptor, LockMode, MarkArea, ReopenedFile};
use super::users::{DescriptorUsers, KEEPER_NAME, NOT_RENEWED};
use super::watcher::{KeeperWatcherHandle, is_readable};
use crate::cli::arguments::LimitOptions;
use crate::cli::flock::FlockOptions;
use crate::cli::nodes::NodeOptions;
use crate::client::connect::connect;
use crate::client::nesting::{held_by_outer_job, waits_for_itself};
use crate::client::request::{LockPurpose, LockRequest};
use crate::commands::flock::names;
use crate::exit::{BUSY, Failure, SYSTEM};
use crate::job::timing::{Deadlines, Timing};
use crate::system::clock::now;
use crate::system::signals::Signals;

/// A report starts with one of these bytes. After `FAILED` come the exit status and the message.
const LOCKED: u8 = b'+';
const FAILED: u8 = b'-';
/// How often a waiting keeper checks that there is still a reason to wait.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Starts a keeper, and returns when the descriptor is locked.
pub fn start_keeper(
    nodes: &NodeOptions,
    flock: &FlockOptions,
    descriptor: &Descriptor,
    area: MarkArea,
    mode: LockMode,
) -> Result<(), Failure> {
    let timing = Timing::new(flock.lease, &LimitOptions::default())?;
    let inherited = InheritedDescriptors::list()?;
    let caller = getpid();
    let (mut reader, writer) = io::pipe()?;
    let Some(pid) = fork()? else {
        drop(reader);
        let mut keeper = Keeper { descriptor, area, mode, timing, caller, report: Some(writer) };
        let outcome = keeper.run(nodes, flock, &inherited);
        keeper.report(outcome);
        process::exit(0)
    };
    drop(writer);
    let mut report = Vec::new();
    reader.read_to_end(&mut report)?;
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
    area: MarkArea,
    mode: LockMode,
    timing: Timing,
    /// The `qlock flock` process, which waits for the `report`.
    caller: Pid,
    report: Option<PipeWriter>,
}

impl Keeper<'_> {
    fn run(
        &mut self,
        nodes: &NodeOptions,
        flock: &FlockOptions,
        inherited: &InheritedDescriptors,
    ) -> Result<(), Failure> {
        let link = self.descriptor.link();
        let reopened = ReopenedFile::open(&link)
            .map_err(|error| self.cannot_lock("open its file again", error))?;
        let users = DescriptorUsers::new(&reopened, self.area, &link);
        let watcher =
            KeeperWatcherHandle::start(&users, self.timing.grace, inherited, &mut self.report)?;
        let signals = Signals::take_over()?;
        let client = connect(nodes)?;

        let mut options = flock.lock_options(vec![names::of_path(self.descriptor.path()?)]);
        // With no timeout flock(1) never gives up, so many scripts do not look at its exit status.
        // They would go on without the lock if an outage ended our wait.
        options.standby = options.timeout() == Duration::MAX;
        let purpose = LockPurpose::Job("flock".as_ref());
        let request =
            LockRequest { client: &client, options: &options, purpose, signals: &signals };
        let mut guard = match self.wait_for_lock(&request) {
            Ok(guard) => guard,
            Err(_) if self.is_locked_already() => return Ok(()),
            Err(failure) => return Err(flock.translate_busy(failure)),
        };
        self.timing.extend_if_too_short(&guard)?;

        // The users count on the lock once the mark is there, so the watcher gets the deadlines
        // first.
        let deadlines = self.timing.deadlines(&guard);
        let closes = CloseEvents::watch(&reopened);
        watcher.send(deadlines);
        self.mark(&reopened)?;
        signals.expect_job();
        inherited.detach(KEEPER_NAME);
        self.report(Ok(()));

        self.hold(&mut guard, deadlines, &users, watcher, &signals, &closes);
        let _ = guard.release();
        let _ = reopened.mark_held(self.area, None);
        Ok(())
    }

    /// Waits for the lock. The wait ends early if the caller is killed, or another call has locked
    /// the same descriptor.
    fn wait_for_lock(&self, request: &LockRequest<'_>) -> Result<LockGuard, Failure> {
        let options = request.options;
        // If an outer job holds the lock, a wait with no timeout might never end. So the lock is
        // tried only once.
        if options.timeout() == Duration::MAX
            && let Some(name) = held_by_outer_job(request.client, &options.names)?
        {
            return match request.lock_within(Duration::ZERO) {
                Err(failure) if failure.code == BUSY => Err(waits_for_itself(name)),
                taken => taken,
            };
        }
        let cancel_token = &request.signals.cancel_token;
        let (waiting, over) = bounded::<()>(0);
        thread::scope(|scope| {
            thread::Builder::new().spawn_scoped(scope, || {
                while over.recv_timeout(POLL_INTERVAL).is_err_and(|error| error.is_timeout()) {
                    if getppid() != self.caller || self.is_locked_already() {
                        cancel_token.cancel();
                    }
                }
            })?;
            let taken = request.lock_within(options.timeout());
            drop(waiting);
            taken
        })
    }

    fn is_locked_already(&self) -> bool {
        let marks = self.descriptor.marks().unwrap_or_default();
        marks.iter().any(|(_, mode)| *mode >= self.mode)
    }

    /// Marks the lock as held and as wanted, and checks that `/proc` shows it, because the users
    /// could not be found otherwise.
    fn mark(&self, reopened: &ReopenedFile) -> Result<(), Failure> {
        let Keeper { area, mode, .. } = *self;
        let cannot_mark = |error: io::Error| match error.kind() {
            io::ErrorKind::WouldBlock => {
                self.cannot_lock("mark its file", "another program has an fcntl lock on all of it")
            }
            _ => self.cannot_lock("mark its file with an fcntl lock", error),
        };
        reopened.mark_held(area, Some(mode)).map_err(cannot_mark)?;
        self.descriptor.mark(area, Some(mode)).map_err(cannot_mark)?;
        let is_shown = self.descriptor.marks().is_ok_and(|marks| marks.contains(&(area, mode)));
        if !is_shown {
            let _ = self.descriptor.mark(area, None);
            return Err(
                self.cannot_lock("tell who has it open", "this system's /proc shows no locks")
            );
        }
        Ok(())
    }

    /// Keeps the lock, and returns when it is no longer wanted or its users have been stopped.
    fn hold(
        &mut self,
        guard: &mut LockGuard,
        mut deadlines: Deadlines,
        users: &DescriptorUsers<'_>,
        mut watcher: KeeperWatcherHandle,
        signals: &Signals,
        closes: &CloseEvents,
    ) {
        // If the mark cannot be read, the lock is kept, because the users may still count on it.
        while let Some(wanted) = users.reopened.wanted(self.area).unwrap_or(Some(self.mode)) {
            let renewed = self.timing.renewed_deadlines(guard, deadlines);
            if let Err(error) = guard.check() {
                users.explain(error);
                watcher.send(Deadlines { term: Duration::ZERO, ..deadlines });
                break;
            } else if let Some(renewed) = renewed {
                deadlines = renewed;
                watcher.send(deadlines);
            }
            if !watcher.is_alive() && now() >= deadlines.term {
                users.explain(NOT_RENEWED);
                break;
            }
            if wanted < self.mode {
                // An error needs no handling. If too few nodes answer, the next renewal lets other
                // readers in, and a lost lock is noticed in the next turn of this loop.
                let _ = guard.downgrade();
                self.mode = wanted;
                let _ = users.reopened.mark_held(self.area, Some(wanted));
            }
            while let Some(signal) = signals.take_ending_signal() {
                users.signal(signal);
            }
            closes.wait(self.timing.poll_interval);
        }
        drop(watcher);
        // The watcher has stopped all users by now, unless it was killed.
        if users.reopened.is_wanted(self.area) {
            users.stop(self.timing.grace, deadlines.kill);
        }
    }

    fn cannot_lock(&self, action: &str, cause: impl Display) -> Failure {
        let number = self.descriptor.number();
        let message = format!(
            "cannot lock descriptor {number}, because qlock cannot {action}: {cause}. Use qlock flock FILE COMMAND"
        );
        Failure::new(BAD_DESCRIPTOR, message)
    }

    /// Tells the caller how to exit. Only the first report is sent.
    fn report(&mut self, outcome: Result<(), Failure>) {
        let Some(mut pipe) = self.report.take() else { return };
        let _ = match outcome {
            Ok(()) => pipe.write_all(&[LOCKED]),
            Err(Failure { code, message, .. }) => {
                pipe.write_all(&[&[FAILED, code], message.as_bytes()].concat())
            }
        };
    }
}

/// Wakes the keeper whenever anyone closes the file, so that the lock is released at once. If
/// inotify is not available, the keeper notices at its next poll.
struct CloseEvents(Option<OwnedFd>);

impl CloseEvents {
    fn watch(reopened: &ReopenedFile) -> CloseEvents {
        let events = inotify::init(inotify::CreateFlags::CLOEXEC).ok();
        let file = format!("/proc/self/fd/{}", reopened.number());
        let closes = inotify::WatchFlags::CLOSE_WRITE | inotify::WatchFlags::CLOSE_NOWRITE;
        CloseEvents(events.filter(|events| inotify::add_watch(events, &file, closes).is_ok()))
    }

    fn wait(&self, timeout: Duration) {
        let Some(events) = &self.0 else { return thread::sleep(timeout) };
        if is_readable(events, timeout) {
            // The event comes just before the system removes the descriptor's mark, so without this
            // pause the keeper might still find the mark.
            thread::sleep(Duration::from_millis(1));
            let _ = rustix::io::read(events, &mut [0; 4096]);
        }
    }
}
