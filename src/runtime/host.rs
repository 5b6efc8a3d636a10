//! The protocol's host in a real process: the system's clocks and randomness, and crossbeam queues.

use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Sender, TrySendError};
use uuid::Uuid;

use super::journal;
use super::notifier::Notifier;
use super::observer::{Events, Notice};
use super::park::SystemTime;
use super::timer::Timer;
use crate::clock;
use crate::format::fault::Fault;
use crate::moment::Moment;
use crate::protocol::host::{Event, Host};
use crate::protocol::time::{Awaited, Time};
use crate::protocol::vote::request::Message;

pub(super) struct Threads {
    pub(super) lanes: Vec<Sender<Message>>,
    pub(super) notifier: Notifier,
    pub(super) events: Events,
    pub(super) timer: Arc<Timer>,
}

impl Time for Threads {
    fn now(&self) -> Moment {
        SystemTime.now()
    }

    fn wake_at(&self, at: Moment, awaited: Awaited) {
        SystemTime.wake_at(at, awaited);
    }
}

impl Host for Threads {
    fn wall(&self) -> Duration {
        clock::wall()
    }

    fn new_id(&self) -> Uuid {
        Uuid::new_v4()
    }

    fn post(&self, node: usize, message: Message) -> Result<(), Fault> {
        self.lanes[node].try_send(message).map_err(|error| match error {
            TrySendError::Full(_) => Fault::overloaded(),
            TrySendError::Disconnected(_) => Fault::closed(),
        })
    }

    fn report(&self, event: Event<'_>) {
        let events = &self.events;
        match event {
            Event::Waiting(target, error) => {
                events.send(|| Notice::Waiting(Arc::clone(target), error.clone()))
            }
            Event::GaveUp(target, error, timed_out) => {
                events.send(|| Notice::GaveUp(Arc::clone(target), error.clone(), timed_out))
            }
            Event::Renewed(target, left) => {
                events.send(|| Notice::Renewed(Arc::clone(target), left))
            }
            Event::Acquired(target, waited) => {
                events.send(|| Notice::Acquired(Arc::clone(target), waited))
            }
            Event::Released(target, held) => {
                events.send(|| Notice::Released(Arc::clone(target), held))
            }
            Event::Lost(target, error) => {
                events.send(|| Notice::Lost(Arc::clone(target), error.clone()))
            }
            Event::NodeDown(error) => events.send(|| Notice::NodeDown(error)),
            Event::NodeUp(node) => events.send(|| Notice::NodeUp(Arc::clone(node))),
            Event::LookAtLeases => self.timer.wake_all(),
            Event::Callbacks(callbacks, error) => self.notifier.call(callbacks, error),
            Event::Log(level, text) => journal::log(level, text),
        }
    }
}
