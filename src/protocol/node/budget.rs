//! What a batch costs its server, which does nothing else meanwhile.

use crate::format::target::Mode;
use crate::protocol::vote::request::{Op, Request};

/// A batch may cost as much as an operation on each of this many names, which is about 20 ms at worst.
pub(super) const LARGEST_BATCH: usize = 512;
/// Reading this many of a semaphore's slots costs as much as one such operation.
const SLOTS_TO_A_NAME: usize = 16;

#[derive(Default)]
pub(super) struct Budget {
    spent: usize,
    /// The counters of the semaphores whose slots the batch reads already.
    semaphores: Vec<u32>,
}

impl Budget {
    pub(super) fn allows(&self, request: &Request) -> bool {
        self.spent + self.cost(request) <= LARGEST_BATCH
    }

    pub(super) fn spend(&mut self, request: &Request, takes_all: bool) {
        let (cost, target) = (self.cost(request), &request.claim.target);
        self.spent += if takes_all { LARGEST_BATCH } else { cost };
        if matches!(target.mode, Mode::Permit(_)) && cost > 1 {
            self.semaphores.push(target.names[0].counter);
        }
    }

    fn cost(&self, request: &Request) -> usize {
        let target = &request.claim.target;
        match (&request.op, target.mode) {
            (Op::Counters { .. }, _) => LARGEST_BATCH,
            (_, Mode::Permit(slots)) if !self.semaphores.contains(&target.names[0].counter) => {
                1 + usize::from(slots) / SLOTS_TO_A_NAME
            }
            _ => target.names.len(),
        }
    }
}
