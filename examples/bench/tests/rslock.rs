//! rslock's locks and ours exclude each other.

use std::time::Duration;

use quorumlock::Client;
use quorumlock::testing::Servers;

const AMPLE: Duration = Duration::from_secs(30);
const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn our_lock_and_rslocks_exclude_each_other() {
    let servers = Servers::start(5).unwrap();
    let patient = Client::builder(servers.urls()).node_timeout(AMPLE).connect_timeout(AMPLE);
    let ours = patient.connect().unwrap().mutex("job");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let theirs = rslock::LockManager::new(servers.urls());

    let held = runtime.block_on(theirs.lock("job", HOUR)).unwrap();
    let error = ours.try_lock().unwrap_err();
    assert!(
        error.holder().is_some_and(|holder| holder.is_foreign() && holder.expires_in().is_some())
    );
    runtime.block_on(theirs.unlock(&held));

    let guard = ours.try_lock().unwrap();
    assert!(matches!(
        runtime.block_on(theirs.lock("job", HOUR)),
        Err(rslock::LockError::Unavailable)
    ));
    guard.release().unwrap();
    runtime.block_on(theirs.lock("job", HOUR)).unwrap();
}
