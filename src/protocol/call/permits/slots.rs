//! Choosing a semaphore's slot, so that callers who enter together seldom choose the same.

use uuid::Uuid;

use crate::format::holder::Holder;
use crate::format::target::{Mode, Target};
use crate::protocol::call::waiting::inbox::WakeUps;
use crate::protocol::call::waiting::refusals::commonest_key;
use crate::protocol::error::Error;
use crate::protocol::quorum::Quorum;
use crate::protocol::vote::round::Votes;

/// One attempt tries at most this many slots, even if it still sees free ones.
const MOST_TRIES: u32 = 32;

/// Chooses the slot for the claim `id`, if `target` is a semaphore. `free` has the slots that looked
/// free in the last round, and only a call that waits in the queue has `wake_ups`.
pub(crate) fn choose(
    quorum: &Quorum,
    target: &Target,
    id: Uuid,
    free: &[u16],
    wake_ups: Option<WakeUps>,
) -> Option<u16> {
    let Mode::Permit(permits) = target.mode else { return None };
    let just_freed = match wake_ups {
        Some(wake_ups) => wake_ups.free_slot,
        None if free.is_empty() => quorum.recent_slots.take(target),
        None => None,
    };
    let random = id.as_u128() as u16;
    let slot = match just_freed {
        Some(slot) => slot,
        None if free.is_empty() => random,
        None => free[usize::from(random) % free.len()],
    };
    Some(slot % permits)
}

/// Fails if the refusals show that the semaphore is in use with another number of permits.
pub(crate) fn check_size(target: &Target, votes: &Votes) -> Result<(), Error> {
    if let Mode::Permit(ours) = target.mode
        && let Some((_, key, _)) = commonest_key(votes)
        && let Mode::Permit(theirs) = Holder::of_key(key).mode()
        && ours != theirs
    {
        return Err(Error::config(format!(
            "semaphore {target} is in use with {theirs} permits, and not {ours}: all its users must \
             agree. To change the size, give every user the new one, which works once the last holder \
             of the old size has released. Do not force a release, because its holders may still be at work"
        )));
    }
    Ok(())
}

/// The slots that looked free in a round whose own slot was refused.
pub(crate) struct FreeSlots {
    /// They are in order, and there is at least one.
    free: Vec<u16>,
    /// How many waiters may enter before us.
    turn: usize,
}

/// One attempt's search for a slot.
#[derive(Default)]
pub(crate) struct SlotSearch {
    tries: u32,
    last: Option<FreeSlots>,
}

impl FreeSlots {
    /// Finds the slots that are taken on the fewest nodes. It returns `None` unless the nodes that
    /// may have them free could make a majority.
    pub(crate) fn of(mode: Mode, Votes { tally, refusals, .. }: &Votes) -> Option<FreeSlots> {
        let Mode::Permit(permits) = mode else { return None };
        let reports = || refusals.iter().filter(|refusal| refusal.taken.is_some());
        let turn = reports().map(|refusal| refusal.turn).min()?;
        let mut against = vec![0; permits.into()];
        for taken in reports().flat_map(|refusal| &refusal.taken) {
            for (count, is_taken) in against.iter_mut().zip(taken) {
                *count += usize::from(*is_taken);
            }
        }
        let (fewest, reporting) = (against.iter().copied().min()?, reports().count());
        let others = (tally.yes | tally.pending()) - tally.quarantined;
        let free = (0..permits).zip(against).filter(|(_, count)| *count == fewest);
        (fewest < reporting && others.len() + reporting - fewest >= tally.majority())
            .then(|| FreeSlots { free: free.map(|(slot, _)| slot).collect(), turn })
    }
}

impl SlotSearch {
    pub(crate) fn may_go_on(&self) -> bool {
        self.tries < MOST_TRIES
    }

    /// Whether a slot that looked free was taken by another caller before we got it.
    pub(crate) fn has_rivals(&self) -> bool {
        self.tries > 1
    }

    /// Takes in what a round has seen. A slot that has only just been freed is meant for a waiter,
    /// so those that were also free in the round before are preferred.
    pub(crate) fn note(&mut self, mut seen: FreeSlots) {
        if let Some(last) = &self.last {
            let stays = |slot: &u16| last.free.binary_search(slot).is_ok();
            if seen.free.iter().filter(|slot| stays(slot)).count() > seen.turn {
                seen.free.retain(stays);
            }
        }
        (self.tries, self.last) = (self.tries + 1, Some(seen));
    }

    /// The slots for the next round to choose from. Each waiter takes the free slot at its rank,
    /// and a newcomer takes any of the rest.
    pub(crate) fn choice(&self, is_queued: bool) -> &[u16] {
        let Some(FreeSlots { free, turn }) = &self.last else { return &[] };
        let rest = &free[turn % free.len()..];
        if is_queued { &rest[..1] } else { rest }
    }
}
