//! `checkpoint`: a job asks the `qlock` that runs it to store how far it has come.
//!
//! Only that process has the lock and the connections, so the job needs no nodes and no password.

mod desk;
mod socket;

use std::ffi::OsStr;
use std::time::Duration;
use std::{env, io};

pub use self::desk::{Desk, Office};
use self::socket::{Question, ask};
use crate::exit::{Exit, Failure, LOST};

/// Tells a job how to reach its run, as `KEY LEASE-IN-MILLISECONDS ADDRESS`.
pub const RUN_VARIABLE: &str = "QLOCK_RUN";
/// Gives a job what its last attempt left.
pub const CHECKPOINT_VARIABLE: &str = "QLOCK_CHECKPOINT";

const LONGEST_TEXT: usize = 4096;

pub fn checkpoint(text: &OsStr) -> Exit {
    let ticket = env::var(RUN_VARIABLE).unwrap_or_default();
    let Some((key, lease, address)) = read_ticket(&ticket) else {
        return Err(Failure::usage(
            "checkpoint works only inside a job that keeps a record: run the job with --once, --once-per or qlock each",
        ));
    };
    let Some(text) = text.to_str() else {
        return Err(Failure::usage("a checkpoint must be UTF-8 text"));
    };
    if text.len() > LONGEST_TEXT {
        let length = text.len();
        return Err(Failure::usage(format!(
            "a checkpoint has at most {LONGEST_TEXT} bytes, and this one has {length}"
        )));
    }
    let token = env::var("QLOCK_FENCING_TOKEN").unwrap_or_default();
    let question = Question { key: key.into(), token, text: text.into() };
    ask(address, &question, lease).unwrap_or_else(|error| {
        let cause = match error.kind() {
            io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => {
                "the qlock that runs this job did not answer within the lease"
            }
            _ => "this run has ended, or the qlock that ran it is gone",
        };
        Err(Failure::new(LOST, format!("the checkpoint was not confirmed: {cause}")))
    })
}

fn read_ticket(ticket: &str) -> Option<(&str, Duration, &str)> {
    let (key, rest) = ticket.split_once(' ')?;
    let (lease, address) = rest.split_once(' ')?;
    Some((key, Duration::from_millis(lease.parse().ok().filter(|millis| *millis > 0)?), address))
}
