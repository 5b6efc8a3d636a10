//! `each` does every item of a list once, with several workers on each of any number of hosts.
//!
//! One thread reads the input, and another gives it to the library, whose threads run the items.
//! The main thread passes signals on and shows the progress.

mod display;
mod early_end;
mod input;
mod item;

use std::sync::OnceLock;
use std::time::Duration;
use std::{io, iter, panic, thread};

use crossbeam_channel::{Receiver, RecvTimeoutError, bounded, select_biased};
use nix::sys::signal::Signal::*;
use quorumlock::{Error, Progress, Summary};

use self::display::ListDisplay;
use self::early_end::EarlyEnd;
use self::input::ListReader;
use self::item::ItemRunner;
use crate::cli::arguments::EachOptions;
use crate::cli::lock::LONGEST_NAME;
use crate::cli::nodes::NodeOptions;
use crate::cli::record::with_due_options;
use crate::client::connect::connect;
use crate::exit::{Exit, Failure, UNFINISHED};
use crate::job::checkpoint::server::CheckpointServer;
use crate::job::orphans;
use crate::job::pool::JobPool;
use crate::job::timing::Timing;
use crate::output::{note, quoted};
use crate::system::signals::Signals;
use crate::system::threads::{spawn_detached, thread_refused};

/// The most items that are read before the library asks for them.
const READ_AHEAD: usize = 256;
/// A message shows only this many bytes of a name that was refused as too long.
const SHOWN_OF_TOO_LONG: usize = 60;
/// How often the progress is drawn, and how often a wait for input checks that the work goes on.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub fn each(nodes: &NodeOptions, options: &EachOptions) -> Exit {
    let list_name = options.job.as_encoded_bytes();
    let timing = Timing::new(options.lease, &options.limits)?;
    if list_name.is_empty() {
        return Err(Failure::usage("the list's name is empty"));
    }
    let signals = Signals::take_over()?;
    let client = connect(nodes)?;
    let pool = JobPool::new(&signals);
    let checkpoints = CheckpointServer::start(options.lease)?;
    let early_end = EarlyEnd::new();

    let (input, input_error) = read_input(options.null)?;
    let progress = OnceLock::new();
    let items = iter::from_fn(|| next_item(&input, &early_end, &progress));
    // The program's name is not stored, because that would cost each item one more request.
    let list = client
        .once_each(items)
        .named(list_name)
        .lease(options.lease)
        .cancel_on(&early_end.token)
        .auto_renew(true)
        // What is left of a lost lock must keep others out until the item has stopped.
        .release_when_lost(false)
        .label(options.label.clone().unwrap_or_default());
    let list = with_due_options!(list, &options.due);

    let display = ListDisplay::new(progress.get_or_init(|| list.progress()).clone());
    let runner = ItemRunner {
        command: &options.command,
        timing,
        pool: &pool,
        checkpoints: &checkpoints,
        early_end: &early_end,
        display: &display,
    };
    let summary = thread::scope(|scope| {
        let (working, over) = bounded::<()>(0);
        let work = || {
            let _working = working;
            list.run_on(options.jobs.into(), |run| runner.run(run))
        };
        let worker = thread::Builder::new().spawn_scoped(scope, work)?;
        handle_signals_until(&over, &signals, &runner);
        Ok(worker.join().unwrap_or_else(|payload| panic::resume_unwind(payload)))
    });
    display.close();
    let summary = summary.map_err(thread_refused)?;
    let failure = early_end.into_cause().or_else(|| input_error.try_recv().ok());
    conclude(list_name, summary, failure, &display)
}

/// Returns a channel for the items, and one for the error if the input turns out to be bad.
///
/// A read may block for ever, so it has a thread that nobody waits for.
fn read_input(ends_with_nul: bool) -> io::Result<(Receiver<Vec<u8>>, Receiver<Failure>)> {
    let (item_sender, items) = bounded(READ_AHEAD);
    let (error_sender, error) = bounded(1);
    spawn_detached(move || {
        let mut reader = ListReader::new(ends_with_nul);
        loop {
            match reader.next_item() {
                Ok(Some(item)) => {
                    if item_sender.send(item).is_err() {
                        return;
                    }
                }
                Ok(None) => return,
                Err(failure) => {
                    let _ = error_sender.send(failure);
                    return;
                }
            }
        }
    })?;
    Ok((items, error))
}

/// Waits for the next item. It gives up when the work has ended, as after a signal or an outage,
/// because an input that stays open would otherwise keep `qlock` from exiting.
fn next_item(
    input: &Receiver<Vec<u8>>,
    early_end: &EarlyEnd,
    progress: &OnceLock<Progress>,
) -> Option<Vec<u8>> {
    loop {
        let received = input.recv_timeout(POLL_INTERVAL);
        if early_end.token.is_cancelled() {
            return None;
        }
        if received != Err(RecvTimeoutError::Timeout) {
            return received.ok();
        }
        if progress.get().is_some_and(Progress::is_over) {
            return None;
        }
    }
}

/// Deals with signals and shows the progress, until the channel `over` is disconnected.
fn handle_signals_until(over: &Receiver<()>, signals: &Signals, runner: &ItemRunner<'_>) {
    let ItemRunner { pool, early_end, display, .. } = runner;
    loop {
        select_biased! {
            recv(signals.received) -> signal => match signal {
                Ok(signal @ (SIGTERM | SIGINT | SIGQUIT | SIGHUP)) => {
                    early_end.trigger(Failure::by_signal(signal as i32));
                    pool.close(signal);
                    pool.pass_on(signal);
                }
                Ok(signal @ (SIGUSR1 | SIGUSR2)) => pool.pass_on(signal),
                Ok(signal @ (SIGTSTP | SIGTTIN | SIGTTOU)) => pool.suspend(signal),
                _ => {}
            },
            recv(over) -> _ => return,
            default(POLL_INTERVAL) => {}
        }
        orphans::reap();
        display.refresh();
    }
}

/// Names the items that are not done, prints the summary, and returns the exit status.
fn conclude(
    list_name: &[u8],
    summary: Result<Summary, Error>,
    failure: Option<Failure>,
    display: &ListDisplay,
) -> Exit {
    let unfinished = summary.as_ref().map(Summary::unfinished).unwrap_or_default();
    for item in unfinished {
        let mut name = [list_name, b":", item.item()].concat();
        if name.len() > LONGEST_NAME {
            name.splice(SHOWN_OF_TOO_LONG.., *b"...");
        }
        note(format!("not done: {}: {item}", quoted(&name)));
    }
    let exit = match (failure, &summary) {
        (Some(failure), _) => Err(failure),
        (None, Err(error)) => Err(error.into()),
        (None, Ok(_)) if unfinished.is_empty() => Ok(0),
        (None, Ok(_)) => Ok(UNFINISHED),
    };
    display.print_summary(list_name, exit.is_ok());
    exit
}
