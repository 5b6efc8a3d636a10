//! What happens when a program lets go of a guard or a run.

use log::Level;

use super::call::caller::Guard;
use super::error::Error;
use super::host::Event;
use super::lease::held::Lease;
use super::once::run::Run;
use super::quorum::Quorum;

/// Releases the lock of a guard that is dropped. That counts as failed work, so `min_hold` applies
/// and `min_hold_on_success` does not. If the drop has to wait for the nodes, this returns the
/// release for the host to run.
///
/// This function is not `async`, because a guard that needs no wait may be dropped while the host
/// is polling another future.
#[must_use]
pub(crate) fn drop_guard(lease: &Lease, quorum: &Quorum) -> Option<impl Future<Output = ()>> {
    let keeps_min_hold = lease.keeps_min_hold(false);
    if lease.is_given_up() {
        None
    } else if quorum.settings.background_release {
        lease.post_release(quorum, keeps_min_hold);
        None
    } else {
        Some(async move {
            drop(log_if_unconfirmed(quorum, lease.release(quorum, keeps_min_hold).await))
        })
    }
}

/// Records the failure of a run that is dropped. If the run `waits_for_release`, the lock is left
/// for its guard to release, and that must be dropped next. Otherwise the release is posted here.
pub(crate) fn drop_run<G: Guard>(run: &Run<G>, quorum: &Quorum, waits_for_release: bool) {
    run.post_failure(quorum);
    if !waits_for_release {
        run.guard.lease().post_release(quorum, false);
    }
}

/// Releases the lock of a run that has succeeded.
pub(crate) async fn release_after_success(lease: &Lease, quorum: &Quorum, waits_for_release: bool) {
    if waits_for_release {
        // The success stands, whatever becomes of the release.
        let _ = log_if_unconfirmed(quorum, lease.release(quorum, true).await);
    } else {
        lease.post_release(quorum, true);
    }
}

/// Logs a release that too few nodes confirmed, and turns it into `Ok`. The error of a lock that
/// was lost is passed on, because that was logged when it was found.
pub(crate) fn log_if_unconfirmed(
    quorum: &Quorum,
    released: Result<(), Error>,
) -> Result<(), Error> {
    match released {
        Err(error) if !error.is_lost() => {
            quorum.host.report(Event::Log(Level::Warn, format_args!("{error}")));
            Ok(())
        }
        released => released,
    }
}
