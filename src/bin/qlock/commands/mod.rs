//! The commands, each in a file or folder of its name. Closely related ones share a file.

mod acquire;
mod break_lock;
mod checkpoint;
mod doctor;
mod each;
mod flock;
mod forget;
mod history;
mod init;
mod jobs;
mod manual;
mod metrics;
mod publish;
mod repair;
mod run;
mod sandbox;
mod status;
mod watch;

use crate::cli::arguments::{Action, Arguments};
use crate::exit::Exit;

pub fn dispatch(Arguments { nodes, action }: Arguments) -> Exit {
    match action {
        Action::Run(options) => run::run(&nodes, &options),
        Action::Each(options) => each::each(&nodes, &options),
        Action::Checkpoint { text } => checkpoint::checkpoint(&text),
        Action::Forget { names } => forget::forget(&nodes, &names),
        Action::Jobs { pattern, json } => jobs::jobs(&nodes, &pattern, json),
        Action::Flock(options) => flock::flock(&nodes, &options),
        Action::Publish { source, target } => publish::publish(&source, &target),
        Action::Acquire(options) => acquire::acquire(&nodes, &options),
        Action::Extend { guard, lease } => acquire::extend(&nodes, &guard, lease),
        Action::Release { guard } => acquire::release(&nodes, &guard),
        Action::Status { name, view } => status::status(&nodes, &name, &view),
        Action::List { pattern, all, view } => status::list(&nodes, &pattern, all, &view),
        Action::Break(options) => break_lock::break_lock(&nodes, &options),
        Action::Watch { name, json } => watch::watch(&nodes, &name, json),
        Action::Wait(options) => watch::wait(&nodes, &options),
        Action::Metrics { pattern } => metrics::metrics(&nodes, &pattern),
        Action::History { name, json } => history::history(&nodes, &name, json),
        Action::Check { name, max_age } => history::check(&nodes, &name, max_age),
        Action::Init { force } => init::init(&nodes, force),
        Action::Repair { json } => repair::repair(&nodes, json),
        Action::Doctor { json } => doctor::doctor(&nodes, json),
        Action::Sandbox { count } => sandbox::sandbox(count.into()),
        Action::Completions { shell } => manual::completions(shell),
        Action::Man => manual::man(),
    }
}
