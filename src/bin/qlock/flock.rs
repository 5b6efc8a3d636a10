//! `flock`: flock(1)'s command line, for a lock that other machines respect. The doc comments here are the help text.

use std::ffi::OsString;
use std::time::{Duration, Instant};

use clap::Args;

use crate::exit::{BUSY, CANNOT_RUN, Exit, Failure, NOT_FOUND, UNAVAILABLE};
use crate::nesting::{nested_in, waits_for_itself};
use crate::nodes::Nodes;
use crate::output::{self, shown};
use crate::run::{Runner, Timing, after_release, in_shell};
use crate::take::Wanted;
use crate::usage::duration;

pub const HELP: &str = "\
The path is only the lock's name, so every host must spell it alike, and no file is touched. As with
flock(1), a busy lock exits 1 in silence, and a command that cannot be run exits 69. Called through
a link named flock, qlock does the same. --verbose prints what flock(1) does, and -v each step.

Examples:
  qlock flock -n /run/lock/backup ./backup.sh --full
  qlock flock -w .5 /run/lock/report -c 'make report | mail ops'";

#[derive(Args)]
#[command(infer_long_args = true, version)]
pub struct Flock {
    /// Share the lock with other readers
    #[arg(short, long, overrides_with_all = ["exclusive", "unlock"])]
    shared: bool,
    /// Hold the lock alone, which is the default
    #[arg(short = 'x', short_alias = 'e', long, overrides_with_all = ["shared", "unlock"])]
    exclusive: bool,
    /// Refused, as a descriptor number is: use acquire and release
    #[arg(short, long, overrides_with_all = ["shared", "exclusive"])]
    unlock: bool,
    /// Do not wait
    #[arg(short, long, aliases = ["nb", "nonblocking"])]
    nonblock: bool,
    /// Wait at most this long [default: for ever]
    #[arg(short, long, visible_alias = "timeout", value_name = "SECONDS", value_parser = duration)]
    wait: Option<Duration>,
    /// The exit status when the lock is busy
    #[arg(short = 'E', long, value_name = "N", default_value_t = 1)]
    conflict_exit_code: u8,
    /// Release the lock when the command itself exits, and leave its children alone
    #[arg(short = 'o', long)]
    close: bool,
    /// Accepted, and changes nothing: qlock must stay, to renew the lock
    #[arg(short = 'F', long, conflicts_with = "close")]
    no_fork: bool,
    /// How long the lock lasts without a renewal
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "30s")]
    lease: Duration,
    #[arg(skip)]
    pub is_verbose: bool,
    /// The lock's name, which no file needs to have; then the job and its arguments, or -c STRING
    #[arg(required = true, trailing_var_arg = true, value_name = "FILE COMMAND")]
    pub words: Vec<OsString>,
}

const ACROSS_STEPS: &str = "To hold a lock across a script's steps, use guard=$(qlock acquire NAME) and qlock release \"$guard\", or run the whole script under qlock flock NAME";

pub fn flock(nodes: &Nodes, flock: &Flock) -> Exit {
    let (name, words) = command(flock)?;
    let wanted = Wanted {
        names: vec![name],
        nonblock: flock.nonblock,
        wait: flock.wait,
        conflict_exit_code: BUSY,
        shared: flock.shared,
        lease: flock.lease,
        ..Wanted::default()
    };
    let timing = Timing::new(flock.lease, None, None)?.ending_with_first(flock.close);
    let (began, mut runner) = (Instant::now(), Runner::prepare(nodes, timing)?);

    // Inside a job that has the name, flock(1) shares it or is refused. Only an endless wait is cut short.
    let is_endless = wanted.timeout() == Duration::MAX;
    let request = runner.request(&wanted, &words[0]);
    let nest = nested_in(request.client, &wanted.names)?.filter(|_| is_endless);
    let timeout = if nest.is_some() { Duration::ZERO } else { wanted.timeout() };
    let guard = request.lock_within(timeout).map_err(|failure| match nest {
        _ if failure.code != BUSY => failure,
        Some(name) => waits_for_itself(name),
        None if !flock.is_verbose => Failure::new(flock.conflict_exit_code, ""),
        None => {
            let what = if timeout.is_zero() { "failed" } else { "timeout while waiting" };
            Failure::new(
                flock.conflict_exit_code,
                format!("{what} to get lock: {}", failure.message),
            )
        }
    })?;
    if flock.is_verbose {
        let (took, program) = (began.elapsed().as_secs_f64(), shown(words[0].as_encoded_bytes()));
        let lines =
            format!("flock: getting lock took {took:.6} seconds\nflock: executing {program}\n");
        let _ = output::write(lines.as_bytes());
    }
    let exit = runner.run(&words, &wanted.names, &guard).map_err(|failure| match failure.code {
        CANNOT_RUN | NOT_FOUND => Failure { code: UNAVAILABLE, ..failure },
        _ => failure,
    });
    runner.finish(after_release(exit, guard.release()))
}

/// The lock's name, and the job's words.
fn command(flock: &Flock) -> Result<(OsString, Vec<OsString>), Failure> {
    let is_number = |word: &OsString| word.to_str().is_some_and(|word| word.parse::<i32>().is_ok());
    match flock.words.as_slice() {
        [word] if is_number(word) => Err(Failure::usage(format!(
            "a file descriptor cannot hold a lock across machines. {ACROSS_STEPS}"
        ))),
        _ if flock.unlock => Err(Failure::usage(format!(
            "--unlock needs a file descriptor, which cannot hold a lock across machines. {ACROSS_STEPS}"
        ))),
        [] | [_] => Err(Failure::usage(
            "no command was given: use qlock flock FILE COMMAND, or FILE -c STRING",
        )),
        [name, option, rest @ ..] if option == "-c" || option == "--command" => match rest {
            [script] => Ok((name.clone(), in_shell(script))),
            _ => Err(Failure::usage("-c takes exactly one argument: put the command in quotes")),
        },
        [name, words @ ..] => Ok((name.clone(), words.to_vec())),
    }
}
