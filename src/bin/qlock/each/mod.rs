//! `each`: a list whose items are done once, by several workers on each of any number of hosts.
//!
//! One thread reads the input, and another gives it to the library, whose threads run the items.
//! The main thread passes signals on and shows the progress.

mod brake;
mod display;
mod input;
mod item;

use std::sync::OnceLock;
use std::time::Duration;
use std::{io, iter, panic, thread};

use crossbeam_channel::{Receiver, bounded, select_biased};
use nix::sys::signal::Signal::*;
use quorumlock::{Error, Progress, Summary};

use self::brake::Brake;
use self::display::Screen;
use self::input::Input;
use self::item::Items;
use crate::args::Each;
use crate::checkpoint::Office;
use crate::connect::Connection;
use crate::exit::{Exit, Failure, SYSTEM, UNFINISHED, spawn};
use crate::nodes::Nodes;
use crate::output::{note, quoted};
use crate::recording::ruled;
use crate::run::{Crew, timing};
use crate::signals::Signals;
use crate::trace::connect;

/// How many items are read before the library asks for them.
const READ_AHEAD: usize = 256;
/// A longer name is refused, and only its start is shown.
const LONGEST_NAME: usize = 1024;
const SHOWN_OF_TOO_LONG: usize = 60;
const REFRESH: Duration = Duration::from_millis(100);

pub fn each(nodes: &Nodes, each: &Each) -> Exit {
    let (job, timing) = (each.job.as_encoded_bytes(), timing(each.lease, &each.limits)?);
    if job.is_empty() {
        return Err(Failure::usage("the list's name is empty"));
    }
    let signals = Signals::take_over()?;
    let Connection(client) = &connect(nodes)?;
    let (crew, office, brake) =
        (Crew::new(timing, &signals), Office::open(each.lease)?, Brake::new());

    let (lines, bad_input) = read_input(each.null)?;
    let progress = OnceLock::new();
    let names = iter::from_fn(|| {
        loop {
            select_biased! {
                recv(brake.pulled) -> _ => return None,
                recv(lines) -> line => return line.ok(),
                default(REFRESH) => if progress.get().is_some_and(Progress::is_over) { return None },
            }
        }
    });
    let list = client.once_each(names).named(job).lease(each.lease).cancel_on(&brake.token);
    // An item's lock outlasts a loss until its job has stopped.
    let list = list.auto_renew(true).release_when_lost(false);
    let list = list.label(each.label.clone().unwrap_or_default());
    // It keeps no note of the program, which would cost each item a request more.
    let list = ruled!(list, &each.rules);

    let screen = Screen::new(progress.get_or_init(|| list.progress()).clone());
    let items = Items {
        command: &each.command,
        timing,
        crew: &crew,
        office: &office,
        brake: &brake,
        screen: &screen,
    };
    let summary = thread::scope(|scope| {
        let (working, over) = bounded::<()>(0);
        let work = || {
            let _working = working;
            list.run_on(each.jobs.into(), |run| items.run(run))
        };
        let worker = thread::Builder::new().spawn_scoped(scope, work)?;
        attend(&signals, &over, &items);
        Ok(worker.join().unwrap_or_else(|payload| panic::resume_unwind(payload)))
    });
    screen.close();
    let summary = summary.map_err(|error: io::Error| {
        Failure::new(SYSTEM, format!("cannot start a thread: {error}"))
    })?;
    let early_end = brake.take_cause().or_else(|| bad_input.try_recv().ok());
    conclude(job, summary, early_end, &screen)
}

/// The items, and what is wrong with the input if they end before it does.
///
/// A read may block for ever, so it has a thread that nobody waits for.
fn read_input(is_exact: bool) -> io::Result<(Receiver<Vec<u8>>, Receiver<Failure>)> {
    let ((sender, lines), (complaint, bad_input)) = (bounded(READ_AHEAD), bounded(1));
    spawn(move || {
        let mut input = Input::new(io::stdin().lock(), is_exact);
        while let Some(next) = input.next_item().transpose() {
            let goes_on = match next {
                Ok(item) => sender.send(item).is_ok(),
                Err(failure) => {
                    let _ = complaint.send(failure);
                    false
                }
            };
            if !goes_on {
                break;
            }
        }
    })?;
    Ok((lines, bad_input))
}

/// Deals with signals and shows the progress, until the work is `over`.
fn attend(signals: &Signals, over: &Receiver<()>, items: &Items<'_>) {
    let Items { crew, brake, screen, .. } = items;
    loop {
        select_biased! {
            recv(signals.received) -> signal => match signal {
                Ok(signal @ (SIGTERM | SIGINT | SIGQUIT | SIGHUP)) => {
                    brake.pull(Failure::by_signal(signal as i32));
                    crew.close(signal);
                    crew.pass_on(signal);
                }
                Ok(signal @ (SIGUSR1 | SIGUSR2)) => crew.pass_on(signal),
                Ok(signal @ (SIGTSTP | SIGTTIN | SIGTTOU)) => crew.suspend(signal),
                _ => {}
            },
            recv(over) -> _ => return,
            default(REFRESH) => {}
        }
        crew.reap();
        screen.refresh();
    }
}

fn conclude(
    job: &[u8],
    summary: Result<Summary, Error>,
    early_end: Option<Failure>,
    screen: &Screen,
) -> Exit {
    let unfinished = summary.as_ref().map(Summary::unfinished).unwrap_or_default();
    for item in unfinished {
        let mut name = [job, b":", item.item()].concat();
        if name.len() > LONGEST_NAME {
            name.splice(SHOWN_OF_TOO_LONG.., *b"...");
        }
        note(format!("not done: {}: {item}", quoted(&name)));
    }
    let code = if unfinished.is_empty() { 0 } else { UNFINISHED };
    let failure = early_end.or_else(|| summary.err().map(Failure::from));
    screen.sum_up(job, failure.is_none());
    failure.map_or(Ok(code), Err)
}
