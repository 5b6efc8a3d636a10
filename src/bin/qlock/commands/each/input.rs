//! Reading the items of a list, as people and programs write them.

use std::io::{self, BufRead, Read, StdinLock};

use crate::exit::{Failure, SYSTEM};

/// No more than this many bytes of a line are kept, so that memory is bounded. No name can be this
/// long, so the library refuses a line that was cut, and lists it as not done.
const LONGEST_LINE: usize = 4096;
const UTF8_MARK: &[u8] = b"\xef\xbb\xbf";
const UTF16_MARKS: [&[u8]; 2] = [b"\xff\xfe", b"\xfe\xff"];

pub struct ListReader {
    reader: StdinLock<'static>,
    /// Whether items end with a NUL. Then they are taken as they are.
    ends_with_nul: bool,
    /// How many lines have been read.
    count: u64,
    /// Whether the last line goes on beyond what was kept.
    is_cut: bool,
}

impl ListReader {
    pub fn new(ends_with_nul: bool) -> ListReader {
        ListReader { reader: io::stdin().lock(), ends_with_nul, count: 0, is_cut: false }
    }

    pub fn next_item(&mut self) -> Result<Option<Vec<u8>>, Failure> {
        while let Some(line) = self.next_line()? {
            let item = if self.ends_with_nul || self.is_cut {
                &line[..]
            } else {
                without_editor_marks(&line)
            };
            if !item.is_empty() {
                return Ok(Some(item.to_vec()));
            }
        }
        Ok(None)
    }

    fn next_line(&mut self) -> Result<Option<Vec<u8>>, Failure> {
        let cannot_read = |error| Failure::new(SYSTEM, format!("cannot read the list: {error}"));
        let end = if self.ends_with_nul { 0 } else { b'\n' };
        if self.is_cut {
            self.is_cut = false;
            self.reader.skip_until(end).map_err(cannot_read)?;
        }
        let mut line = Vec::new();
        let mut bounded = (&mut self.reader).take(LONGEST_LINE as u64);
        bounded.read_until(end, &mut line).map_err(cannot_read)?;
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
        } else if !self.ends_with_nul && without_editor_marks(&line).contains(&b'\r') {
            format!(
                "line {number} of the list has a carriage return inside it: end each item with a line feed, or give -0"
            )
        } else {
            return Ok(Some(line));
        };
        Err(Failure::usage(problem))
    }
}

/// Strips a byte order mark and carriage returns, and makes a blank line empty. Any line may start
/// with the mark, because files get joined.
fn without_editor_marks(line: &[u8]) -> &[u8] {
    let mut line = line.strip_prefix(UTF8_MARK).unwrap_or(line);
    while let Some(shorter) = line.strip_suffix(b"\r") {
        line = shorter;
    }
    if line.trim_ascii().is_empty() { &[] } else { line }
}
