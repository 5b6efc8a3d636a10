//! `qlock`'s side of a checkpoint. One server takes the requests of all jobs of this process, and
//! puts each into the inbox of the run that it is for.

use std::collections::HashMap;
use std::os::unix::net::UnixListener;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{io, thread};

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use quorumlock::Run;

use super::socket::{self, CheckpointRequest, RunAddress, SocketName};
use crate::exit::{Failure, LOST};
use crate::system::threads::{lock_mutex, spawn_detached};

/// The inbox of each run that is under way, by the run's secret.
type Inboxes = Mutex<HashMap<String, Sender<PendingCheckpoint>>>;

pub struct CheckpointServer {
    socket: SocketName,
    lease: Duration,
    inboxes: Arc<Inboxes>,
}

pub struct PendingCheckpoint {
    request: CheckpointRequest,
    /// If this is dropped unused, the job is told that its run has ended.
    reply: Sender<Result<(), Failure>>,
}

/// Where the checkpoints of one run arrive.
pub struct CheckpointInbox<'a> {
    pub address: RunAddress,
    /// The checkpoint that an earlier run left, from which this run goes on.
    pub last: Option<&'a str>,
    pub requests: Receiver<PendingCheckpoint>,
    /// This stores a checkpoint on a new thread, so that the supervisor never waits for the nodes.
    pub serve: &'a dyn Fn(PendingCheckpoint),
}

impl CheckpointServer {
    pub fn start(lease: Duration) -> io::Result<CheckpointServer> {
        let (listener, socket) = socket::listen().map_err(|error| {
            io::Error::other(format!("cannot open the socket for checkpoints: {error}"))
        })?;
        let server = CheckpointServer { socket, lease, inboxes: Arc::default() };
        let inboxes = Arc::clone(&server.inboxes);
        spawn_detached(move || accept(&listener, &inboxes, lease))?;
        Ok(server)
    }

    /// Gives `run` an inbox while `work` lasts. It returns only when no checkpoint is being stored,
    /// so that none is written after the run's result.
    pub fn with_inbox<T>(&self, run: &Run, work: impl FnOnce(&CheckpointInbox<'_>) -> T) -> T {
        let secret = uuid::Uuid::new_v4().simple().to_string();
        let address = RunAddress {
            secret: secret.clone(),
            lease: self.lease,
            socket: self.socket.text.clone(),
        };
        let (sender, requests) = unbounded();
        lock_mutex(&self.inboxes).insert(secret.clone(), sender);
        thread::scope(|scope| {
            let serve = |PendingCheckpoint { request, reply }| {
                let fallback = reply.clone();
                let store_and_reply = move || {
                    let _ = reply.send(store(run, &request));
                };
                if let Err(error) = thread::Builder::new().spawn_scoped(scope, store_and_reply) {
                    let _ = fallback.send(Err(error.into()));
                }
            };
            let last = run.last_checkpoint();
            let result = work(&CheckpointInbox { address, last, requests, serve: &serve });
            lock_mutex(&self.inboxes).remove(&secret);
            result
        })
    }
}

fn store(run: &Run, request: &CheckpointRequest) -> Result<(), Failure> {
    if request.token != run.fencing_token().to_string() {
        return Err(Failure::new(
            LOST,
            "the checkpoint was refused: QLOCK_FENCING_TOKEN is not the token of this run",
        ));
    }
    Ok(run.checkpoint(&request.text)?)
}

fn accept(listener: &UnixListener, inboxes: &Arc<Inboxes>, lease: Duration) {
    for stream in listener.incoming() {
        let inboxes = Arc::clone(inboxes);
        let started = stream.and_then(|stream| {
            spawn_detached(move || {
                if let Some(request) = socket::read_request(&stream, lease) {
                    socket::write_reply(&stream, deliver(request, &inboxes));
                }
            })
        });
        if started.is_err() {
            // The system is short of descriptors or threads, and may soon have some again.
            thread::sleep(Duration::from_millis(50));
        }
    }
}

/// Puts a request into its run's inbox, and waits for the reply.
fn deliver(request: CheckpointRequest, inboxes: &Inboxes) -> Result<(), Failure> {
    let has_ended = || Failure::new(LOST, "the checkpoint was refused: this run has ended");
    let (reply, replied) = bounded(1);
    let inbox = lock_mutex(inboxes).get(&request.secret).cloned().ok_or_else(has_ended)?;
    inbox.send(PendingCheckpoint { request, reply }).map_err(|_| has_ended())?;
    drop(inbox);
    replied.recv().map_err(|_| has_ended())?
}
