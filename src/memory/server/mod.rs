//! A Redis 7.0 server in memory, with the commands that the locks use. It runs the real Lua.
//!
//! It has no thread, clock or randomness: the same calls give the same replies. It imports nothing
//! from the rest of the crate, so another package can include this folder by its path.

mod channels;
mod commands;
mod convert;
mod glob;
mod hashes;
mod hashing;
mod keys;
mod keyspace;
mod number;
mod pubsub;
mod reply;
mod resp;
mod sandbox;
mod scripts;
mod sorted_set;
mod sorted_sets;
mod state;
mod strings;
#[cfg(test)]
mod tests;

use std::time::Duration;

use redis::Value;

use self::commands::{Action, SentBy};
use self::keyspace::Keyspace;
use self::reply::Reply;
use self::scripts::Scripts;
use self::state::SharedState;

/// One server. Its clock stands still while a command or a whole script runs.
pub(crate) struct Server {
    state: SharedState,
    scripts: Scripts,
}

/// A copy of a server's keys, whose expiries are times on its wall clock. The default has no keys.
#[derive(Clone, Debug, Default)]
pub(crate) struct Snapshot(Keyspace);

impl Server {
    pub(crate) fn new() -> mlua::Result<Server> {
        let state = SharedState::default();
        Ok(Server { scripts: Scripts::new(&state)?, state })
    }

    /// Runs one command that is given in the wire format, as [`Server::command`] does.
    pub(crate) fn execute(&mut self, now: Duration, packed: &[u8]) -> Value {
        match resp::words(packed) {
            Some(words) => self.command(now, &words),
            None => reply::error("ERR Protocol error: expected one array of bulk strings"),
        }
    }

    /// Runs a command at `now`, the server's wall clock since 1970. The reply is in RESP2.
    pub(crate) fn command(&mut self, now: Duration, words: &[&[u8]]) -> Value {
        self.run(now, words).unwrap_or_else(|text| reply::error(&text))
    }

    fn run(&mut self, now: Duration, words: &[&[u8]]) -> Reply {
        let mut state = self.state.lock();
        state.begin(now);
        let (action, arguments) = commands::admit(&mut state, words, SentBy::Client)?;
        match action {
            Action::Data(handler) => handler(&mut state, arguments),
            Action::Script(verb) => {
                // The state is unlocked first, because the script's commands lock it themselves.
                drop(state);
                self.scripts.run(verb, arguments)
            }
        }
    }

    /// Adds a subscriber to the channel.
    pub(crate) fn subscribe(&mut self, channel: &[u8]) {
        self.state.lock().channels.subscribe(channel);
    }

    /// Removes a subscriber from the channel, if it has any.
    pub(crate) fn unsubscribe(&mut self, channel: &[u8]) {
        self.state.lock().channels.unsubscribe(channel);
    }

    /// Takes the channel and payload of each message that had a subscriber, oldest first.
    pub(crate) fn take_published(&mut self) -> Vec<(Vec<u8>, Vec<u8>)> {
        self.state.lock().channels.take_published()
    }

    /// Sets whether memory is short. Commands that may need memory then fail, unless their script
    /// has already written.
    pub(crate) fn set_out_of_memory(&mut self, is_out: bool) {
        self.state.lock().is_out_of_memory = is_out;
    }

    /// Sets the reply of `INFO`. Without one, that command fails.
    pub(crate) fn set_info(&mut self, text: Option<String>) {
        self.state.lock().info = text;
    }

    /// Replaces the set of commands that the ACL denies. Names may be in either case.
    pub(crate) fn deny(&mut self, commands: &[&str]) {
        self.state.lock().denied = commands.iter().map(ToString::to_string).collect();
    }

    pub(crate) fn snapshot(&self) -> Snapshot {
        Snapshot(self.state.lock().keys.clone())
    }

    /// Replaces the server's keys with `data`.
    pub(crate) fn restore(&mut self, data: Snapshot) {
        self.state.lock().keys = data.0;
    }

    /// Restarts the server with `data` as its keys, and with no subscribers. Denied commands stay
    /// denied, and memory that was short stays short. With `keeps_scripts` the loaded scripts stay
    /// too, as they can before Redis 7.
    pub(crate) fn restart(&mut self, data: Snapshot, keeps_scripts: bool) {
        self.restore(data);
        self.state.lock().channels.unsubscribe_all();
        if !keeps_scripts {
            self.scripts.unload();
        }
    }
}
