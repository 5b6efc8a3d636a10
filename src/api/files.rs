//! Reading the small text files that settings name.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::format::invalid::Invalid;
use crate::text::printable;

/// Reading stops after this many bytes, so that a wrong path cannot fill the memory.
const LARGEST_FILE: u64 = 1 << 20;

pub(super) fn read(path: &Path) -> Result<String, Invalid> {
    File::open(path).and_then(text_of).map_err(|error| unreadable(path, error))
}

pub(super) fn text_of(source: impl Read) -> io::Result<String> {
    let text = io::read_to_string(source.take(LARGEST_FILE + 1))?;
    if text.len() as u64 > LARGEST_FILE {
        Err(io::Error::other("it is over 1 MiB"))
    } else {
        Ok(text)
    }
}

pub(super) fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Invalid {
    let path = printable(path.as_os_str().as_encoded_bytes());
    // The path may really be a URL with a password, which someone gave in the wrong place.
    let is_secret = (path.contains(':') && path.contains('@')) || path.contains("pass=");
    Invalid::new(format!("cannot read {}: {cause}", if is_secret { "<hidden>" } else { &path }))
}
