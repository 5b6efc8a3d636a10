//! Limits the size of one reply, so that no server can exhaust our memory.

use std::io::{self, Read};

use crate::format::fault::{Fault, NodeErrorKind};

const MOST_BYTES: usize = 64 << 20;
/// A value of three bytes takes many more once it is parsed. Each value has a line of its own, so
/// limiting the lines limits that memory too.
const MOST_LINES: usize = 2_000_000;
/// The parser searches an unfinished line from its start after each read, so a very long line would
/// cost a great deal of time.
const LONGEST_LINE: usize = 2 << 20;

/// A reader that fails once too much has come since the last whole reply.
///
/// The parser believes any length that a reply announces, and keeps reading until it has that much.
pub(super) struct ReplyLimit<R> {
    pub(super) inner: R,
    size: ReplySize,
}

/// How much has been read since the last whole reply.
#[derive(Default)]
struct ReplySize {
    bytes: usize,
    lines: usize,
    /// This is what `bytes` was when the last line ended.
    line_start: usize,
    last_byte: u8,
}

impl<R> ReplyLimit<R> {
    pub(super) fn new(inner: R) -> ReplyLimit<R> {
        ReplyLimit { inner, size: ReplySize::default() }
    }

    /// Starts the count for the next reply.
    pub(super) fn start_next_reply(&mut self) {
        self.size = ReplySize::default();
    }

    /// Returns the fault to report if the reply has gone past a limit.
    pub(super) fn excess(&self) -> Option<Fault> {
        let ReplySize { bytes, lines, line_start, .. } = self.size;
        let limit = if bytes > MOST_BYTES {
            format!("{} MiB", MOST_BYTES >> 20)
        } else if lines > MOST_LINES {
            format!("{MOST_LINES} lines")
        } else if bytes - line_start > LONGEST_LINE {
            format!("{} MiB in one line", LONGEST_LINE >> 20)
        } else {
            return None;
        };
        Some(Fault::new(NodeErrorKind::Protocol, format!("its reply has more than {limit}")))
    }
}

impl<R: Read> Read for ReplyLimit<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (count, size) = (self.inner.read(buffer)?, &mut self.size);
        for &byte in &buffer[..count] {
            size.bytes += 1;
            if byte == b'\n' && size.last_byte == b'\r' {
                size.lines += 1;
                size.line_start = size.bytes;
            }
            size.last_byte = byte;
        }
        match self.excess() {
            Some(fault) => Err(io::Error::other(fault)),
            None => Ok(count),
        }
    }
}
