//! The slots that this client has lately released. In a semaphore that is nearly full, they are the
//! best guess at a free slot.

use std::collections::VecDeque;
use std::sync::Mutex;

use crate::format::target::Target;
use crate::protocol::vote::claim::Claim;
use crate::sync::lock;

const REMEMBERED: usize = 256;

/// The released slots, the latest first. Each comes with the counter of its semaphore's name.
#[derive(Default)]
pub(crate) struct RecentSlots(Mutex<VecDeque<(u32, u16)>>);

impl RecentSlots {
    pub(crate) fn note_release(&self, claim: &Claim) {
        if let Some(slot) = claim.slot() {
            let mut slots = lock(&self.0);
            slots.truncate(REMEMBERED - 1);
            slots.push_front((claim.target.names[0].counter, slot));
        }
    }

    pub(super) fn take(&self, target: &Target) -> Option<u16> {
        let mut slots = lock(&self.0);
        let at = slots.iter().position(|(counter, _)| *counter == target.names[0].counter)?;
        slots.remove(at).map(|(_, slot)| slot)
    }
}
