//! `forget`: makes jobs due again.

use std::ffi::OsString;

use crate::connect::Connection;
use crate::exit::Exit;
use crate::nodes::Nodes;
use crate::output::{note, quoted};
use crate::trace::connect;

/// A job without a record is due already, so that is no failure.
pub fn forget(nodes: &Nodes, names: &[OsString]) -> Exit {
    let Connection(client) = &connect(nodes)?;
    for name in names.iter().map(|name| name.as_encoded_bytes()) {
        if !client.forget(name)? {
            note(format!("{} has no record, so there is nothing to forget", quoted(name)));
        }
    }
    Ok(0)
}
