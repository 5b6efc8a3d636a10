//! Signals as messages. They are blocked and waited for, and never handled, so a job inherits the
//! dispositions that it would have had without us.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::{io, mem, ptr};

use crossbeam_channel::{Receiver, unbounded};
use nix::libc;
use nix::sys::signal::Signal::{self, *};
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, raise, signal};
use quorumlock::CancelToken;
use rustix::process::{Resource, Rlimit, setrlimit};

use crate::exit::{Failure, spawn};

/// Those that end a wait, and that a job is sent.
pub const ENDING: [Signal; 6] = [SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2];
/// Those that tell a job to stop. It is not done then, whatever it exits with.
pub const INTERRUPTING: [Signal; 3] = [SIGTERM, SIGINT, SIGQUIT];
pub const STOPPING: [Signal; 3] = [SIGTSTP, SIGTTIN, SIGTTOU];

pub struct Signals {
    pub received: Receiver<Signal>,
    /// Cancelled by any of [`ENDING`].
    pub ended: CancelToken,
    pub inherited: Inherited,
    has_job: Arc<AtomicBool>,
}

/// What this process started with, and has had to change for itself.
#[derive(Clone, Copy)]
pub struct Inherited {
    mask: SigSet,
    ignored: SigSet,
}

static PIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);

#[expect(unsafe_code, reason = "Rust ignores PIPE before `main`, and does not say what it found")]
#[used]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
// SAFETY: the loader calls what is in this section, and the function needs nothing set up.
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn look() {
        PIPE_WAS_IGNORED.store(is_ignored(SIGPIPE), SeqCst);
    }
    look
};

impl Inherited {
    /// Gives it to a child, between fork and exec. It allocates nothing.
    pub fn restore(&self) -> io::Result<()> {
        for ignored in &self.ignored {
            set(ignored, SigHandler::SigIgn)?;
        }
        Ok(self.mask.thread_set_mask()?)
    }
}

impl Signals {
    /// Call it before any thread starts, so that all inherit the mask.
    pub fn take_over() -> io::Result<Signals> {
        let ignored = [(SIGPIPE, PIPE_WAS_IGNORED.load(SeqCst)), (SIGCHLD, is_ignored(SIGCHLD))];
        let ignored =
            ignored.into_iter().filter_map(|(signal, was)| was.then_some(signal)).collect();
        // An ignored CHLD would discard the job's exit status.
        set(SIGCHLD, SigHandler::SigDfl)?;
        // Under nohup, say, a hang-up is not meant for us or for the job.
        let wanted = ENDING.into_iter().chain(STOPPING).filter(|signal| !is_ignored(*signal));
        let watched: SigSet = wanted.chain([SIGCHLD, SIGCONT, SIGWINCH]).collect();
        let inherited =
            Inherited { mask: watched.thread_swap_mask(SigmaskHow::SIG_BLOCK)?, ignored };

        let (sender, received) = unbounded();
        let signals =
            Signals { received, ended: CancelToken::new(), inherited, has_job: Arc::default() };
        let (ended, has_job) = (signals.ended.clone(), Arc::clone(&signals.has_job));
        spawn(move || {
            while let Ok(signal) = watched.wait() {
                if STOPPING.contains(&signal) && !has_job.load(SeqCst) {
                    suffer(signal);
                } else if sender.send(signal).is_ok() && ENDING.contains(&signal) {
                    ended.cancel();
                }
            }
        })?;
        Ok(signals)
    }

    /// From now on, a signal that would stop this process is a message too.
    pub fn expect_job(&self) {
        self.has_job.store(true, SeqCst);
    }

    /// Fails as a process that was ended by a signal, if one has come.
    pub fn check(&self) -> Result<(), Failure> {
        match self.received.try_iter().find(|signal| ENDING.contains(signal)) {
            Some(signal) => Err(Failure::by_signal(signal as i32)),
            None => Ok(()),
        }
    }
}

/// Lets a signal have its usual effect on this process. One that stops it returns when it goes on.
pub fn suffer(signal: Signal) {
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
    let _ = set(signal, SigHandler::SigDfl);
    suffer(signal);
}

/// Whether a blocked signal has come, and has not been taken.
#[expect(unsafe_code, reason = "no safe call reads the pending signals")]
pub fn is_pending(signal: Signal) -> bool {
    // SAFETY: zeroes are a valid `sigset_t`, which the first call only writes and the second only reads.
    unsafe {
        let mut pending: libc::sigset_t = mem::zeroed();
        libc::sigpending(&mut pending) == 0 && libc::sigismember(&pending, signal as i32) == 1
    }
}

#[expect(unsafe_code, reason = "no safe call ignores a signal, or stops ignoring it")]
fn set(which: Signal, action: SigHandler) -> nix::Result<SigHandler> {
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
