//! What `qlock` and its watcher tell each other over a socket.
//!
//! Each message starts with a letter for its kind, and a number of eight bytes. If the message has
//! a text, the number is its length and the text follows. Times are nanoseconds on the clock of
//! [`now`](crate::system::clock::now).

use std::ffi::OsString;
use std::io::{self, BufReader, Read, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use crossbeam_channel::{Receiver, unbounded};
use nix::sys::signal::Signal;
use rustix::process::Pid;

use crate::system::clock::nanos;
use crate::system::threads::spawn_detached;

/// Which process group a job starts in, and whether it has the terminal.
#[derive(Clone, Copy, PartialEq)]
pub enum Placement {
    /// It has a group of its own, and does not have the terminal yet.
    Background,
    /// It has a group of its own, which gets the terminal.
    Foreground,
    /// It is in the group that `qlock` was started in. `terminal.rs` says when that is needed.
    InQlocksGroup,
    /// It is an item of a list, so it has a group of its own and no input.
    Item,
}

/// A message from `qlock` to the watcher.
pub enum WatcherOrder {
    /// Add this word to the command.
    Word(OsString),
    /// Set a variable for the job, given as `NAME=value`, or unset one that is given as `NAME`.
    Variable(OsString),
    /// Leave at most this long between TERM and KILL.
    Grace(Duration),
    /// Send TERM at this time, unless a later order moves it.
    TermAt(Duration),
    /// Send KILL no later than this time, unless a later order moves it.
    KillAt(Duration),
    /// Take the job to be over when the command ends, unless the job is being stopped.
    EndWithCommand,
    /// Start the command that the earlier orders have described.
    Start(Placement),
    /// No process of the job that is to be taken over is older than this clock tick.
    BornSince(u64),
    /// Keep the deadlines of a job whose watcher has died, and which `qlock` has adopted.
    TakeOver(Pid),
    /// Send this signal to the job.
    PassOn(Signal),
}

/// A message from the watcher to `qlock`.
#[derive(Clone, Copy)]
pub enum WatcherReport {
    Started(Pid),
    /// The command could not start, and this is the `errno`.
    CannotStart(i32),
    /// The job was suspended by this signal.
    Suspended(Signal),
    /// The command has ended with this status from wait(2). Other processes of the job may be left.
    CommandEnded(i32),
    /// The job was told to stop by this signal.
    Interrupted(Signal),
    /// A deadline has passed, and the watcher is about to stop the job.
    Stopping,
    /// Nothing is left of the job.
    JobOver,
}

fn head(letter: u8, number: u64) -> [u8; 9] {
    let mut bytes = [letter; 9];
    bytes[1..].copy_from_slice(&number.to_le_bytes());
    bytes
}

fn read_head(socket: &mut impl Read) -> Option<(u8, u64)> {
    let mut bytes = [0; 9];
    socket.read_exact(&mut bytes).ok()?;
    let [letter, number @ ..] = bytes;
    Some((letter, u64::from_le_bytes(number)))
}

fn pid(number: u64) -> Option<Pid> {
    // The number 1 is refused, because a signal to the group 1 would go to every process.
    Pid::from_raw(number.try_into().ok().filter(|number| *number > 1)?)
}

fn signal(number: u64) -> Option<Signal> {
    Signal::try_from(i32::try_from(number).ok()?).ok()
}

impl WatcherOrder {
    pub fn to_bytes(&self) -> Vec<u8> {
        let with_text = |letter, text: &OsString| {
            [&head(letter, text.len() as u64), text.as_encoded_bytes()].concat()
        };
        let (letter, number) = match self {
            WatcherOrder::Word(word) => return with_text(b'w', word),
            WatcherOrder::Variable(pair) => return with_text(b'v', pair),
            WatcherOrder::Grace(grace) => (b'g', nanos(*grace)),
            WatcherOrder::TermAt(time) => (b't', nanos(*time)),
            WatcherOrder::KillAt(time) => (b'k', nanos(*time)),
            WatcherOrder::EndWithCommand => (b'f', 0),
            WatcherOrder::Start(placement) => (b's', *placement as u64),
            WatcherOrder::BornSince(tick) => (b'b', *tick),
            WatcherOrder::TakeOver(pid) => (b'j', pid.as_raw_pid().unsigned_abs().into()),
            WatcherOrder::PassOn(signal) => (b'p', *signal as u64),
        };
        head(letter, number).into()
    }

    pub fn read(socket: &mut BufReader<UnixStream>) -> Option<WatcherOrder> {
        use Placement::*;

        let (letter, number) = read_head(socket)?;
        let mut text = || {
            let mut bytes = Vec::new();
            let length = socket.take(number).read_to_end(&mut bytes).ok()?;
            (length as u64 == number).then(|| OsString::from_vec(bytes))
        };
        let time = Duration::from_nanos(number);
        let mut placements = [Background, Foreground, InQlocksGroup, Item].into_iter();
        match letter {
            b'w' => text().map(WatcherOrder::Word),
            b'v' => text().map(WatcherOrder::Variable),
            b'g' => Some(WatcherOrder::Grace(time)),
            b't' => Some(WatcherOrder::TermAt(time)),
            b'k' => Some(WatcherOrder::KillAt(time)),
            b'f' => Some(WatcherOrder::EndWithCommand),
            b's' => {
                placements.find(|placement| *placement as u64 == number).map(WatcherOrder::Start)
            }
            b'b' => Some(WatcherOrder::BornSince(number)),
            b'j' => pid(number).map(WatcherOrder::TakeOver),
            b'p' => signal(number).map(WatcherOrder::PassOn),
            _ => None,
        }
    }
}

impl WatcherReport {
    /// Sends the report. This allocates nothing, so a child may call it between fork and exec.
    pub fn send(self, mut socket: &UnixStream) -> io::Result<()> {
        let (letter, number) = match self {
            WatcherReport::Started(pid) => (b's', pid.as_raw_pid()),
            WatcherReport::CannotStart(errno) => (b'r', errno),
            WatcherReport::Suspended(signal) => (b'z', signal as i32),
            WatcherReport::CommandEnded(status) => (b'e', status),
            WatcherReport::Interrupted(signal) => (b'i', signal as i32),
            WatcherReport::Stopping => (b'a', 0),
            WatcherReport::JobOver => (b'o', 0),
        };
        socket.write_all(&head(letter, number.unsigned_abs().into()))
    }

    pub fn read(socket: &mut BufReader<UnixStream>) -> Option<WatcherReport> {
        match read_head(socket)? {
            (b's', number) => pid(number).map(WatcherReport::Started),
            (b'r', number) => number.try_into().ok().map(WatcherReport::CannotStart),
            (b'z', number) => signal(number).map(WatcherReport::Suspended),
            (b'e', number) => number.try_into().ok().map(WatcherReport::CommandEnded),
            (b'i', number) => signal(number).map(WatcherReport::Interrupted),
            (b'a', _) => Some(WatcherReport::Stopping),
            (b'o', _) => Some(WatcherReport::JobOver),
            _ => None,
        }
    }
}

/// Reads messages on a new thread. The channel is disconnected when the other process has ended.
pub fn receive_messages<T: Send + 'static>(
    socket: &UnixStream,
    read: fn(&mut BufReader<UnixStream>) -> Option<T>,
) -> io::Result<Receiver<T>> {
    let mut socket = BufReader::new(socket.try_clone()?);
    let (sender, messages) = unbounded();
    spawn_detached(move || {
        while let Some(message) = read(&mut socket) {
            if sender.send(message).is_err() {
                break;
            }
        }
    })?;
    Ok(messages)
}
