//! Choosing a semaphore's slot, so that callers who enter together seldom choose the same.

use crate::format::target::Mode;
use crate::protocol::vote::round::Votes;

/// How many slots one attempt tries, while it sees free ones.
const MOST_TRIES: u32 = 32;

/// What a round that was refused for its slot has seen.
pub(super) struct Offer {
    /// In order, and not empty.
    free: Vec<u16>,
    /// How many waiters may enter before us.
    turn: usize,
}

/// One attempt's search for a slot.
#[derive(Default)]
pub(super) struct Search {
    tries: u32,
    last: Option<Offer>,
}

impl Offer {
    /// The slots that the fewest nodes would refuse, if the other nodes could make a majority.
    pub(super) fn of(mode: Mode, Votes { tally, refusals, .. }: &Votes) -> Option<Offer> {
        let Mode::Permit(permits) = mode else { return None };
        let offers = || refusals.iter().filter(|refusal| refusal.taken.is_some());
        let turn = offers().map(|refusal| refusal.turn).min()?;
        let mut against = vec![0; permits.into()];
        for taken in offers().flat_map(|refusal| &refusal.taken) {
            against.iter_mut().zip(taken).for_each(|(count, is)| *count += usize::from(*is));
        }
        let (fewest, offering) = (against.iter().copied().min()?, offers().count());
        let others = (tally.yes | tally.pending()) - tally.suspect;
        let free = (0..permits).zip(against).filter(|(_, count)| *count == fewest);
        (fewest < offering && others.len() + offering - fewest >= tally.majority())
            .then(|| Offer { free: free.map(|(slot, _)| slot).collect(), turn })
    }
}

impl Search {
    pub(super) fn may_go_on(&self) -> bool {
        self.tries < MOST_TRIES
    }

    /// Whether a slot that looked free has been taken by another.
    pub(super) fn has_rivals(&self) -> bool {
        self.tries > 1
    }

    /// A slot that has only just been freed is promised to a waiter, so those that stay free come first.
    pub(super) fn note(&mut self, mut offer: Offer) {
        if let Some(last) = &self.last {
            let stays = |slot: &u16| last.free.binary_search(slot).is_ok();
            if offer.free.iter().filter(|slot| stays(slot)).count() > offer.turn {
                offer.free.retain(stays);
            }
        }
        (self.tries, self.last) = (self.tries + 1, Some(offer));
    }

    /// Waiters each take the free slot at their rank, and a newcomer any of the rest.
    pub(super) fn choice(&self, is_queued: bool) -> &[u16] {
        let Some(Offer { free, turn }) = &self.last else { return &[] };
        let rest = &free[turn % free.len()..];
        if is_queued { &rest[..1] } else { rest }
    }
}
