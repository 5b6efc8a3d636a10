//! `init` says that the servers are new, so that they can be used without a quarantine.

use quorumlock::ClientBuilder;

use crate::cli::nodes::NodeOptions;
use crate::client::connect::connect_with;
use crate::exit::Exit;

pub fn init(nodes: &NodeOptions, is_forced: bool) -> Exit {
    let init = if is_forced { ClientBuilder::force_init } else { ClientBuilder::init };
    connect_with(nodes, init)?;
    Ok(0)
}
