//! `watch` and `wait` read a lock again and again. They take no place in its queue, so they delay
//! nobody.

use std::ffi::OsStr;
use std::io;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use quorumlock::{Client, Error, Holder, Status};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::cli::arguments::WaitOptions;
use crate::cli::nodes::NodeOptions;
use crate::client::connect::connect;
use crate::exit::{BUSY, Exit, Failure};
use crate::output::{self, lock_json, lock_text, note, print, trace, utc_time};

const PAUSE: Duration = Duration::from_millis(100);
const DEFAULT_OUTAGE_TIMEOUT: Duration = Duration::from_secs(10);

/// Reads the lock until its status `is_wanted`. An outage ends this after the outage timeout, as it
/// does a wait for the lock.
pub fn wait_for_status(
    nodes: &NodeOptions,
    client: &Client,
    name: &OsStr,
    timeout: Duration,
    is_wanted: impl Fn(&Status) -> Result<bool, Error>,
) -> Result<(), Failure> {
    let outage = nodes.settings()?.outage_timeout.unwrap_or(DEFAULT_OUTAGE_TIMEOUT);
    let (began, mut answered, mut told) = (Instant::now(), Instant::now(), None);
    let mut has_announced_quarantine = false;
    loop {
        let status = client.peek(name.as_encoded_bytes());
        let found = status.and_then(|status| Ok((is_wanted(&status)?, status)));
        let is_late = began.elapsed() >= timeout;
        match found {
            Ok((true, _)) => return Ok(()),
            Ok((_, status)) if is_late => return Err(Failure::new(BUSY, lock_text::line(&status))),
            Ok((_, status)) => {
                answered = Instant::now();
                let latest = Some(fingerprint(&status));
                if told != latest {
                    told = latest;
                    trace(format_args!("waiting: {}", lock_text::line(&status)));
                }
            }
            // A quarantine is known to end, so it does not count as an outage.
            Err(error) if error.resumes_in().is_some() && !is_late => {
                answered = Instant::now();
                if !std::mem::replace(&mut has_announced_quarantine, true) {
                    note(format_args!("waiting: {error}"));
                }
            }
            Err(error) if error.is_retryable() && !is_late && answered.elapsed() < outage => {}
            Err(error) => return Err(error.into()),
        }
        thread::sleep(PAUSE);
    }
}

pub fn wait(nodes: &NodeOptions, options: &WaitOptions) -> Exit {
    let client = &connect(nodes)?;
    let is_free = |status: &Status| Ok(!status.is_held() && client.is_free(status.name())?);
    wait_for_status(nodes, client, &options.name, options.wait.unwrap_or(Duration::MAX), is_free)?;
    Ok(0)
}

pub fn watch(nodes: &NodeOptions, name: &OsStr, as_json: bool) -> Exit {
    let client = &connect(nodes)?;
    let (mut printed, mut has_begun) = (None, false);
    loop {
        let status = client.peek(name.as_encoded_bytes());
        if !has_reader() {
            return Ok(0);
        }
        match status {
            Ok(status) if printed == Some(fingerprint(&status)) => {}
            Ok(status) => {
                printed = Some(fingerprint(&status));
                has_begun = true;
                if as_json {
                    print(output::json(&lock_json::status(&status, true)))?;
                } else {
                    let time = utc_time(SystemTime::now());
                    print(format!("{time} {}\n", lock_text::line(&status)))?;
                }
            }
            Err(error) if !has_begun => return Err(error.into()),
            // An outage is mentioned once, and the next status is printed to show that it is over.
            Err(error) if printed.is_some() => {
                printed = None;
                note(error);
            }
            Err(_) => {}
        }
        thread::sleep(PAUSE);
    }
}

/// Returns a text that changes only when the holders or the waiters do. It leaves out ages and what
/// single nodes have, because those change all the time.
fn fingerprint(status: &Status) -> String {
    let holder = |holder: &Holder| {
        (holder.id(), holder.fencing_token(), lock_text::holder_state(status, holder))
    };
    let holders: Vec<_> = status.holders().iter().map(holder).collect();
    format!("{holders:?} {:?}", status.waiters())
}

/// Returns false once a reader such as `head` has closed the pipe. The next write would show that
/// too, but it may be hours away.
fn has_reader() -> bool {
    let output = io::stdout();
    let mut polled = [PollFd::new(&output, PollFlags::empty())];
    let _ = poll(&mut polled, Some(&Timespec::default()));
    !polled[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
}
