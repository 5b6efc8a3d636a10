//! Reading the items of a list, as people and programs write them.

use std::io::{BufRead, Read};
use std::mem;

use crate::exit::{Failure, SYSTEM};

/// The most bytes that are kept of a line. No name is as long, so the library refuses what is kept
/// of a longer one, and lists it among the items that are not done.
const LONGEST_LINE: usize = 4096;
const UTF8_MARK: &[u8] = b"\xef\xbb\xbf";
const UTF16_MARKS: [&[u8]; 2] = [b"\xff\xfe", b"\xfe\xff"];

pub struct Input<R> {
    reader: R,
    /// Whether items end with a NUL. Then they are taken as they are.
    is_exact: bool,
    /// How many lines have been read.
    count: u64,
    /// Whether the last of them goes on beyond what was kept.
    is_cut: bool,
}

impl<R: BufRead> Input<R> {
    pub fn new(reader: R, is_exact: bool) -> Input<R> {
        Input { reader, is_exact, count: 0, is_cut: false }
    }

    pub fn next_item(&mut self) -> Result<Option<Vec<u8>>, Failure> {
        while let Some(line) = self.next_line()? {
            let item = if self.is_exact || self.is_cut { &line[..] } else { tidied(&line) };
            if !item.is_empty() {
                return Ok(Some(item.to_vec()));
            }
        }
        Ok(None)
    }

    fn next_line(&mut self) -> Result<Option<Vec<u8>>, Failure> {
        let (end, mut line) = (if self.is_exact { 0 } else { b'\n' }, Vec::new());
        let rest = if mem::take(&mut self.is_cut) { self.reader.skip_until(end) } else { Ok(0) };
        rest.and_then(|_| (&mut self.reader).take(LONGEST_LINE as u64).read_until(end, &mut line))
            .map_err(|error| Failure::new(SYSTEM, format!("cannot read the list: {error}")))?;
        if line.is_empty() {
            return Ok(None);
        }
        self.count += 1;
        self.is_cut = line.pop_if(|last| *last == end).is_none() && line.len() == LONGEST_LINE;

        let number = self.count;
        let problem = if self.count == 1 && UTF16_MARKS.iter().any(|mark| line.starts_with(mark)) {
            "the list is in UTF-16: save it as UTF-8, or pass it through iconv -f UTF-16 -t UTF-8"
                .into()
        } else if line.contains(&0) {
            format!(
                "line {number} of the list has a NUL byte: give -0 if items end with NULs, or convert the list if it is in UTF-16"
            )
        } else if !self.is_exact && tidied(&line).contains(&b'\r') {
            format!(
                "line {number} of the list has a carriage return inside it: end each item with a line feed, or give -0"
            )
        } else {
            return Ok(Some(line));
        };
        Err(Failure::usage(problem))
    }
}

/// A line without what an editor adds. Any line may have the mark, since files get joined.
fn tidied(line: &[u8]) -> &[u8] {
    let mut line = line.strip_prefix(UTF8_MARK).unwrap_or(line);
    while let Some(shorter) = line.strip_suffix(b"\r") {
        line = shorter;
    }
    if line.trim_ascii().is_empty() { &[] } else { line }
}
