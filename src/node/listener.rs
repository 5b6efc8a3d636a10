//! A node's one subscription, which carries the wake-ups of all the client's waiters.

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::time::Duration;

use redis::Value;

use super::Node;
use super::fault::Fault;
use super::link::Link;
use super::pool::Pool;
use crate::clock::Moment;
use crate::sync::lock;

/// A read cannot be interrupted, so this is how long closing may have to wait for one.
const READ_TIMEOUT: Duration = Duration::from_millis(50);
/// A subscription that has silently died would have its waiters dropped from the queue again and again.
const PING_EVERY: Duration = Duration::from_secs(5);
const AFTER_FAILURE: Duration = Duration::from_millis(250);
const AFTER_DENIAL: Duration = Duration::from_secs(30);

impl Node {
    /// Passes wake-ups on from this thread, until [`stop`](Node::stop). It connects only while someone waits.
    pub(crate) fn listen(&self) {
        let mut pool = None;
        loop {
            self.wakes
                .wait_until(|is_wanted| self.stop.is_cancelled() || (is_wanted && self.is_up()));
            if self.stop.is_cancelled() {
                return;
            }
            let pool = pool
                .get_or_insert_with(|| Pool::new(self.address.clone(), Arc::clone(&self.settings)));
            let listened = pool.check_out(self.stop.signal()).and_then(|mut dialled| {
                let link = dialled.link.as_mut().map_err(|fault| fault.clone())?;
                link.broken = true;
                self.subscribe(link)
            });
            if let Err(fault) = listened {
                log::debug!("node {} sends no wake-ups, so waiters poll: {fault}", self.name());
                let _ = self.stop.signal().recv_timeout(if fault.is_lasting() {
                    AFTER_DENIAL
                } else {
                    AFTER_FAILURE
                });
            }
        }
    }

    fn subscribe(&self, link: &mut Link) -> Result<(), Fault> {
        link.query::<Value>(
            redis::cmd("SUBSCRIBE").arg(self.settings.keys.channel(self.wakes.client)),
        )?;
        self.wakes.subscribed.insert(self.index);
        let relayed = self.relay(link);
        self.wakes.lose(self.index);
        relayed
    }

    fn relay(&self, link: &mut Link) -> Result<(), Fault> {
        // Dropping a `PubSub` would wait for the server. The connection is closed instead.
        let mut messages = ManuallyDrop::new(link.connection.as_pubsub());
        messages.set_read_timeout(Some(READ_TIMEOUT))?;
        let mut ping_at = Moment::now() + PING_EVERY;
        while !self.stop.is_cancelled() && self.is_up() && self.wakes.is_wanted() {
            if !lock(&self.roster).is_current(self.index, &link.identity) {
                return Err(Fault::moved());
            }
            match messages.get_message() {
                Ok(message) => {
                    message
                        .get_payload()
                        .into_iter()
                        .for_each(|number| self.wakes.ring(number, self.index));
                    ping_at = Moment::now() + PING_EVERY;
                }
                Err(error) if !error.is_timeout() => return Err(error.into()),
                Err(_) if ping_at.has_passed() => {
                    messages.set_read_timeout(Some(self.settings.node_timeout))?;
                    match messages.ping::<Value>() {
                        // A refusal shows that the server is there, too.
                        Err(error) if error.code().is_none() => return Err(error.into()),
                        _ => messages.set_read_timeout(Some(READ_TIMEOUT))?,
                    }
                    ping_at = Moment::now() + PING_EVERY;
                }
                Err(_) => {}
            }
        }
        Ok(())
    }
}
