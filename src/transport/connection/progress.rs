//! What an attempt to connect is waiting for, so that a timeout can name it.

use std::sync::{Arc, Mutex};

use crate::format::fault::Fault;
use crate::sync::lock;

/// One step of an attempt. Several may be under way at once.
#[derive(Clone, Default)]
pub(crate) struct Progress {
    /// The parts of the node that this step is within, such as `its primary 10.0.0.1:6379`.
    parts: Vec<String>,
    under_way: Arc<Mutex<Vec<Vec<String>>>>,
}

impl Progress {
    /// Does `work`, which waits for `part` of the node.
    pub(crate) fn during<T>(&self, part: &str, work: impl FnOnce(&Progress) -> T) -> T {
        let step = Progress { parts: [&self.parts[..], &[part.into()]].concat(), ..self.clone() };
        lock(&self.under_way).push(step.parts.clone());
        let outcome = work(&step);
        let mut under_way = lock(&self.under_way);
        if let Some(at) = under_way.iter().position(|parts| *parts == step.parts) {
            under_way.remove(at);
        }
        outcome
    }

    /// As [`during`](Progress::during), and a failure is said of `part`.
    pub(crate) fn at<T>(
        &self,
        part: &str,
        work: impl FnOnce(&Progress) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        self.during(part, work).map_err(|fault| fault.of(part))
    }

    /// The part of the node that this step has come to, unless that is all of it.
    pub(crate) fn part(&self) -> Option<String> {
        (!self.parts.is_empty()).then(|| self.parts.join(": "))
    }

    /// A timeout of the steps that are still under way.
    pub(crate) fn overdue(&self) -> Fault {
        let under_way = lock(&self.under_way);
        let innermost = under_way.iter().filter(|parts| {
            !under_way.iter().any(|other| other.len() > parts.len() && other.starts_with(parts))
        });
        let faults: Vec<_> = innermost.map(|parts| (parts.join(": "), Fault::timeout())).collect();
        if faults.is_empty() { Fault::timeout() } else { Fault::of_each(&faults) }
    }
}
