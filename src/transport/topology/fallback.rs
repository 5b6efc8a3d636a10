//! Tries several hosts or addresses of one node, so that a silent one does not hold up the others.

use std::fmt::Display;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Sender, unbounded};

use crate::clock;
use crate::format::fault::Fault;
use crate::moment::Moment;
use crate::transport::connection::progress::ConnectProgress;

/// A candidate is tried alone for this long before the next one starts beside it.
const HEAD_START: Duration = Duration::from_millis(250);

/// Tries `candidates` in their order. It returns at least one that worked, or a fault that names
/// each of them.
///
/// The caller gives up after `timeout`, so all candidates start well before then. Without
/// `wait_for_rest`, the first that works ends the search. With it, all start at once, and the rest
/// get that much more time after the first has worked.
///
/// Each runs on a thread of its own, and one that is no longer needed is left to end by its own
/// timeouts. A single candidate runs on this thread, and its fault is returned as it is.
pub(super) fn try_each<C, T>(
    candidates: Vec<C>,
    timeout: Duration,
    wait_for_rest: Option<Duration>,
    progress: &ConnectProgress,
    try_one: impl Fn(&C, &ConnectProgress) -> Result<T, Fault> + Send + Sync + 'static,
) -> Result<Vec<(C, T)>, Fault>
where
    C: Clone + Display + Send + 'static,
    T: Send + 'static,
{
    if let [candidate] = &candidates[..] {
        return Ok(vec![(candidate.clone(), try_one(candidate, progress)?)]);
    }
    let (try_one, (finish, finished)) = (Arc::new(try_one), unbounded());
    let start = |at: usize, finish: &Sender<_>| {
        let (candidate, try_one) = (candidates[at].clone(), Arc::clone(&try_one));
        let (progress, reporter) = (progress.clone(), finish.clone());
        let run = move || {
            let outcome =
                progress.during(&candidate.to_string(), |progress| try_one(&candidate, progress));
            let _ = reporter.send((at, outcome));
        };
        if let Err(error) = thread::Builder::new().name("quorumlock-dial".into()).spawn(run) {
            let _ = finish.send((at, Err(Fault::no_thread(error))));
        }
    };
    let head_start = match wait_for_rest {
        Some(_) => Duration::ZERO,
        None => HEAD_START.min(timeout / (2 * candidates.len().max(1) as u32)),
    };
    // After a lasting fault, such as a wrong password, we stop waiting for the others at this time.
    // The caller then gets that fault, which says more than its own timeout would.
    let give_up_at = clock::now() + timeout * 3 / 4;
    let (mut worked, mut failed) = (Vec::new(), Vec::<(usize, Fault)>::new());
    let (mut started, mut end) = (0, Moment::NEVER);
    while worked.len() + failed.len() < candidates.len() {
        if started < candidates.len() {
            start(started, &finish);
            started += 1;
        }
        let outcome = match end {
            _ if started < candidates.len() => finished.recv_timeout(head_start).ok(),
            Moment::NEVER => finished.recv().ok(),
            end => finished.recv_timeout(clock::until(end)).ok(),
        };
        match outcome {
            Some((at, Ok(result))) => {
                worked.push((candidates[at].clone(), result));
                let Some(grace) = wait_for_rest else { break };
                if worked.len() == 1 {
                    end = clock::now() + grace;
                }
            }
            Some((at, Err(fault))) => {
                if fault.is_lasting() && worked.is_empty() {
                    end = give_up_at;
                }
                failed.push((at, fault));
            }
            None if started < candidates.len() => {}
            None => break,
        }
    }
    if !worked.is_empty() {
        return Ok(worked);
    }
    let fault =
        |at| failed.iter().find(|(candidate, _)| *candidate == at).map(|(_, fault)| fault.clone());
    let named = |(at, candidate): (usize, &C)| {
        (candidate.to_string(), fault(at).unwrap_or_else(Fault::timeout))
    };
    Err(Fault::of_each(&candidates.iter().enumerate().map(named).collect::<Vec<_>>()))
}
