//! Writing to people and to programs. Text from a server or a user is escaped, so that it cannot
//! control the terminal.

pub mod lock_json;
pub mod lock_text;
pub mod overwritten;
pub mod progress;

use std::fmt::{self, Display};
use std::io::{self, Write};
use std::time::{Duration, SystemTime};

use crate::exit::{Exit, Failure, SYSTEM};

/// Writes a line to standard error. A failure is ignored, because there is nowhere to report it.
pub fn note(message: impl Display) {
    let _ = io::stderr().write_all(format!("qlock: {message}\n").as_bytes());
}

pub fn write(bytes: &[u8]) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(bytes).and_then(|()| out.flush())
}

/// Writes a command's result. A reader that has seen enough, such as `head`, is no failure.
pub fn print(text: impl AsRef<[u8]>) -> Exit {
    match write(text.as_ref()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::new(SYSTEM, format!("cannot write the output: {error}")))
        }
        _ => Ok(0),
    }
}

/// Tells whether this is a control character, or one that changes the direction of the text.
pub fn controls_terminal(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, spell: fn(char) -> String) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if controls_terminal(character) {
            escaped += &spell(character);
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Returns the text in a form that is safe to show on a terminal. Bytes that are not UTF-8 are
/// escaped too, as in the library's errors.
pub fn printable(text: impl AsRef<[u8]>) -> String {
    let mut safe = String::new();
    for chunk in text.as_ref().utf8_chunks() {
        safe += &escape(chunk.valid(), |character| character.escape_default().collect());
        safe.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    safe
}

/// Returns a lock's name as it appears in a sentence.
pub fn quoted(name: &[u8]) -> String {
    format!("\"{}\"", printable(name))
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn hex_unless_text(name: &[u8]) -> Option<String> {
    str::from_utf8(name).is_err().then(|| hex(name))
}

/// Returns one line of JSON. The standard lets some control characters through, so those are
/// escaped here.
pub fn json(value: &serde_json::Value) -> String {
    escape(&value.to_string(), |character| format!("\\u{:04x}", u32::from(character))) + "\n"
}

/// Returns a duration in its two largest units, such as `3h 5m`, and none below seconds.
pub fn short_duration(duration: Duration) -> String {
    let text = humantime::format_duration(Duration::from_secs(duration.as_secs())).to_string();
    text.split(' ').take(2).collect::<Vec<_>>().join(" ")
}

pub fn age(since: SystemTime) -> Duration {
    since.elapsed().unwrap_or_default()
}

pub fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

pub fn unix_millis(time: SystemTime) -> u64 {
    millis(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default())
}

/// Returns a time in UTC, to the millisecond. A time from a server may be out of range, and is then
/// shown as a dash.
pub fn utc_time(time: SystemTime) -> String {
    let mut text = String::new();
    let time = time.max(SystemTime::UNIX_EPOCH);
    let written = fmt::write(&mut text, format_args!("{}", humantime::format_rfc3339_millis(time)));
    written.map_or("-".into(), |()| text)
}

/// Returns a cell of a table, which is a dash if the value is not known.
pub fn or_dash(cell: Option<impl ToString>) -> String {
    cell.map_or("-".into(), |cell| cell.to_string())
}

pub fn table<const N: usize>(head: [&str; N], rows: Vec<[String; N]>) -> String {
    // There may be hundreds of thousands of rows, so only the cells that need it are escaped.
    let is_plain = |cell: &str| cell.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    let safe = |cell: String| if is_plain(&cell) { cell } else { printable(cell) };
    let rows = rows.into_iter().map(|row| row.map(safe));
    let rows: Vec<_> = [head.map(String::from)].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0) + 2);
    let (mut text, spaces) = (String::new(), " ".repeat(widths.into_iter().max().unwrap_or(0)));
    for row in &rows {
        for (cell, width) in row.iter().zip(widths) {
            text += cell;
            text += &spaces[..width - cell.chars().count()];
        }
        text.truncate(text.trim_end_matches(' ').len());
        text.push('\n');
    }
    text
}

/// Points to `qlock COMMAND PATTERN` if a name that was not found looks like a pattern.
pub fn note_if_pattern(name: &[u8], command: &str) {
    if name.iter().any(|byte| b"*?[".contains(byte)) {
        note(format!(
            "{} was taken as one name, and not as a pattern: qlock {command} PATTERN shows all that match",
            quoted(name)
        ));
    }
}

/// Writes a line with the time to standard error, but only under `--verbose`.
pub fn trace(message: impl Display) {
    if is_tracing() {
        note(format_args!("{} {message}", utc_time(SystemTime::now())));
    }
}

pub fn is_tracing() -> bool {
    log::max_level() != log::LevelFilter::Off
}
