//! The options that say which lock to take, and how. The doc comments here are the help text.

use std::ffi::OsString;
use std::time::Duration;

use clap::Args;

use super::values::duration;
use crate::exit::BUSY;

/// No lock's name can have more bytes than this.
pub const LONGEST_NAME: usize = 1024;

#[derive(Args, Default)]
pub struct LockOptions {
    /// The lock's name; several are taken all or none
    #[arg(required = true, value_name = "NAME")]
    pub names: Vec<OsString>,
    /// Do not wait
    #[arg(short, long, aliases = ["nb", "nonblocking"])]
    pub nonblock: bool,
    /// Wait at most this long [default: for ever]
    #[arg(short, long, visible_alias = "timeout", value_name = "DURATION", value_parser = duration)]
    pub wait: Option<Duration>,
    /// Go on waiting through any outage of the servers
    #[arg(long, conflicts_with = "nonblock")]
    pub standby: bool,
    /// The exit status when the lock is busy; if it is 0, nothing is printed
    #[arg(short = 'E', long, value_name = "N", default_value_t = BUSY)]
    pub conflict_exit_code: u8,
    /// Share the lock with other readers
    #[arg(short, long, overrides_with = "exclusive")]
    pub shared: bool,
    /// Hold the lock alone, which is the default
    #[arg(short = 'x', short_alias = 'e', long, overrides_with = "shared")]
    pub exclusive: bool,
    /// Take one of K permits
    #[arg(long, value_name = "K", conflicts_with_all = ["shared", "exclusive"])]
    pub permits: Option<usize>,
    /// How long the lock lasts without a renewal
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "30s")]
    pub lease: Duration,
    /// Keep others out for this long from the start, even after the release
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub min_hold: Option<Duration>,
    /// What others see beside the holder's host and pid
    #[arg(long, value_name = "TEXT")]
    pub label: Option<String>,
}

impl LockOptions {
    pub fn timeout(&self) -> Duration {
        if self.nonblock { Duration::ZERO } else { self.wait.unwrap_or(Duration::MAX) }
    }
}
