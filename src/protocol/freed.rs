//! The slots of semaphores that this client has lately given up. In one that is nearly full, they are
//! the best guess at a free slot.

use std::collections::VecDeque;
use std::sync::Mutex;

use super::vote::claim::Claim;
use crate::format::target::{Mode, Target};
use crate::sync::lock;

const REMEMBERED: usize = 256;

/// Each with its name's counter, the latest first.
#[derive(Default)]
pub(crate) struct Freed(Mutex<VecDeque<(u32, u16)>>);

impl Freed {
    pub(super) fn note(&self, claim: &Claim) {
        if let Some(slot) = claim.slot() {
            let mut freed = lock(&self.0);
            freed.truncate(REMEMBERED - 1);
            freed.push_front((claim.target.names[0].counter, slot));
        }
    }

    pub(super) fn take(&self, target: &Target) -> Option<u16> {
        let mut freed = matches!(target.mode, Mode::Permit(_)).then(|| lock(&self.0))?;
        let at = freed.iter().position(|(counter, _)| *counter == target.names[0].counter)?;
        freed.remove(at).map(|(_, slot)| slot)
    }
}
