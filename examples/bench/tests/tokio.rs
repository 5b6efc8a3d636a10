//! The manual's recipe for calling from Tokio.

use std::time::{Duration, Instant};

use quorumlock::Client;
use quorumlock::testing::Servers;

mod recipe {
    use quorumlock::{CancelToken, Error, LockGuard, Mutex};

    struct CancelOnDrop(CancelToken);

    impl Drop for CancelOnDrop {
        fn drop(&mut self) {
            self.0.cancel();
        }
    }

    /// Dropping the future cancels the wait. Work that has begun runs to its end, under the lock.
    pub async fn with_lock<T: Send + 'static>(
        mutex: Mutex,
        work: impl FnOnce(&LockGuard) -> T + Send + 'static,
    ) -> Result<T, Error> {
        let cancel = CancelOnDrop(CancelToken::new());
        let mutex = mutex.cancel_on(&cancel.0);
        let task = tokio::task::spawn_blocking(move || mutex.lock()?.run(|guard| Ok(work(guard))));
        task.await.expect("the work panicked")
    }
}

#[test]
fn the_manual_has_this_recipe() {
    let source = include_str!("tokio.rs").split_once("mod recipe {\n").unwrap().1;
    let lines = source.lines().take_while(|line| *line != "}");
    let recipe: Vec<_> = lines.map(|line| line.strip_prefix("    ").unwrap_or(line)).collect();
    assert!(include_str!("../../../docs/library.md").contains(&recipe.join("\n")));
}

#[test]
fn dropping_the_future_cancels_the_wait() {
    let (servers, ample) = (Servers::start(3).unwrap(), Duration::from_secs(30));
    let patient = Client::builder(servers.urls()).node_timeout(ample).connect_timeout(ample);
    let (client, runtime) = (patient.connect().unwrap(), tokio::runtime::Runtime::new().unwrap());
    let wait_for_waiters = |count| {
        let began = Instant::now();
        while client.peek("job").unwrap().waiters().len() != count {
            assert!(began.elapsed() < ample);
        }
    };
    let guard = client.mutex("job").lock().unwrap();
    let task = runtime.spawn(recipe::with_lock(client.mutex("job"), |_| unreachable!()));
    wait_for_waiters(1);
    task.abort();
    wait_for_waiters(0);

    let token = guard.fencing_token();
    drop(guard);
    let next = recipe::with_lock(client.mutex("job"), |guard| guard.fencing_token());
    assert!(runtime.block_on(next).unwrap() > token);
}
