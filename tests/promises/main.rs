//! What quorumlock promises, each tested against real Redis servers.

mod access;
mod errors;
mod fencing;
mod holding;
mod keys;
mod late_requests;
mod lifecycle;
mod limits;
mod logging;
mod nodes;
mod processes;
mod releasing;
mod restarts;
mod support;
mod test_servers;
mod tls;
mod waiting;
