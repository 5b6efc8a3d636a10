//! `checkpoint` asks the `qlock` that runs this job to store how far the job has come.

use std::ffi::OsStr;
use std::{env, io};

use crate::exit::{Exit, Failure, LOST};
use crate::job::checkpoint::socket::{RunAddress, send_checkpoint};
use crate::job::spec::{RUN_VARIABLE, TOKEN_VARIABLE};

const LONGEST_TEXT: usize = 4096;

pub fn checkpoint(text: &OsStr) -> Exit {
    let Some(run) = RunAddress::parse(&env::var(RUN_VARIABLE).unwrap_or_default()) else {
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
    let token = env::var(TOKEN_VARIABLE).unwrap_or_default();
    let cause = match send_checkpoint(&run, &token, text) {
        Ok(reply) => return reply,
        Err(error) => match error.kind() {
            io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => {
                "the qlock that runs this job did not answer within the lease"
            }
            _ => "this run has ended, or the qlock that ran it is gone",
        },
    };
    Err(Failure::new(LOST, format!("the checkpoint was not confirmed: {cause}")))
}
