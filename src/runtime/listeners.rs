//! The listeners' threads, which a client that never waits does without.

use std::thread;

use super::connection::{Connection, Subscription};
use super::journal;
use super::park::block_on;
use crate::protocol::node::listener;
use crate::protocol::quorum::Quorum;

/// Starts a listener for each node at the client's first wait, and returns when they have ended.
/// While the system refuses one its thread, waiters poll.
pub(super) fn run<'a>(quorum: &Quorum, connection: impl Fn(usize) -> Connection<'a> + Sync) {
    journal::shield_this_thread();
    block_on(listener::first_wait(quorum));
    let listen = |node| {
        journal::shield_this_thread();
        block_on(listener::listen(quorum, node, Subscription::new(connection(node))));
    };
    thread::scope(|scope| {
        let mut missing: Vec<_> = (0..quorum.nodes.len()).collect();
        while !missing.is_empty() && !quorum.is_closed() {
            missing.retain(|&node| {
                let thread = thread::Builder::new().name("quorumlock-wake".into());
                thread.spawn_scoped(scope, move || listen(node)).is_err()
            });
            block_on(listener::do_without(quorum, &missing));
        }
    });
}
