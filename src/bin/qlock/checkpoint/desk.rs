//! `qlock`'s side of `checkpoint`. One office takes the questions of all the jobs of this process,
//! and hands each to the desk of the run that it is for.

use std::collections::HashMap;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, thread};

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use quorumlock::Run;

use super::socket::{self, Address, Question};
use crate::exit::{Failure, LOST, spawn};
use crate::output::millis;

/// The runs that are under way, by their keys.
type Desks = Mutex<HashMap<String, Sender<Request>>>;

pub struct Office {
    address: Address,
    lease: Duration,
    desks: Arc<Desks>,
}

pub struct Request {
    question: Question,
    /// Dropping it says that the run has ended.
    reply: Sender<Result<(), Failure>>,
}

pub struct Desk<'a> {
    /// What the job needs to find this desk.
    pub ticket: String,
    /// What the last attempt left.
    pub last: Option<&'a str>,
    pub requests: Receiver<Request>,
    /// Deals with one of the `requests`. It does not wait for the nodes.
    pub serve: &'a dyn Fn(Request),
}

fn lock(desks: &Desks) -> MutexGuard<'_, HashMap<String, Sender<Request>>> {
    desks.lock().unwrap_or_else(PoisonError::into_inner)
}

fn has_ended() -> Failure {
    Failure::new(LOST, "the checkpoint was refused: this run has ended")
}

impl Office {
    pub fn open(lease: Duration) -> io::Result<Office> {
        let (listener, address) = socket::listen().map_err(|error| {
            io::Error::other(format!("cannot open the socket for checkpoints: {error}"))
        })?;
        let office = Office { address, lease, desks: Arc::default() };
        let desks = Arc::clone(&office.desks);
        spawn(move || accept(&listener, &desks, lease))?;
        Ok(office)
    }

    /// Takes the checkpoints of `run` while `work` lasts, and returns when none is under way.
    pub fn attend<T>(&self, run: &Run, work: impl FnOnce(&Desk<'_>) -> T) -> T {
        let (key, (sender, requests)) = (uuid::Uuid::new_v4().simple().to_string(), unbounded());
        let ticket = format!("{key} {} {}", millis(self.lease), self.address.text);
        lock(&self.desks).insert(key.clone(), sender);
        thread::scope(|scope| {
            let serve = |Request { question, reply }| {
                let fallback = reply.clone();
                let store = move || drop(reply.send(store(run, &question)));
                if let Err(error) = thread::Builder::new().spawn_scoped(scope, store) {
                    let _ = fallback.send(Err(error.into()));
                }
            };
            let result =
                work(&Desk { ticket, last: run.last_checkpoint(), requests, serve: &serve });
            lock(&self.desks).remove(&key);
            result
        })
    }
}

fn store(run: &Run, question: &Question) -> Result<(), Failure> {
    if question.token != run.fencing_token().to_string() {
        return Err(Failure::new(
            LOST,
            "the checkpoint was refused: QLOCK_FENCING_TOKEN is not the token of this run",
        ));
    }
    Ok(run.checkpoint(&question.text)?)
}

fn accept(listener: &UnixListener, desks: &Arc<Desks>, lease: Duration) {
    for stream in listener.incoming() {
        let desks = Arc::clone(desks);
        if stream.and_then(|stream| spawn(move || hand_over(&stream, &desks, lease))).is_err() {
            // The system is short of descriptors or threads, and may soon have some again.
            thread::sleep(Duration::from_millis(50));
        }
    }
}

fn hand_over(stream: &UnixStream, desks: &Desks, lease: Duration) {
    let Some(question) = socket::read_question(stream, lease) else { return };
    let (reply, replied) = bounded(1);
    let desk = lock(desks).get(&question.key).cloned();
    let is_taken = desk.is_some_and(|desk| desk.send(Request { question, reply }).is_ok());
    let result = is_taken.then(|| replied.recv().ok()).flatten();
    socket::answer(stream, result.unwrap_or_else(|| Err(has_ended())));
}
