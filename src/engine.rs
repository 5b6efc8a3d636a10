//! What a client runs on: its shared state, and the pool of scoped threads that borrow it.

use std::io;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle, Scope, ScopedJoinHandle};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, bounded};

use crate::cancel::CancelToken;
use crate::error::Error;
use crate::lease::{Notifier, Timer};
use crate::quorum::Quorum;
use crate::retry::RetryPolicy;
use crate::sync::lock;

/// The state that a client's handles and threads share.
pub(crate) struct Engine {
    pub(crate) quorum: Quorum,
    pub(crate) timer: Arc<Timer>,
    pub(crate) notifier: Notifier,
    pub(crate) retry: Arc<dyn RetryPolicy>,
    pub(crate) outage_timeout: Duration,
    pub(crate) shutdown: CancelToken,
}

/// A running engine. Only users' handles hold it, so dropping the last of them ends the threads.
pub(crate) struct Running {
    pub(crate) engine: Arc<Engine>,
    owner: Mutex<Option<JoinHandle<()>>>,
    /// Disconnects when the threads have ended.
    report: Receiver<io::Result<()>>,
}

impl Engine {
    pub(crate) fn start(
        quorum: Quorum,
        retry: Arc<dyn RetryPolicy>,
        outage_timeout: Duration,
    ) -> Result<Running, Error> {
        let engine = Arc::new(Engine {
            quorum,
            timer: Arc::new(Timer::new()),
            notifier: Notifier::new(),
            retry,
            outage_timeout,
            shutdown: CancelToken::new(),
        });
        let (reporter, report) = bounded(1);
        let borrowed = Arc::clone(&engine);
        let owner = thread::Builder::new().name("quorumlock-timer".into()).spawn(move || {
            thread::scope(|scope| borrowed.own(scope, |started| drop(reporter.send(started))));
        });
        let started = owner.and_then(|owner| {
            report.recv().unwrap_or(Ok(()))?;
            Ok(Running { engine, owner: Mutex::new(Some(owner)), report })
        });
        started.map_err(|error| {
            Error::unavailable(format!("cannot start a thread: {error}"), Vec::new(), true)
        })
    }

    /// The owner thread: it starts the workers, is the timer, and when that stops it stops them.
    fn own<'scope>(
        &'scope self,
        scope: &'scope Scope<'scope, '_>,
        report: impl FnOnce(io::Result<()>),
    ) {
        let mut workers = vec![spawn(scope, "quorumlock-lost", || self.notifier.run())];
        for node in self.quorum.nodes() {
            workers.push(spawn(scope, "quorumlock-lane", || node.serve()));
            workers.push(spawn(scope, "quorumlock-wake", || node.listen()));
        }
        let events = self.quorum.events();
        let observer =
            events.are_observed().then(|| spawn(scope, "quorumlock-tell", || events.run()));
        let workers: io::Result<Vec<_>> = workers.into_iter().collect();
        let workers = match observer.transpose().and(workers) {
            Ok(workers) => {
                report(Ok(()));
                self.timer.run(self);
                workers
            }
            Err(error) => {
                report(Err(error));
                Vec::new()
            }
        };
        self.quorum.nodes().iter().for_each(|node| node.stop());
        self.notifier.stop();
        workers.into_iter().for_each(|worker| drop(worker.join()));
        events.stop();
    }
}

fn spawn<'scope>(
    scope: &'scope Scope<'scope, '_>,
    name: &str,
    work: impl FnOnce() + Send + 'scope,
) -> io::Result<ScopedJoinHandle<'scope, ()>> {
    thread::Builder::new().name(name.into()).spawn_scoped(scope, work)
}

impl Running {
    /// Stops the threads, and waits within a bound for them to deliver the last releases.
    pub(crate) fn close(&self) {
        self.engine.shutdown.cancel();
        self.engine.timer.stop();
        if Notifier::is_this_thread() {
            return;
        }
        match self.report.recv_timeout(self.engine.quorum.patience()) {
            Err(RecvTimeoutError::Timeout) => {
                log::warn!("a thread of the client was still busy when it closed")
            }
            _ => drop(lock(&self.owner).take().map(JoinHandle::join)),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.close();
    }
}
