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

/// How long a call waits before the first look at its lock, and between the later ones.
const PAUSES: (Duration, Duration) = (Duration::from_millis(200), Duration::from_secs(2));

pub(crate) type OnWait = Arc<dyn Fn(&Status) + Send + Sync>;

/// Polls `call`, and meanwhile has `on_wait` told who holds `target`.
pub(super) async fn reporting<T>(
    quorum: &Quorum,
    target: &Target,
    on_wait: &OnWait,
    call: impl Future<Output = T>,
) -> T {
    let (mut call, mut report) = (pin!(call), pin!(report(quorum, target, on_wait)));
    poll_fn(|context| {
        let outcome = call.as_mut().poll(context);
        if outcome.is_pending() {
            let _ = report.as_mut().poll(context);
        }
        outcome
    })
    .await
}

/// It never ends.
async fn report(quorum: &Quorum, target: &Target, on_wait: &OnWait) {
    let (mut span, mut told) = (PAUSES.0, None);
    loop {
        pause(&*quorum.host, std::mem::replace(&mut span, PAUSES.1), || false).await;
        for name in &target.names {
            if let Some(status) = look(quorum, name).await.ok().filter(Status::is_held) {
                let holders = Some(Vec::from_iter(status.holders().iter().map(Holder::id)));
                if std::mem::replace(&mut told, holders) != told {
                    on_wait(&status);
                }
                break;
            }
        }
    }
}
