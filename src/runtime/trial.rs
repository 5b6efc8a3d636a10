//! Supports the trial lock of `diagnose`. It finds out whether one node's address leads to several
//! servers, and removes what the trial has stored.

use std::time::Duration;

use redis::cmd;

use super::engine::Engine;
use super::scoped::at_once;
use crate::format::fault::NodeErrorKind;
use crate::format::keys::Keys;
use crate::moment::millis;
use crate::protocol::settings::Settings;
use crate::transport::connection::greeting::ConnectOptions;
use crate::transport::pool::Connection;

/// With this many connections, a balancer that picks one of two servers at random goes unnoticed
/// only once in 128 trials.
const CONNECTIONS: usize = 8;
const MARK: &str = include_str!("lua/mark.lua");
const UNMARK: &str = include_str!("lua/unmark.lua");

/// Returns a lease that is long enough for each step of a trial to take all its time.
pub(crate) fn lease(settings: &Settings) -> Duration {
    Duration::from_secs(10).max(4 * settings.longest_answer())
}

/// The marks that a trial has left on the servers behind one node. Dropping this deletes them, and
/// they expire if that fails.
pub(crate) struct TrialMarks {
    /// This is how many servers with data of their own were found. Each is counted by the one
    /// connection that found no mark on it yet.
    pub(crate) servers: usize,
    pub(crate) met_a_replica: bool,
    key: Vec<u8>,
    connections: Vec<Connection>,
}

impl TrialMarks {
    /// Marks each server that the node's address leads to. The connections are open at the same
    /// time, so that a balancer has to spread them.
    pub(crate) fn leave(engine: &Engine, node: usize, keys: &Keys) -> TrialMarks {
        let (key, life) = (keys.hash().to_vec(), millis(4 * lease(&engine.quorum.settings)));
        let mark = |turn| {
            let pool = &engine.pools[node];
            let options = ConnectOptions { keys: keys.clone(), turn, ..pool.options().clone() };
            let mut connection = Connection::new(&pool.with_options(options)?);
            let script = cmd("EVAL").arg(MARK).arg(1).arg(&key).arg(life).take();
            let is_new =
                connection.open(&engine.closed, Duration::ZERO)?.link.query::<bool>(&script);
            Ok((is_new.unwrap_or(false), connection))
        };
        let marked = at_once(CONNECTIONS, mark);
        let met_a_replica = marked
            .iter()
            .any(|marked| marked.as_ref().is_err_and(|fault| fault.kind == NodeErrorKind::Replica));
        let (are_new, connections): (Vec<_>, _) = marked.into_iter().flatten().unzip();
        let servers = are_new.into_iter().filter(|is_new| *is_new).count();
        TrialMarks { servers, met_a_replica, key, connections }
    }
}

impl Drop for TrialMarks {
    fn drop(&mut self) {
        let unmark = cmd("EVAL").arg(UNMARK).arg(1).arg(&self.key).take();
        // A single server needs only one deletion, and after a timeout more tries would only add
        // delay.
        for connection in &mut self.connections {
            let unmarked = connection.link().and_then(|link| link.query::<u8>(&unmark));
            match unmarked {
                Ok(_) if self.servers <= 1 => break,
                Err(fault) if fault.kind == NodeErrorKind::Timeout => break,
                _ => {}
            }
        }
    }
}
