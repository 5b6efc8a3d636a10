//! What quorumlock promises, each tested against real Redis servers.

mod access;
mod acl;
#[cfg(target_os = "linux")]
mod addresses;
mod background_release;
mod bad_replies;
mod cluster;
#[cfg(target_os = "linux")]
mod command;
mod credentials;
mod crowds;
mod distant;
mod election;
mod errors;
mod failover;
mod fencing;
#[cfg(target_os = "linux")]
mod fencing_recipes;
mod forcing;
#[cfg(target_os = "linux")]
mod forgetting;
mod handover;
mod hidden_restarts;
mod holding;
mod keys;
mod late_requests;
mod lifecycle;
mod limits;
mod logging;
mod many_locks;
mod memory;
mod nodes;
mod notes;
mod observing;
mod once;
mod once_each;
mod once_threads;
mod other_clients;
mod out_of_memory;
mod parking;
mod processes;
mod proxies;
#[cfg(target_os = "linux")]
mod publishing;
mod queueing;
mod records;
mod reentrant;
#[cfg(target_os = "linux")]
mod refused_threads;
mod releasing;
mod repair;
mod replicas;
mod restarts;
mod rwlock;
mod semaphore;
mod sentinel;
mod settings;
mod several_names;
mod split_votes;
mod status;
mod stored_data;
mod support;
mod test_servers;
mod tls;
mod under_faults;
mod verbs;
mod votes;
mod waiting;
mod wake_ups;
