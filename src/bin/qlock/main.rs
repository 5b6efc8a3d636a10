//! `qlock`: runs a job under a lock, and shows and repairs locks. It uses the library's public API alone.

#[cfg(not(unix))]
compile_error!("qlock needs Unix process groups and signals");

mod args;
mod checkpoint;
mod connect;
mod doctor;
mod each;
mod exit;
mod flock;
mod forget;
mod inspect;
mod manual;
mod nesting;
mod nodes;
mod output;
mod progress;
mod publish;
mod quarantine;
mod recording;
mod repair;
mod run;
mod sandbox;
mod signals;
mod standby;
mod steps;
mod streams;
mod take;
mod trace;
mod usage;

use std::process::ExitCode;

use crate::args::{Action, Arguments};
use crate::exit::Exit;

/// The package's version, and the commit if git could name it during the build.
const VERSION: &str = git_version::git_version!(
    args = ["--always", "--abbrev=10", "--exclude=*", "--dirty=-modified"],
    prefix = concat!(env!("CARGO_PKG_VERSION"), " ("),
    suffix = ")",
    fallback = env!("CARGO_PKG_VERSION"),
);

fn main() -> ExitCode {
    if let Some(line) = run::duty::line() {
        return run::duty::watch(line);
    }
    if let Some(code) = run::sentry::stand() {
        return code;
    }
    ExitCode::from(usage::parse().and_then(act).unwrap_or_else(|failure| {
        if !failure.message.is_empty() {
            output::note(&failure.message);
        }
        if let Some(signal) = failure.signal {
            signals::die_by(signal);
        }
        failure.code
    }))
}

fn act(Arguments { nodes, action }: Arguments) -> Exit {
    match action {
        Action::Run(run) => run::run(&nodes, &run),
        Action::Each(each) => each::each(&nodes, &each),
        Action::Checkpoint { text } => checkpoint::checkpoint(&text),
        Action::Forget { names } => forget::forget(&nodes, &names),
        Action::Jobs { pattern, json } => inspect::jobs::jobs(&nodes, &pattern, json),
        Action::Flock(flock) => flock::flock(&nodes, &flock),
        Action::Publish(files) => publish::publish(&files),
        Action::Acquire(acquire) => steps::acquire(&nodes, &acquire),
        Action::Extend { guard, lease } => steps::extend(&nodes, &guard, lease),
        Action::Release { guard } => steps::release(&nodes, &guard),
        Action::Status { name, view } => inspect::status(&nodes, &name, &view),
        Action::List { pattern, all, view } => inspect::list(&nodes, &pattern, all, &view),
        Action::Break(order) => inspect::force::force(&nodes, &order),
        Action::Watch { name, json } => inspect::watch::watch(&nodes, &name, json),
        Action::Wait(wait) => inspect::watch::wait(&nodes, &wait),
        Action::Metrics { pattern } => inspect::metrics::metrics(&nodes, &pattern),
        Action::History { name, json } => inspect::history::history(&nodes, &name, json),
        Action::Check { name, max_age } => inspect::history::check(&nodes, &name, max_age),
        Action::Init { force } => quarantine::init(&nodes, force),
        Action::Repair { json } => repair::repair(&nodes, json),
        Action::Doctor { json } => doctor::doctor(&nodes, json),
        Action::Sandbox { count } => sandbox::sandbox(count.into()),
        Action::Completions { shell } => manual::completions(shell),
        Action::Man => manual::man(),
    }
}
