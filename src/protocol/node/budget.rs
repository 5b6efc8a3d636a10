//! Limiting the size of a batch, because its server does nothing else while it runs one.

use crate::format::target::{Mode, Target};
use crate::protocol::vote::request::{Op, Request};

/// A batch may cost this many units, which take 10 to 20 ms at worst. One unit is a mutex's
/// operation on one name.
pub(super) const LARGEST_BATCH: usize = 512;
/// An operation of a waiter or of a shared holder costs this many units for each name.
const SHARED_COST: usize = 6;
/// Reading this many of a semaphore's slots costs one unit.
const SLOTS_PER_UNIT: usize = 32;

/// What the requests of one batch cost so far.
#[derive(Default)]
pub(super) struct Budget {
    spent: usize,
    /// The semaphores whose slots the batch reads already, which it pays for only once. Each is
    /// known by its fencing counter.
    semaphores: Vec<u32>,
}

impl Budget {
    pub(super) fn allows(&self, request: &Request) -> bool {
        self.spent + self.cost(request) <= LARGEST_BATCH
    }

    pub(super) fn spend(&mut self, request: &Request, goes_alone: bool) {
        let (cost, target) = (self.cost(request), &request.claim.target);
        self.spent += if goes_alone { LARGEST_BATCH } else { cost };
        if matches!(target.mode, Mode::Permit(_)) && cost > SHARED_COST {
            self.semaphores.push(target.names[0].counter);
        }
    }

    fn cost(&self, Request { claim, op, .. }: &Request) -> usize {
        let Target { names, mode } = &*claim.target;
        match (op, mode) {
            (Op::Counters { .. } | Op::Scan { .. }, _) => LARGEST_BATCH,
            (Op::CopyTombstone { .. } | Op::NoteProgress { .. }, _) => SHARED_COST,
            (_, Mode::Permit(slots)) if !self.semaphores.contains(&names[0].counter) => {
                SHARED_COST + usize::from(*slots) / SLOTS_PER_UNIT
            }
            (_, Mode::Exclusive) if claim.place.is_none() => names.len(),
            _ => SHARED_COST * names.len(),
        }
    }
}
