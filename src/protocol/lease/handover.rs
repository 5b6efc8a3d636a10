//! Passing a held lock to another process as a string.

use std::sync::Arc;
use std::time::Duration;

use super::extend::{Extended, Extension};
use super::held::Lease;
use super::release::discard;
use super::terms::Terms;
use crate::format::guard_string::{GuardString, MinHold};
use crate::format::target::Target;
use crate::moment::{Moment, millis};
use crate::protocol::call::acquire::Win;
use crate::protocol::cutoff::Cutoff;
use crate::protocol::error::{Error, Loss};
use crate::protocol::quorum::Quorum;
use crate::protocol::vote::claim::Claim;
use crate::protocol::vote::request::Op;

/// Ends the lease here without releasing it, and returns the string that resumes it.
pub(crate) async fn hand_over(lease: &Lease, quorum: &Quorum) -> Result<String, Error> {
    let (host, claim) = (&*quorum.host, &lease.claim);
    let valid_until = {
        let state = lease.if_valid(quorum)?;
        let valid_until = state.valid_until;
        drop(lease.end(state, Loss::HandedOver));
        valid_until
    };
    lease.give_up();
    lease.announce_release(quorum);

    // The next process cannot prove that the lock is valid, so it may not take the key on nodes
    // that lack it. This spreads the key to them now.
    lease.post_verify(quorum, valid_until).wait_for_stragglers(quorum).await;
    // A node that has not answered the acquire may yet be sent its undo, so the next process must
    // not count it. It gets the undo in any case, because that process's release might overtake the
    // acquire.
    let unanswered = claim.end() & claim.unanswered.get();
    quorum.ask(unanswered, claim, Op::WITHDRAW, None);
    let excluded = unanswered | claim.undone.get();

    let on_the_wall = |moment: Moment| millis(host.wall() + moment.since(host.now()));
    let min_hold = |end: Moment| {
        let left = end.since(host.now());
        let ends = [on_the_wall(end), millis(quorum.nodes_time(host.now()) + left)];
        MinHold { ends, left: millis(left) }
    };
    let string = GuardString {
        token: lease.token,
        lease_ms: millis(lease.terms.lease),
        auto_renew: lease.terms.auto_renew,
        release_when_lost: lease.terms.release_when_lost,
        min_hold: lease.not_before.map(min_hold),
        not_after: lease.terms.max_hold.map(|_| on_the_wall(lease.not_after)),
        mode: claim.mode(),
        prefix: quorum.settings.keys.prefix().to_vec(),
        id: claim.id,
        value: claim.value.clone(),
        names: claim.target.names.iter().map(|name| name.name().to_vec()).collect(),
        excluded: excluded.iter().map(|node| quorum.nodes[node].name.as_bytes().to_vec()).collect(),
    };
    Ok(string.write())
}

/// Takes over the lease that a guard string describes. Another process's clock proves nothing here,
/// so a majority must confirm that it still has the key.
pub(crate) async fn resume(quorum: &Quorum, text: &str) -> Result<Lease, Error> {
    let (host, string) = (&*quorum.host, GuardString::read(text)?);
    if string.prefix != quorum.settings.keys.prefix() {
        return Err(Error::config("the guard string was made under another key prefix"));
    }
    let from_now = |end: u64| Duration::from_millis(end).saturating_sub(host.wall());
    // `min_hold` is over only when both our wall clock and the nodes' clocks say so. But it is
    // never longer than what was left at the hand-over, however wrong a clock is.
    let min_hold_left = |MinHold { ends: [wall, nodes], left }| {
        let by_nodes = Duration::from_millis(nodes).saturating_sub(quorum.nodes_time(host.now()));
        from_now(wall).max(by_nodes).min(Duration::from_millis(left))
    };
    let terms = || {
        let terms = Terms {
            lease: Duration::from_millis(string.lease_ms),
            auto_renew: string.auto_renew,
            min_hold: string.min_hold.map(min_hold_left),
            needs_success: false,
            max_hold: string.not_after.map(from_now),
            release_when_lost: string.release_when_lost,
        };
        terms.checked(quorum.settings.drift)
    };
    let lease = terms()?.lease;
    let target = Arc::new(Target::new(&quorum.settings.keys, &string.names, string.mode)?);
    let claim = Arc::new(Claim::new(string.id, Arc::clone(&target), string.value.clone(), None));
    for name in &string.excluded {
        let node = quorum.nodes.iter().position(|node| node.name.as_bytes() == name);
        let node = node
            .ok_or_else(|| Error::config("the guard string was made with other node addresses"))?;
        claim.undone.insert(node);
    }
    claim.add_note();
    // Any node may have the key, and so is owed the release.
    for node in quorum.everyone().iter() {
        claim.reach(node, lease);
    }

    quorum.reach_majority(Cutoff::new(quorum, Moment::NEVER, &|| None), &target).await?;
    let (start, terms) = (host.now(), terms()?);
    match Extension::start(quorum, &claim, lease, None, None).wait(quorum).await {
        Extended::Until(valid_until) => {
            // Whoever else has had the string may have an extend on its way, or may resume it again.
            for node in quorum.everyone().iter() {
                claim.needs_tombstone.insert(node);
            }
            let win = Win { claim, token: string.token, start, valid_until };
            let lease = Lease::begin(quorum, win, terms, start);
            drop(lease.if_valid(quorum)?);
            Ok(lease)
        }
        Extended::Lost(why, reason) => {
            if why != Loss::Released {
                discard(quorum, &claim, terms.min_hold.map(|span| start + span));
            }
            Err(Error::lost(target.to_string(), why, &reason, Vec::new()))
        }
        Extended::Unknown(error) => Err(error),
    }
}
