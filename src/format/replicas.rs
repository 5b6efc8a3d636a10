//! Asking a server whether its replicas have all that a connection has written.

use std::time::Duration;

use redis::Value;

use super::fault::{Fault, NodeErrorKind};
use super::reply::accepted;
use crate::moment::millis;

/// Returns the command that waits for `wanted` replicas. They get half the node timeout, so that
/// the answer arrives within the whole of it.
pub(crate) fn ask(wanted: u8, node_timeout: Duration) -> Vec<u8> {
    redis::cmd("WAIT").arg(wanted).arg(millis(node_timeout / 2)).get_packed_command()
}

/// Reads the reply to [`ask`], and fails if fewer than `wanted` replicas have confirmed.
pub(crate) fn confirmed(wanted: u8, reply: Value) -> Result<(), Fault> {
    match accepted(reply)? {
        Value::Int(count) if count >= wanted.into() => Ok(()),
        Value::Int(count) => {
            let message = format!("only {count} of {wanted} replicas confirmed in time");
            Err(Fault::new(NodeErrorKind::Unreplicated, message))
        }
        _ => Err(Fault::protocol()),
    }
}
