//! What a batch costs its server, which does nothing else meanwhile.

use crate::format::target::{Mode, Target};
use crate::protocol::vote::request::{Op, Request};

/// A batch may cost as much as a mutex's operation on each of this many names: 10 to 20 ms at worst.
pub(super) const LARGEST_BATCH: usize = 512;
/// A waiter's or a shared holder's operation costs this many of those.
const IN_A_CROWD: usize = 6;
/// Reading this many of a semaphore's slots costs as much as one.
const SLOTS_TO_A_NAME: usize = 32;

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
        if matches!(target.mode, Mode::Permit(_)) && cost > IN_A_CROWD {
            self.semaphores.push(target.names[0].counter);
        }
    }

    fn cost(&self, Request { claim, op, .. }: &Request) -> usize {
        let Target { names, mode } = &*claim.target;
        match (op, mode) {
            (Op::Counters { .. } | Op::Scan { .. }, _) => LARGEST_BATCH,
            (Op::CopyTombstone { .. } | Op::NoteProgress { .. }, _) => IN_A_CROWD,
            (_, Mode::Permit(slots)) if !self.semaphores.contains(&names[0].counter) => {
                IN_A_CROWD + usize::from(*slots) / SLOTS_TO_A_NAME
            }
            (_, Mode::Exclusive) if claim.place.is_none() => names.len(),
            _ => IN_A_CROWD * names.len(),
        }
    }
}
