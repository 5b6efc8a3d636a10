//! `watch` and `wait`. They look again and again, and join no line.

use std::ffi::OsStr;
use std::io;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use quorumlock::{Client, Error, Holder, Status};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::{json, text};
use crate::args::Wait;
use crate::connect::Connection;
use crate::exit::{BUSY, Exit, Failure};
use crate::nodes::Nodes;
use crate::output::{self, moment, note, print, trace};
use crate::trace::connect;

const PAUSE: Duration = Duration::from_millis(100);
const DEFAULT_OUTAGE: Duration = Duration::from_secs(10);

/// One look after another at a lock, for ever.
fn looks<'a>(
    client: &'a Client,
    name: &'a OsStr,
) -> impl Iterator<Item = Result<Status, Error>> + 'a {
    let pauses = [Duration::ZERO].into_iter().chain(std::iter::repeat(PAUSE));
    pauses.map(move |pause| {
        thread::sleep(pause);
        client.peek(name.as_encoded_bytes())
    })
}

/// The first look that `is_last`. An outage is ridden out for as long as in a wait for a lock.
pub fn until(
    nodes: &Nodes,
    client: &Client,
    name: &OsStr,
    timeout: Duration,
    is_last: impl Fn(&Status) -> bool,
) -> Result<(), Failure> {
    let outage = nodes.settings()?.outage_timeout.unwrap_or(DEFAULT_OUTAGE);
    let (began, mut answered, mut told) = (Instant::now(), Instant::now(), None);
    for look in looks(client, name) {
        let is_late = began.elapsed() >= timeout;
        match look {
            Ok(status) if is_last(&status) => break,
            Ok(status) if is_late => return Err(Failure::new(BUSY, text::line(&status))),
            Ok(status) => {
                answered = Instant::now();
                if told.replace(gist(&status)) != told {
                    trace(format_args!("waiting: {}", text::line(&status)));
                }
            }
            Err(error) if error.is_retryable() && !is_late && answered.elapsed() < outage => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

pub fn wait(nodes: &Nodes, wait: &Wait) -> Exit {
    let Connection(client) = &connect(nodes)?;
    // Between two holders a lock is not free, but kept for the next in line.
    let is_free = |status: &Status| !status.is_held() && status.waiters().is_empty();
    until(nodes, client, &wait.name, wait.wait.unwrap_or(Duration::MAX), is_free).map(|()| 0)
}

pub fn watch(nodes: &Nodes, name: &OsStr, as_json: bool) -> Exit {
    let Connection(client) = &connect(nodes)?;
    let (mut shown, mut has_begun) = (None, false);
    for look in looks(client, name).take_while(|_| has_reader()) {
        match look {
            Ok(status) if shown.replace(gist(&status)) == shown => {}
            Ok(status) => {
                has_begun = true;
                print(match as_json {
                    true => output::json(&json::status(&status, true)),
                    false => format!("{} {}\n", moment(SystemTime::now()), text::line(&status)),
                })?;
            }
            Err(error) if !has_begun => return Err(error.into()),
            Err(error) => shown.take().into_iter().for_each(|_| note(&error)),
        }
    }
    Ok(0)
}

/// All that counts as a change. The passing of time does not, nor what a single node has.
fn gist(status: &Status) -> String {
    let holder =
        |holder: &Holder| (holder.id(), holder.fencing_token(), text::state(status, holder));
    let holders: Vec<_> = status.holders().iter().map(holder).collect();
    format!("{holders:?} {:?}", status.waiters())
}

/// False once `head`, say, has seen enough. The next write would tell, but may be hours away.
fn has_reader() -> bool {
    let output = io::stdout();
    let mut polled = [PollFd::new(&output, PollFlags::empty())];
    let _ = poll(&mut polled, Some(&Timespec::default()));
    !polled[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
}
