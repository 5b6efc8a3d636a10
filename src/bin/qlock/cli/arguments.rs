//! Every command and its options. The doc comments here are the help text.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};
use clap_complete::Shell;

use super::flock::{FLOCK_HELP, FlockOptions};
use super::lock::LockOptions;
use super::nodes::NodeOptions;
use super::record::{DueOptions, RecordOptions};
use super::values::duration;
use super::version::VERSION;

const OVERVIEW: &str = "\
Examples:
  qlock sandbox                          start servers to try things on
  export QLOCK_NODES=a:6379,b:6379,c:6379
  qlock run backup -- ./backup.sh        wait for the lock, then run the job
  qlock each thumbs -- ./thumb.sh <list  share a list with other hosts
  qlock list --older-than 1h             find stuck jobs
  qlock doctor                           check the servers

A duration is like 500ms, 90s, 2m or 1h30m. A bare number is seconds.

Exit status:
  the job's own; if a signal killed it, qlock dies by the same, which a shell shows as 128 + its number
  1    each left items undone, doctor found locking unsafe, check no recent success, or flock a busy lock
  64   bad usage or settings
  69   no majority of the nodes can vote, repair missed a node, or a name could not be read
  71   the system refused a process, a thread, random numbers or a write
  75   the lock is busy
  76   the lock was lost
  77   the job is out of attempts
  124  --max-hold was reached
  126  the command cannot be run
  127  the command was not found";

const RUN: &str = "\
The job gets QLOCK_NAME and QLOCK_FENCING_TOKEN, and with --permits QLOCK_SLOT. If the lock cannot
be renewed, the command and all its descendants get TERM, and KILL after the grace, before anyone
else can have the lock.

Examples:
  qlock run -n backup -- ./backup.sh               exit 75 if it is running elsewhere
  qlock run -w 10m db web -- ./deploy.sh           take two names, within ten minutes
  qlock run --permits 3 encode -c 'make video'     at most three at once
  qlock run --once-per 1d mail -- ./mail.sh        one success a day, on any host";

const EACH: &str = "\
Start it on any number of hosts, with the same list. Each item is a whole job, as under run, and
one whose success is on record is not run again. An item is one argument, and no shell reads it.
The exit status is 0 only if every item has succeeded, here or elsewhere.

Examples:
  ls *.mov | qlock each encode -j 4 -- ffmpeg -i {} {}.mp4
  qlock each reports --once-per 1month --attempts 3 -- ./report.sh <accounts.txt";

const CHECKPOINT: &str = "\
It works in a job that keeps a record, and needs no options for the nodes. It exits 76 once the
job's lock is lost. A success clears the checkpoint.

Example:
  for page in $(seq \"${QLOCK_CHECKPOINT:-1}\" 500); do
    ./export.sh \"$page\" && qlock checkpoint $((page + 1)) || exit
  done";

const PUBLISH: &str = "\
It takes the job's token from QLOCK_FENCING_TOKEN, and asks no server. If a holder with a larger
token has published there, it changes nothing and exits 76. The last token is kept beside the
target, in the folder .NAME.tokens.

Example:
  qlock run report -c './report.sh >/tmp/draft.$$ && qlock publish /tmp/draft.$$ /srv/report.csv'";

const STEPS: &str = "\
Nothing renews the lock between steps, and nothing stops a step that outlasts it.

Example:
  guard=$(qlock acquire --lease 5m deploy) || exit
  trap 'qlock release \"$guard\"' EXIT
  ./migrate.sh && qlock extend \"$guard\" && ./restart.sh";

/// Runs jobs under a lock that is kept on several Redis servers, and shows and repairs such locks
#[derive(Parser)]
#[command(name = "qlock", version = VERSION, after_help = OVERVIEW, args_override_self = true)]
pub struct Arguments {
    #[command(subcommand)]
    pub action: Action,
    #[command(flatten)]
    pub nodes: NodeOptions,
}

#[derive(Subcommand)]
pub enum Action {
    /// Run a job while holding a lock
    #[command(after_help = RUN)]
    Run(RunOptions),
    /// Do each line of the input once, sharing the list with any other hosts
    #[command(after_help = EACH)]
    Each(EachOptions),
    /// Inside a job, store how far it has come, for its next attempt
    #[command(after_help = CHECKPOINT)]
    Checkpoint {
        /// What the next attempt finds in QLOCK_CHECKPOINT, up to 4096 bytes
        #[arg(allow_hyphen_values = true)]
        text: OsString,
    },
    /// Run a job under a lock, with the command line of flock(1)
    #[command(after_help = FLOCK_HELP)]
    Flock(FlockOptions),
    /// Inside a job, replace a file unless a later holder has published there
    #[command(after_help = PUBLISH)]
    Publish {
        /// The file with the new contents, which is copied and left as it is
        source: PathBuf,
        /// The file to replace, at once and whole
        target: PathBuf,
    },
    /// Take a lock, and print a guard for extend and release
    #[command(after_help = STEPS)]
    Acquire(AcquireOptions),
    /// Give an acquired lock a fresh lease
    #[command(after_help = STEPS)]
    Extend {
        /// What acquire printed
        guard: String,
        /// Leave at least this long, if that is more than the lock's own lease
        #[arg(long, value_name = "DURATION", value_parser = duration)]
        lease: Option<Duration>,
    },
    /// Release an acquired lock
    #[command(after_help = STEPS)]
    Release {
        /// What acquire printed
        guard: String,
    },
    /// Show who holds a lock, who waits, and what each node has
    #[command(after_help = "Example:\n  qlock status backup --json | jq .held")]
    Status {
        /// The lock's name
        name: OsString,
        #[command(flatten)]
        view: ViewOptions,
    },
    /// List the locks that are held
    #[command(after_help = "Example:\n  qlock list 'report-*' --older-than 1h")]
    List {
        /// A glob for the names
        #[arg(default_value = "*")]
        pattern: OsString,
        /// Show other programs' keys that expire even if there are over 10,000, as in a cache
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        view: ViewOptions,
    },
    /// Take a lock away: its holder finds out at its next renewal, and stops
    #[command(
        after_help = "Example:\n  qlock break backup --if-holder \"$id\" --reason 'stuck on NFS' --wait"
    )]
    Break(BreakOptions),
    /// Print a line now, and another whenever the lock's holders or waiters change
    #[command(after_help = "Example:\n  qlock watch scheduler --json | jq -r '.holders[0].host'")]
    Watch {
        /// The lock's name
        name: OsString,
        /// Print JSON, as status --json --full does
        #[arg(long)]
        json: bool,
    },
    /// Return when a lock is free, without taking it
    #[command(after_help = "Example:\n  qlock wait -w 1h backup && reboot")]
    Wait(WaitOptions),
    /// Print the locks, jobs and nodes as Prometheus text
    #[command(after_help = "Example:\n  qlock metrics >qlock.tmp && mv qlock.tmp qlock.prom")]
    Metrics {
        /// A glob for the names
        #[arg(default_value = "*")]
        pattern: OsString,
    },
    /// List the jobs that have a record, and how each has fared
    #[command(
        after_help = "Example:\n  qlock jobs 'billing:*' --json | jq -r '.[] | select(.result == \"failed\").name'"
    )]
    Jobs {
        /// A glob for the names
        #[arg(default_value = "*")]
        pattern: OsString,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Make a job due again, with fresh attempts; its history stays
    #[command(after_help = "Example:\n  qlock forget billing:1042")]
    Forget {
        /// The job's name, or JOB:ITEM for an item of a list
        #[arg(required = true, value_name = "NAME")]
        names: Vec<OsString>,
    },
    /// Show the last runs of a job that ran with --once, --once-per or --record
    #[command(after_help = "Example:\n  qlock history digest --json | jq '.[0].exit_status'")]
    History {
        /// The job's name
        name: OsString,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Exit 1 unless such a job has succeeded recently
    #[command(after_help = "Example:\n  qlock check digest --max-age 26h")]
    Check {
        /// The job's name
        name: OsString,
        /// How long ago its last success may have ended
        #[arg(long, value_name = "DURATION", value_parser = duration)]
        max_age: Duration,
    },
    /// Say that the servers are new, so that they can be used without waiting out a quarantine
    #[command(after_help = "Example:\n  qlock init --nodes redis://127.0.0.1:6379")]
    Init {
        /// Do so even if a node has a live lock, has lost data or does not answer
        #[arg(long)]
        force: bool,
    },
    /// Copy to each node now all that it lacks; clients that are at work do this by themselves
    #[command(after_help = "Example:\n  ssh b systemctl restart redis && qlock repair")]
    Repair {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Check the nodes, and say what to change
    #[command(after_help = "Example:\n  qlock doctor --nodes-file /etc/qlock/nodes")]
    Doctor {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Start local servers to try things on, until Ctrl-C
    #[command(after_help = "Example:\n  qlock sandbox 3")]
    Sandbox {
        /// How many servers
        #[arg(default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..=15))]
        count: u8,
    },
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(qlock completions bash)")]
    Completions {
        /// The shell
        #[arg(ignore_case = true)]
        shell: Shell,
    },
    /// Print the man page
    #[command(after_help = "Example:\n  qlock man | man -l -")]
    Man,
}

#[derive(Args)]
pub struct RunOptions {
    #[command(flatten)]
    pub lock: LockOptions,
    #[command(flatten)]
    pub record: RecordOptions,
    /// After which jobs --min-hold applies; failure backs off after a failed one
    #[arg(long, value_name = "WHEN", ignore_case = true, default_value = "success")]
    pub min_hold_on: MinHoldOn,
    #[command(flatten)]
    pub limits: LimitOptions,
    /// Run this with $SHELL -c
    #[arg(short = 'c', long = "command", value_name = "STRING", conflicts_with = "command")]
    pub script: Option<OsString>,
    /// The job and its arguments
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

// These options say when a job is over.
#[derive(Args, Default)]
pub struct LimitOptions {
    /// Stop a job after this long, with the status 124
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub max_hold: Option<Duration>,
    /// The time from TERM to KILL, up to half the lease [default: a sixth of it]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub grace: Option<Duration>,
    /// Release the lock when the command itself exits, and leave its children alone
    #[arg(short = 'o', long)]
    pub close: bool,
}

#[derive(Args)]
pub struct EachOptions {
    /// The list's name; each item is done once under the name JOB:ITEM
    pub job: OsString,
    /// How many items run at once on this host
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub jobs: u16,
    /// Items end with a NUL, as from find -print0, and not with a new line
    #[arg(short = '0', long)]
    pub null: bool,
    #[command(flatten)]
    pub due: DueOptions,
    /// How long an item's lock lasts without a renewal
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "30s")]
    pub lease: Duration,
    /// What others see beside the holder's host and pid
    #[arg(long, value_name = "TEXT")]
    pub label: Option<String>,
    #[command(flatten)]
    pub limits: LimitOptions,
    /// The command and its arguments; {} stands for the item, which otherwise comes last
    #[arg(last = true, required = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum MinHoldOn {
    Success,
    Failure,
    Always,
}

#[derive(Args)]
pub struct AcquireOptions {
    #[command(flatten)]
    pub lock: LockOptions,
    /// Print JSON, with the guard and the fencing token
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct ViewOptions {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// With --json, print every field, and how long each waiter has waited
    #[arg(long, requires = "json")]
    pub full: bool,
    /// Show a lock only if someone has held it for longer than this
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub older_than: Option<Duration>,
}

#[derive(Args)]
pub struct BreakOptions {
    /// The lock's name
    pub name: OsString,
    /// Only if the holder has this id, from status; exit 75 if another holds it
    #[arg(long, value_name = "ID")]
    pub if_holder: Option<String>,
    /// Also delete the key. A live holder then runs beside its successor until it finds out
    #[arg(long)]
    pub now: bool,
    /// What the holder's error message and status say
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
    /// Return only when the holder has gone
    #[arg(long)]
    pub wait: bool,
    /// On a terminal, do not ask before --now deletes shares, permits or another program's key
    #[arg(short, long)]
    pub yes: bool,
}

#[derive(Args)]
pub struct WaitOptions {
    /// The lock's name
    pub name: OsString,
    /// Wait at most this long, and then exit 75, or 69 if the servers cannot tell [default: for ever]
    #[arg(short, long, visible_alias = "timeout", value_name = "DURATION", value_parser = duration)]
    pub wait: Option<Duration>,
}
