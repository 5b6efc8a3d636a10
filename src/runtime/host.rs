//! Gives the protocol what it needs from a real process: the clocks, random ids and the queues.

use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Sender, TrySendError};
use uuid::Uuid;

use super::blocking::SystemClock;
use super::logging;
use super::observer::ObserverQueue;
use super::timer::Timer;
use super::user_code::CallQueue;
use crate::clock;
use crate::format::fault::Fault;
use crate::moment::Moment;
use crate::protocol::host::{Event, Host};
use crate::protocol::time::Time;
use crate::protocol::vote::request::Message;

/// The protocol's [`Host`] in a real process.
pub(super) struct SystemHost {
    pub(super) lanes: Vec<Sender<Message>>,
    pub(super) callbacks: CallQueue,
    pub(super) observer: Option<ObserverQueue>,
    pub(super) timer: Arc<Timer>,
}

impl Time for SystemHost {
    fn now(&self) -> Moment {
        SystemClock.now()
    }

    fn wake_at(&self, at: Moment) {
        SystemClock.wake_at(at);
    }
}

impl Host for SystemHost {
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
        match event {
            Event::LookAtLeases => self.timer.wake_all(),
            Event::Log(level, text) => logging::log(level, text),
            Event::Callbacks(callbacks, error) => {
                for callback in callbacks {
                    let error = error.clone();
                    // A closed client renews nothing, so a callback can safely run on this thread.
                    if let Err(call) = self.callbacks.push(Box::new(move || callback(error))) {
                        self.callbacks.call_now(call);
                    }
                }
            }
            event => {
                if let Some(observer) = &self.observer {
                    observer.report(event);
                }
            }
        }
    }
}
