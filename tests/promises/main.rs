//! What quorumlock promises, each tested against real Redis servers.

mod access;
#[cfg(target_os = "linux")]
mod command;
mod errors;
mod fencing;
mod forcing;
mod handover;
mod holding;
mod keys;
mod late_requests;
mod lifecycle;
mod limits;
mod logging;
mod nodes;
mod processes;
mod queueing;
mod reentrant;
mod releasing;
mod restarts;
mod rwlock;
mod semaphore;
mod several_names;
mod status;
mod support;
mod test_servers;
mod tls;
mod under_faults;
mod waiting;
mod wake_ups;
