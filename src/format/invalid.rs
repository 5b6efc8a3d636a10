//! Input that cannot be used.

/// The most nodes that a client may have.
pub(crate) const MOST_NODES: usize = 15;

/// The reason why a name, URL or setting is refused. It becomes an error of the kind `Config`.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Invalid(pub(crate) String);

impl Invalid {
    pub(crate) fn new(message: impl Into<String>) -> Invalid {
        Invalid(message.into())
    }
}

pub(crate) fn check_length(what: &str, bytes: &[u8], limit: usize) -> Result<(), Invalid> {
    let length = bytes.len();
    if length > limit {
        return Err(Invalid::new(format!(
            "{what} is {length} bytes long, and the limit is {limit}"
        )));
    }
    Ok(())
}
