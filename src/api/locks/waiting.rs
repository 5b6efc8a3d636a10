//! Telling a caller whom it waits for.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use crate::format::holder::Holder;
use crate::format::target::Target;
use crate::protocol::look::look;
use crate::protocol::quorum::Quorum;
use crate::protocol::status::Status;
use crate::protocol::time::pause;

/// A call first asks who holds the lock after this long, so that a short wait costs no request.
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LATER_PAUSE: Duration = Duration::from_secs(2);

/// The user's callback that is told who holds the lock.
pub(crate) type OnWait = Arc<dyn Fn(&Status) + Send + Sync>;

/// Polls `call`, and while that waits, tells `on_wait` who holds `target`.
pub(super) async fn while_reporting<T>(
    quorum: &Quorum,
    target: &Target,
    on_wait: &OnWait,
    call: impl Future<Output = T>,
) -> T {
    let (mut call, mut report) = (pin!(call), pin!(report_holders(quorum, target, on_wait)));
    poll_fn(|context| {
        let outcome = call.as_mut().poll(context);
        if outcome.is_pending() {
            let _ = report.as_mut().poll(context);
        }
        outcome
    })
    .await
}

/// Looks at the lock again and again, and reports each change of holders. It never returns, and is
/// dropped when the call ends.
async fn report_holders(quorum: &Quorum, target: &Target, on_wait: &OnWait) {
    let mut span = FIRST_PAUSE;
    let mut reported = None;
    loop {
        pause(&*quorum.host, span, || false).await;
        span = LATER_PAUSE;
        for name in &target.names {
            if let Ok(status) = look(quorum, name).await
                && status.is_held()
            {
                let holders: Vec<_> = status.holders().iter().map(Holder::id).collect();
                if reported.as_ref() != Some(&holders) {
                    on_wait(&status);
                    reported = Some(holders);
                }
                break;
            }
        }
    }
}
