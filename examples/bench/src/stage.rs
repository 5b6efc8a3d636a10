//! The five servers of one case, and what stands between them and the clients.

use std::thread;
use std::time::{Duration, Instant};

use quorumlock::testing::{Relay, Server, Servers};
use redis::FromRedisValue;

use crate::Failure;
use crate::clients::Cycles;

#[derive(Clone, Copy)]
pub enum Nodes {
    Local,
    /// Local, with a thread for each core that only computes.
    Busy,
    /// This many are behind a relay, which adds this round trip in milliseconds.
    Distant(usize, u64),
    OneFrozen,
}

pub struct Stage {
    nodes: Nodes,
    pub urls: Vec<String>,
    /// This many of the first `urls` are a slow minority.
    pub slow: usize,
    _relays: Vec<Relay>,
    pub servers: Servers,
}

impl Stage {
    pub fn new(nodes: Nodes) -> Result<Stage, Failure> {
        let servers = Servers::start(5)?;
        let (mut urls, relays) = (servers.urls(), servers.relays()?);
        let slow = match nodes {
            Nodes::Local | Nodes::Busy => 0,
            Nodes::Distant(count, round_trip) => {
                for (url, relay) in urls.iter_mut().zip(&relays).take(count) {
                    relay.delay(Duration::from_millis(round_trip));
                    *url = relay.url();
                }
                count % urls.len()
            }
            Nodes::OneFrozen => 1,
        };
        Ok(Stage { nodes, urls, slow, _relays: relays, servers })
    }

    /// A frozen node thaws when the time is up, so a client that waits for it ends its cycle.
    pub fn rate(
        &self,
        client: &mut Cycles,
        callers: usize,
        time: Duration,
    ) -> Result<f64, Failure> {
        let frozen = matches!(self.nodes, Nodes::OneFrozen).then(|| &self.servers[0]);
        let is_busy = matches!(self.nodes, Nodes::Busy);
        let hogs = if is_busy { thread::available_parallelism()?.get() } else { 0 };
        frozen.map_or(Ok(()), Server::freeze)?;
        thread::scope(|scope| {
            let thaw = scope.spawn(|| {
                thread::sleep(time);
                frozen.map_or(Ok(()), Server::thaw)
            });
            let began = Instant::now();
            for _ in 0..hogs {
                scope.spawn(move || while began.elapsed() < time {});
            }
            let rate = client(callers, began + time)? as f64 / began.elapsed().as_secs_f64();
            thaw.join().map_err(|_| "a thread panicked")??;
            Ok(rate)
        })
    }
}

pub fn query<T: FromRedisValue>(server: &Server, words: &[&str]) -> Result<T, Failure> {
    let mut connection = redis::Client::open(server.url())?.get_connection()?;
    Ok(redis::cmd(words[0]).arg(&words[1..]).query(&mut connection)?)
}
