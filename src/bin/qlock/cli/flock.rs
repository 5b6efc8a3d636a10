//! flock(1)'s options, and the messages that they ask for. The doc comments of the options are the
//! help text.

use std::ffi::{OsStr, OsString};
use std::os::fd::RawFd;
use std::time::{Duration, Instant};

use clap::Args;

use super::lock::LockOptions;
use super::values::{duration, shell_command, size};
use super::version::VERSION;
use crate::exit::{BUSY, Failure};
use crate::output::{self, printable};

pub const FLOCK_HELP: &str = "\
A file is locked under its spelling and under its resolved absolute path, and is not created. With a
descriptor number, the lock lasts until that descriptor is closed everywhere or -u is given, and the
processes that have it open are stopped if the lock is lost. As with flock(1), a busy lock exits 1
in silence, and a command that cannot be run exits 69. Called through a link named flock, qlock does
the same. --verbose prints what flock(1) does, and -v each step.

Examples:
  qlock flock -n /run/lock/backup ./backup.sh --full
  qlock flock -w .5 /run/lock/report -c 'make report | mail ops'
  ( qlock flock -n 9 || exit; ./backup.sh ) 9>/run/lock/backup";

#[derive(Args)]
#[command(infer_long_args = true, version = VERSION)]
pub struct FlockOptions {
    /// Share the lock with other readers
    #[arg(short, long, overrides_with_all = ["exclusive", "unlock"])]
    pub shared: bool,
    /// Hold the lock alone, which is the default
    #[arg(short = 'x', short_alias = 'e', long, overrides_with_all = ["shared", "unlock"])]
    exclusive: bool,
    /// Release a descriptor's lock
    #[arg(short, long, overrides_with_all = ["shared", "exclusive"])]
    pub unlock: bool,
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
    pub close: bool,
    /// Accepted, and changes nothing: qlock must stay, to renew the lock
    #[arg(short = 'F', long, conflicts_with = "close")]
    no_fork: bool,
    /// Accepted, and changes nothing: there is only one kind of lock
    #[arg(long)]
    fcntl: bool,
    /// Where a range of bytes starts; the whole file is locked all the same
    #[arg(long, value_name = "OFFSET", value_parser = size, default_value = "0")]
    pub start: u64,
    /// How long that range is, where 0 means to the end
    #[arg(long, value_name = "BYTES", value_parser = size, default_value = "0")]
    pub length: u64,
    /// How long the lock lasts without a renewal
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "30s")]
    pub lease: Duration,
    // `parse_command_line` sets this, because clap would take `--verbose` for our own `-v`.
    #[arg(skip)]
    pub is_verbose: bool,
    /// A file, which need not exist, and then the job or -c STRING; or only a descriptor's number
    #[arg(required = true, trailing_var_arg = true, value_name = "FILE COMMAND")]
    pub words: Vec<OsString>,
}

/// The two ways to call flock(1).
pub enum FlockForm<'a> {
    Command { file: &'a OsStr, words: Vec<OsString> },
    Descriptor(RawFd),
}

impl FlockOptions {
    pub fn form(&self) -> Result<FlockForm<'_>, Failure> {
        if let [word] = self.words.as_slice()
            && let Some(number) = word.to_str().and_then(|word| word.parse().ok())
        {
            return Ok(FlockForm::Descriptor(number));
        }
        match self.words.as_slice() {
            [] | [_] => Err(Failure::usage(
                "no command was given: use qlock flock FILE COMMAND, FILE -c STRING, or a descriptor's number",
            )),
            [file, option, rest @ ..] if option == "-c" || option == "--command" => match rest {
                [script] => Ok(FlockForm::Command { file, words: shell_command(script) }),
                _ => {
                    Err(Failure::usage("-c takes exactly one argument: put the command in quotes"))
                }
            },
            [file, words @ ..] => Ok(FlockForm::Command { file, words: words.to_vec() }),
        }
    }

    /// Returns how long to wait for the lock.
    pub fn timeout(&self) -> Duration {
        self.lock_options(Vec::new()).timeout()
    }

    pub fn lock_options(&self, names: Vec<OsString>) -> LockOptions {
        LockOptions {
            names,
            nonblock: self.nonblock,
            wait: self.wait,
            conflict_exit_code: BUSY,
            shared: self.shared,
            lease: self.lease,
            ..LockOptions::default()
        }
    }

    /// If the failure is a busy lock, this changes its exit status to flock(1)'s. As with flock(1),
    /// it then has a message only under `--verbose`.
    pub fn translate_busy(&self, failure: Failure) -> Failure {
        if failure.code != BUSY {
            return failure;
        }
        let what = if self.timeout().is_zero() { "failed" } else { "timeout while waiting" };
        let message = format!("{what} to get lock: {}", failure.message);
        Failure::new(self.conflict_exit_code, if self.is_verbose { &message } else { "" })
    }

    /// Prints how long it has taken to get the lock, and which program is run next.
    pub fn print_if_verbose(&self, began: Instant, program: Option<&OsString>) {
        if !self.is_verbose {
            return;
        }
        let took = began.elapsed().as_secs_f64();
        let mut lines = format!("flock: getting lock took {took:.6} seconds\n");
        if let Some(program) = program {
            lines += &format!("flock: executing {}\n", printable(program.as_encoded_bytes()));
        }
        let _ = output::write(lines.as_bytes());
    }
}
