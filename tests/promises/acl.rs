//! The ACL that the manual prints.

use std::thread;

use quorumlock::testing::Server;
use quorumlock::{Client, Error};

use crate::support::*;

/// The commands that make the smallest ACL, and those that add the rest.
fn printed() -> [&'static str; 2] {
    let mut blocks = blocks(include_str!("../../docs/servers.md"), "text");
    blocks.retain(|block| block.starts_with("ACL"));
    blocks.try_into().unwrap()
}

fn client_under(server: &Server, acl: &str) -> Result<Client, Error> {
    acl.lines().for_each(|line| server.run(&line.split_whitespace().collect::<Vec<_>>()));
    patient([server.url()]).username("locker").password("PASSWORD").prefix("locks:").init()
}

fn use_every_lock(client: &Client) -> Result<(), Error> {
    let mutex = client.mutex("job");
    mutex.try_lock()?.release()?;
    let guard = mutex.try_lock()?;
    guard.extend(secs(40))?;
    // One by one, so that the second is sure to find someone ahead of it.
    let waiters = [1, 2].map(|count| {
        let mutex = mutex.clone();
        let waiter = thread::spawn(move || mutex.try_lock_for(AMPLE)?.release());
        eventually("it waits, or has failed", || {
            waiter.is_finished()
                || client.status("job").map_or(true, |status| status.waiters().len() >= count)
        });
        waiter
    });
    let released = guard.release();
    if released.is_err() {
        client.shutdown();
    }
    waiters.map(joined).into_iter().fold(released, Result::and)?;

    client.mutex_all(["a", "b"]).try_lock()?.release()?;
    for guard in [client.rwlock("read").try_read()?, client.semaphore("slots", 2).try_lock()?] {
        guard.verify()?;
        guard.release()?;
    }
    Ok(())
}

#[test]
fn the_smallest_acl_works_and_needs_each_of_its_rights() {
    let [smallest, _] = printed();
    use_every_lock(&client_under(&Server::start().unwrap(), smallest).unwrap()).unwrap();

    for right in smallest.split_whitespace().filter(|word| word.starts_with('+')) {
        let (server, denial) = (Server::start().unwrap(), right.replace('+', "-"));
        let client = client_under(&server, &format!("{smallest}ACL SETUSER locker {denial}"));
        assert!(client.and_then(|client| use_every_lock(&client)).is_err(), "{right} is spare");
    }
}

#[test]
fn the_full_acl_denies_nothing_that_is_used() {
    let server = Server::start().unwrap();
    let client = client_under(&server, &printed().concat()).unwrap();
    use_every_lock(&client).unwrap();
    let _guard = client.mutex("job").try_lock().unwrap();
    assert_eq!(client.list("*").unwrap().len(), 1);
    assert_eq!(client.examine()[0].denied, [""; 0]);
}
