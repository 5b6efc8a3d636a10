//! What a trial lock needs around it: finding out how many servers a node is, and leaving nothing behind.

use std::time::Duration;

use redis::cmd;

use super::engine::Engine;
use super::scoped::at_once;
use crate::format::fault::NodeErrorKind;
use crate::format::keys::Keys;
use crate::moment::millis;
use crate::protocol::settings::Settings;
use crate::transport::connection::greeting::Options;
use crate::transport::pool::Connection;

/// A balancer that picks one of two servers at random sends them all to one once in 128 times.
const CONNECTIONS: usize = 8;
const MARK: &str = include_str!("lua/mark.lua");
const UNMARK: &str = include_str!("lua/unmark.lua");

/// Long enough for each step of a trial to take all its time.
pub(crate) fn lease(settings: &Settings) -> Duration {
    Duration::from_secs(10).max(4 * settings.patience())
}

/// The trial's hash of counters on each server behind a node. It expires if nothing deletes it.
pub(crate) struct Marks {
    /// How many servers had no mark yet, which is how many keep data of their own.
    pub(crate) servers: usize,
    pub(crate) met_a_replica: bool,
    key: Vec<u8>,
    connections: Vec<Connection>,
}

impl Marks {
    /// The connections are open at the same time, so that a balancer has to spread them.
    pub(crate) fn leave(engine: &Engine, node: usize, keys: &Keys) -> Marks {
        let (key, life) = (keys.hash().to_vec(), millis(4 * lease(&engine.quorum.settings)));
        let mark = |turn| {
            let pool = &engine.pools[node];
            let options = Options { keys: keys.clone(), turn, ..pool.options().clone() };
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
        Marks { servers, met_a_replica, key, connections }
    }
}

impl Drop for Marks {
    fn drop(&mut self) {
        let unmark = cmd("EVAL").arg(UNMARK).arg(1).arg(&self.key).take();
        // One server needs telling once, and one that has fallen silent is not asked again.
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
