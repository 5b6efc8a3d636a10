//! Signals as messages. They are blocked and waited for, and never handled, so a job inherits the
//! dispositions that it would have had without us.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::{io, mem, ptr, thread};

use crossbeam_channel::{Receiver, unbounded};
use nix::libc;
use nix::sys::signal::Signal::{self, *};
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, raise, signal};
use quorumlock::CancelToken;

use crate::exit::{Failure, by_signal};

/// Those that end a wait, and that a job is sent.
pub const ENDING: [Signal; 6] = [SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2];
pub const STOPPING: [Signal; 3] = [SIGTSTP, SIGTTIN, SIGTTOU];

pub struct Signals {
    pub received: Receiver<Signal>,
    /// Cancelled by any of [`ENDING`].
    pub ended: CancelToken,
    /// The mask that this process started with.
    pub first_mask: SigSet,
    has_job: Arc<AtomicBool>,
}

impl Signals {
    /// Call it before any thread starts, so that all inherit the mask.
    pub fn take_over() -> io::Result<Signals> {
        #[expect(unsafe_code, reason = "an ignored CHLD would discard the job's exit status")]
        // SAFETY: the default action runs no code of ours.
        unsafe {
            signal(SIGCHLD, SigHandler::SigDfl)?;
        }
        // Under nohup, say, a hang-up is not meant for us or for the job.
        let wanted = ENDING.into_iter().chain(STOPPING).filter(|signal| !is_ignored(*signal));
        let watched: SigSet = wanted.chain([SIGCHLD, SIGCONT, SIGWINCH]).collect();
        let first_mask = watched.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;

        let (sender, received) = unbounded();
        let signals =
            Signals { received, ended: CancelToken::new(), first_mask, has_job: Arc::default() };
        let (ended, has_job) = (signals.ended.clone(), Arc::clone(&signals.has_job));
        thread::Builder::new().spawn(move || {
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
            Some(signal) => Err(Failure::new(by_signal(signal as i32), "")),
            None => Ok(()),
        }
    }
}

/// Lets a signal have its usual effect on this process. One that stops it returns when it goes on.
pub fn suffer(signal: Signal) {
    let only = SigSet::from(signal);
    let _ = raise(signal).and_then(|()| only.thread_unblock()).and_then(|()| only.thread_block());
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
