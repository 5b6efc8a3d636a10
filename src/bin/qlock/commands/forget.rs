//! `forget` makes jobs due again.

use std::ffi::OsString;

use crate::cli::nodes::NodeOptions;
use crate::client::connect::connect;
use crate::exit::Exit;
use crate::output::{note, note_if_pattern, quoted};

/// Forgets each of the jobs. A job without a record is due already, so that is no failure.
pub fn forget(nodes: &NodeOptions, names: &[OsString]) -> Exit {
    let client = &connect(nodes)?;
    for name in names.iter().map(|name| name.as_encoded_bytes()) {
        if !client.forget(name)? {
            note(format!("{} has no record, so there is nothing to forget", quoted(name)));
            note_if_pattern(name, "jobs");
        }
    }
    Ok(0)
}
