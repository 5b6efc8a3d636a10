//! Records what an attempt to connect is waiting for, so that a timeout can name it.

use std::sync::{Arc, Mutex};

use crate::format::fault::Fault;
use crate::sync::lock;

/// One step of an attempt. Several steps may be under way at once, because the addresses of a node
/// are tried side by side.
#[derive(Clone, Default)]
pub(crate) struct ConnectProgress {
    /// This is the path to the step, outermost first, such as a Sentinel's address and then `its
    /// primary 10.0.0.1:6379`.
    parts: Vec<String>,
    /// All steps of one attempt share this list of the paths that have not finished.
    under_way: Arc<Mutex<Vec<Vec<String>>>>,
}

impl ConnectProgress {
    /// Does `work`, and records meanwhile that the attempt is waiting for `part` of the node.
    pub(crate) fn during<T>(&self, part: &str, work: impl FnOnce(&ConnectProgress) -> T) -> T {
        let step =
            ConnectProgress { parts: [&self.parts[..], &[part.into()]].concat(), ..self.clone() };
        lock(&self.under_way).push(step.parts.clone());
        let outcome = work(&step);
        let mut under_way = lock(&self.under_way);
        if let Some(at) = under_way.iter().position(|parts| *parts == step.parts) {
            under_way.remove(at);
        }
        outcome
    }

    /// Works like [`during`](ConnectProgress::during), and also names `part` in a failure.
    pub(crate) fn at<T>(
        &self,
        part: &str,
        work: impl FnOnce(&ConnectProgress) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        self.during(part, work).map_err(|fault| fault.of(part))
    }

    /// Returns the path to this step, or `None` at the start of the attempt.
    pub(crate) fn part(&self) -> Option<String> {
        (!self.parts.is_empty()).then(|| self.parts.join(": "))
    }

    /// Returns a timeout that names the innermost steps that are still under way.
    pub(crate) fn overdue(&self) -> Fault {
        let under_way = lock(&self.under_way);
        let innermost = under_way.iter().filter(|parts| {
            !under_way.iter().any(|other| other.len() > parts.len() && other.starts_with(parts))
        });
        let faults: Vec<_> = innermost.map(|parts| (parts.join(": "), Fault::timeout())).collect();
        if faults.is_empty() { Fault::timeout() } else { Fault::of_each(&faults) }
    }
}
