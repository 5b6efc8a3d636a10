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
mod hidden_restarts;
mod holding;
mod keys;
mod late_requests;
mod lifecycle;
mod limits;
mod logging;
mod memory;
mod nodes;
mod observing;
mod other_clients;
mod out_of_memory;
mod processes;
mod queueing;
mod reentrant;
#[cfg(target_os = "linux")]
mod refused_threads;
mod releasing;
mod replicas;
mod restarts;
mod rwlock;
mod semaphore;
mod sentinel;
mod several_names;
mod split_votes;
mod status;
mod support;
mod test_servers;
mod tls;
mod under_faults;
mod waiting;
mod wake_ups;
