//! Receiving signals through a channel. They are blocked and waited for on a thread, and no handler
//! is installed, so a job inherits the dispositions that it would have had without `qlock`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;
use std::{io, iter, mem, ptr};

use crossbeam_channel::{Receiver, unbounded};
use nix::libc;
use nix::sys::signal::Signal::{self, *};
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, raise, signal};
use quorumlock::CancelToken;
use rustix::process::{Resource, Rlimit, getpid, kill_process, setrlimit};

use super::threads::spawn_detached;

/// These signals end a wait for a lock, and are passed on to a running job.
pub const ENDING: [Signal; 6] = [SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2];
/// These signals tell a job to stop. It does not count as done then, whatever it exits with.
pub const INTERRUPTING: [Signal; 3] = [SIGTERM, SIGINT, SIGQUIT];
/// These signals suspend a process, as Ctrl-Z does.
pub const SUSPENDING: [Signal; 3] = [SIGTSTP, SIGTTIN, SIGTTOU];

/// [`Signals::sent_so_far`] sends this signal to our own process, and reads the channel until it
/// comes out. The system delivers it after any of [`ENDING`] that are pending, so none of those is
/// missed.
const MARKER: Signal = SIGVTALRM;

pub struct Signals {
    pub received: Receiver<Signal>,
    /// This is cancelled when any of [`ENDING`] arrives, which ends a wait for a lock.
    pub cancel_token: CancelToken,
    pub inherited: InheritedSignals,
    has_job: Arc<AtomicBool>,
}

/// The signal settings that this process started with and has changed, which a job must get back.
#[derive(Clone, Copy)]
pub struct InheritedSignals {
    mask: SigSet,
    ignored: SigSet,
}

static PIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);

/// This must be called before `main`, because by then Rust has ignored PIPE in any case.
pub(super) fn remember_if_pipe_is_ignored() {
    PIPE_WAS_IGNORED.store(is_ignored(SIGPIPE), SeqCst);
}

impl InheritedSignals {
    /// Restores the settings in a child. This allocates nothing, so it is safe between fork and
    /// exec.
    pub fn restore(&self) -> io::Result<()> {
        for ignored in &self.ignored {
            set_disposition(ignored, SigHandler::SigIgn)?;
        }
        Ok(self.mask.thread_set_mask()?)
    }
}

impl Signals {
    /// Blocks the signals, and starts the thread that receives them. Call this before any other
    /// thread starts, so that all threads inherit the blocked signals.
    pub fn take_over() -> io::Result<Signals> {
        let mut ignored = SigSet::empty();
        if PIPE_WAS_IGNORED.load(SeqCst) {
            ignored.add(SIGPIPE);
        }
        if is_ignored(SIGCHLD) {
            ignored.add(SIGCHLD);
        }
        // An ignored CHLD would discard the job's exit status.
        set_disposition(SIGCHLD, SigHandler::SigDfl)?;
        // A signal that the caller ignores, as `nohup` does HUP, is not meant for us or for the
        // job.
        let wanted = ENDING.into_iter().chain(SUSPENDING).filter(|signal| !is_ignored(*signal));
        let blocked: SigSet = wanted.chain([SIGCHLD, SIGCONT, SIGWINCH, MARKER]).collect();
        let inherited =
            InheritedSignals { mask: blocked.thread_swap_mask(SigmaskHow::SIG_BLOCK)?, ignored };

        let (sender, received) = unbounded();
        let signals = Signals {
            received,
            cancel_token: CancelToken::new(),
            inherited,
            has_job: Arc::default(),
        };
        let (cancel_token, has_job) = (signals.cancel_token.clone(), Arc::clone(&signals.has_job));
        spawn_detached(move || {
            while let Ok(signal) = blocked.wait() {
                if SUSPENDING.contains(&signal) && !has_job.load(SeqCst) {
                    raise_unblocked(signal);
                } else if sender.send(signal).is_ok() && ENDING.contains(&signal) {
                    cancel_token.cancel();
                }
            }
        })?;
        Ok(signals)
    }

    /// From now on a signal of [`SUSPENDING`] goes to the channel too, and no longer suspends this
    /// process at once, because the job must be suspended first.
    pub fn expect_job(&self) {
        self.has_job.store(true, SeqCst);
    }

    /// Returns all signals that were sent before this call, even those that are not in the channel
    /// yet.
    pub fn sent_so_far(&self) -> impl Iterator<Item = Signal> {
        let is_marked = kill_process(getpid(), rustix::process::Signal::VTALARM).is_ok();
        let timeout = Duration::from_secs(is_marked.into());
        iter::from_fn(move || self.received.recv_timeout(timeout).ok())
            .take_while(|signal| *signal != MARKER)
    }

    /// Reads the channel up to the next signal of [`ENDING`], without waiting.
    pub fn take_ending_signal(&self) -> Option<Signal> {
        self.received.try_iter().find(|signal| ENDING.contains(signal))
    }
}

/// Lets a signal have its usual effect on this process. If that is to suspend it, this returns when
/// the process is continued.
pub fn raise_unblocked(signal: Signal) {
    let only = SigSet::from(signal);
    let _ = raise(signal).and_then(|()| only.thread_unblock()).and_then(|()| only.thread_block());
}

/// Ends this process by a signal, so that its parent sees what it would have seen of the job.
///
/// It returns if the signal cannot end us, as when we are the first process of a container.
pub fn die_by(number: i32) {
    let Ok(signal) = Signal::try_from(number) else { return };
    // A core dump of ours would hold the passwords, and might replace the job's.
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
    let _ = set_disposition(signal, SigHandler::SigDfl);
    raise_unblocked(signal);
}

/// Tells whether a blocked signal has arrived and has not been taken.
#[expect(unsafe_code, reason = "no safe call reads the pending signals")]
pub fn is_pending(signal: Signal) -> bool {
    // SAFETY: zeroes are a valid `sigset_t`, which the first call only writes and the second only reads.
    unsafe {
        let mut pending: libc::sigset_t = mem::zeroed();
        libc::sigpending(&mut pending) == 0 && libc::sigismember(&pending, signal as i32) == 1
    }
}

#[expect(unsafe_code, reason = "no safe call ignores a signal, or stops ignoring it")]
fn set_disposition(which: Signal, action: SigHandler) -> nix::Result<SigHandler> {
    // SAFETY: callers give only the default action or none, and neither runs code of ours.
    unsafe { signal(which, action) }
}

#[expect(unsafe_code, reason = "no safe call reads a disposition without changing it")]
fn is_ignored(signal: Signal) -> bool {
    // SAFETY: zeroes are a valid `sigaction`, and with no new action the call only writes to it.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal as i32, ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
