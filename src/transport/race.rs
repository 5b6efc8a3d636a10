//! Trying several ways to one node, so that one which is silent holds up no other.

use std::fmt::Display;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Sender, unbounded};

use super::progress::Progress;
use crate::clock;
use crate::format::fault::Fault;
use crate::moment::Moment;

/// How long one way is tried alone, before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);

/// How a race is run.
#[derive(Clone, Copy)]
pub(super) struct Rules {
    /// The time for all of it.
    pub(super) timeout: Duration,
    /// If set, all start at once, and the rest get this long after the first has won.
    pub(super) hears_all: Option<Duration>,
}

/// Tries `ways` in their order. It gives at least one way that worked, or a fault that names each.
///
/// A way that loses is left to end by its own timeouts. A single way needs no thread and no name.
pub(super) fn race<W, T>(
    ways: Vec<W>,
    rules: Rules,
    progress: &Progress,
    attempt: impl Fn(&W, &Progress) -> Result<T, Fault> + Send + Sync + 'static,
) -> Result<Vec<(W, T)>, Fault>
where
    W: Clone + Display + Send + 'static,
    T: Send + 'static,
{
    if let [way] = &ways[..] {
        return Ok(vec![(way.clone(), attempt(way, progress)?)]);
    }
    let (attempt, (finish, finished)) = (Arc::new(attempt), unbounded());
    let start = |at: usize, finish: &Sender<_>| {
        let (way, attempt) = (ways[at].clone(), Arc::clone(&attempt));
        let (progress, reporter) = (progress.clone(), finish.clone());
        let run = move || {
            let outcome = progress.during(&way.to_string(), |progress| attempt(&way, progress));
            let _ = reporter.send((at, outcome));
        };
        if let Err(error) = thread::Builder::new().name("quorumlock-dial".into()).spawn(run) {
            let _ = finish.send((at, Err(Fault::no_thread(error))));
        }
    };
    let head_start = match rules.hears_all {
        Some(_) => Duration::ZERO,
        None => HEAD_START.min(rules.timeout / (2 * ways.len().max(1) as u32)),
    };
    // By then a wrong password on one way is more use to the caller than a timeout on another.
    let impatient = clock::now() + rules.timeout * 3 / 4;
    let (mut won, mut lost) = (Vec::new(), Vec::<(usize, Fault)>::new());
    let (mut started, mut end) = (0, Moment::NEVER);
    while won.len() + lost.len() < ways.len() {
        if started < ways.len() {
            start(started, &finish);
            started += 1;
        }
        let outcome = match end {
            _ if started < ways.len() => finished.recv_timeout(head_start).ok(),
            Moment::NEVER => finished.recv().ok(),
            end => finished.recv_timeout(clock::until(end)).ok(),
        };
        match outcome {
            Some((at, Ok(prize))) => {
                won.push((ways[at].clone(), prize));
                let Some(grace) = rules.hears_all else { break };
                end = if won.len() == 1 { clock::now() + grace } else { end };
            }
            Some((at, Err(fault))) => {
                end = if fault.is_lasting() && won.is_empty() { impatient } else { end };
                lost.push((at, fault));
            }
            None if started < ways.len() => {}
            None => break,
        }
    }
    if !won.is_empty() {
        return Ok(won);
    }
    let fault = |at| lost.iter().find(|(way, _)| *way == at).map(|(_, fault)| fault.clone());
    let named =
        |(at, way): (usize, &W)| (way.to_string(), fault(at).unwrap_or_else(Fault::timeout));
    Err(Fault::of_each(&ways.iter().enumerate().map(named).collect::<Vec<_>>()))
}
