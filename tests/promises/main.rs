//! What quorumlock promises, each tested against real Redis servers.

mod access;
mod acl;
mod cluster;
#[cfg(target_os = "linux")]
mod command;
mod distant;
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
mod observing;
mod other_clients;
mod processes;
mod queueing;
mod reentrant;
mod releasing;
mod replicas;
mod restarts;
mod rwlock;
mod semaphore;
mod sentinel;
mod several_names;
mod status;
mod support;
mod test_servers;
mod tls;
mod under_faults;
mod waiting;
mod wake_ups;
