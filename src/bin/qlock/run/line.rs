//! What `qlock` and its watcher tell each other over a socket.
//!
//! A message is a letter and a number, and for a text that many bytes. Times are nanoseconds on the shared clock.

use std::ffi::OsString;
use std::io::{self, BufReader, Read, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use crossbeam_channel::{Receiver, unbounded};
use nix::sys::signal::Signal;
use rustix::process::Pid;

use crate::exit::spawn;

/// Where a job stands in job control.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    /// In a process group of its own.
    Apart,
    /// The same, with the terminal.
    Foreground,
    /// In the group that `qlock` was started in.
    Ours,
    /// In a group of its own, and with no input. The watcher stays for the next item of the list.
    Item,
}

/// From `qlock` to the watcher.
pub enum Order {
    /// The next word of the command.
    Word(OsString),
    /// A variable for the job, as `NAME=value`, or as `NAME` to unset it.
    Variable(OsString),
    Grace(Duration),
    TermAt(Duration),
    KillAt(Duration),
    /// The job is over when its first process ends, unless it is being stopped.
    EndWithFirst,
    Start(Place),
    /// No part of the job that is to be guarded was born before this tick.
    Since(u64),
    /// Stop this job in time. It is running already, and `qlock` has adopted it.
    Guard(Pid),
    PassOn(Signal),
}

/// From the watcher to `qlock`.
#[derive(Clone, Copy)]
pub enum Report {
    Started(Pid),
    /// The job could not start, with this `errno`.
    Refused(i32),
    /// The job was suspended.
    Stopped(Signal),
    /// The first process has ended, with this status from wait(2).
    Ended(i32),
    /// The job was told to stop by this signal.
    Interrupted(Signal),
    /// The watcher has begun to stop the job.
    Acted,
    Over,
}

fn head(letter: u8, number: u64) -> [u8; 9] {
    let mut bytes = [letter; 9];
    bytes[1..].copy_from_slice(&number.to_le_bytes());
    bytes
}

fn read_head(line: &mut impl Read) -> Option<(u8, u64)> {
    let mut bytes = [0; 9];
    line.read_exact(&mut bytes).ok()?;
    let [letter, number @ ..] = bytes;
    Some((letter, u64::from_le_bytes(number)))
}

fn pid(number: u64) -> Option<Pid> {
    // To kill(2), group 1 is every process.
    Pid::from_raw(number.try_into().ok().filter(|number| *number > 1)?)
}

fn signal(number: u64) -> Option<Signal> {
    Signal::try_from(i32::try_from(number).ok()?).ok()
}

impl Order {
    pub fn write(&self) -> Vec<u8> {
        let nanos = |time: &Duration| u64::try_from(time.as_nanos()).unwrap_or(u64::MAX);
        let with_text = |letter, text: &OsString| {
            [&head(letter, text.len() as u64), text.as_encoded_bytes()].concat()
        };
        let (letter, number) = match self {
            Order::Word(word) => return with_text(b'w', word),
            Order::Variable(pair) => return with_text(b'v', pair),
            Order::Grace(span) => (b'g', nanos(span)),
            Order::TermAt(time) => (b't', nanos(time)),
            Order::KillAt(time) => (b'k', nanos(time)),
            Order::EndWithFirst => (b'f', 0),
            Order::Start(place) => (b's', *place as u64),
            Order::Since(tick) => (b'b', *tick),
            Order::Guard(pid) => (b'j', pid.as_raw_pid().unsigned_abs().into()),
            Order::PassOn(signal) => (b'p', *signal as u64),
        };
        head(letter, number).into()
    }

    pub fn read(line: &mut BufReader<UnixStream>) -> Option<Order> {
        let (letter, number) = read_head(line)?;
        let mut text = || {
            let mut bytes = Vec::new();
            let length = line.take(number).read_to_end(&mut bytes).ok()?;
            (length as u64 == number).then(|| OsString::from_vec(bytes))
        };
        let time = Duration::from_nanos(number);
        let places = [Place::Apart, Place::Foreground, Place::Ours, Place::Item];
        match letter {
            b'w' => text().map(Order::Word),
            b'v' => text().map(Order::Variable),
            b'g' => Some(Order::Grace(time)),
            b't' => Some(Order::TermAt(time)),
            b'k' => Some(Order::KillAt(time)),
            b'f' => Some(Order::EndWithFirst),
            b's' => places.into_iter().find(|place| *place as u64 == number).map(Order::Start),
            b'b' => Some(Order::Since(number)),
            b'j' => pid(number).map(Order::Guard),
            b'p' => signal(number).map(Order::PassOn),
            _ => None,
        }
    }
}

impl Report {
    /// It allocates nothing, so a child may call it between fork and exec.
    pub fn send(self, mut line: &UnixStream) -> io::Result<()> {
        let (letter, number) = match self {
            Report::Started(pid) => (b's', pid.as_raw_pid()),
            Report::Refused(errno) => (b'r', errno),
            Report::Stopped(signal) => (b'z', signal as i32),
            Report::Ended(status) => (b'e', status),
            Report::Interrupted(signal) => (b'i', signal as i32),
            Report::Acted => (b'a', 0),
            Report::Over => (b'o', 0),
        };
        line.write_all(&head(letter, number.unsigned_abs().into()))
    }

    pub fn read(line: &mut BufReader<UnixStream>) -> Option<Report> {
        match read_head(line)? {
            (b's', number) => pid(number).map(Report::Started),
            (b'r', number) => number.try_into().ok().map(Report::Refused),
            (b'z', number) => signal(number).map(Report::Stopped),
            (b'e', number) => number.try_into().ok().map(Report::Ended),
            (b'i', number) => signal(number).map(Report::Interrupted),
            (b'a', _) => Some(Report::Acted),
            (b'o', _) => Some(Report::Over),
            _ => None,
        }
    }
}

/// The messages that come in. The channel ends when the other process does.
pub fn listen<T: Send + 'static>(
    line: &UnixStream,
    read: fn(&mut BufReader<UnixStream>) -> Option<T>,
) -> io::Result<Receiver<T>> {
    let (mut line, (sender, received)) = (BufReader::new(line.try_clone()?), unbounded());
    spawn(move || while read(&mut line).is_some_and(|message| sender.send(message).is_ok()) {})?;
    Ok(received)
}
