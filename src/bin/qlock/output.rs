//! Writing to people and to programs. Nothing from a server or a user can act on the terminal.

use std::fmt::{self, Display};
use std::io::{self, Write};
use std::time::{Duration, SystemTime};

use crate::exit::{Exit, Failure, SYSTEM};

/// A line on standard error. If that is closed, there is nobody to tell.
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

/// Whether it is a control character, or turns the direction of the text.
pub fn is_active(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, spell: fn(char) -> String) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match is_active(character) {
            true => escaped += &spell(character),
            false => escaped.push(character),
        }
    }
    escaped
}

pub fn shown(text: impl AsRef<[u8]>) -> String {
    escape(&String::from_utf8_lossy(text.as_ref()), |character| {
        character.escape_default().collect()
    })
}

/// A lock's name in a sentence.
pub fn quoted(name: &[u8]) -> String {
    format!("\"{}\"", shown(name))
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn hex_unless_text(name: &[u8]) -> Option<String> {
    str::from_utf8(name).is_err().then(|| hex(name))
}

/// One line of JSON. The standard lets some control characters through, so those are escaped here.
pub fn json(value: &serde_json::Value) -> String {
    escape(&value.to_string(), |character| format!("\\u{:04x}", u32::from(character))) + "\n"
}

/// A span in its two largest units, down to seconds.
pub fn span(span: Duration) -> String {
    let text = humantime::format_duration(Duration::from_secs(span.as_secs())).to_string();
    text.split(' ').take(2).collect::<Vec<_>>().join(" ")
}

pub fn age(since: SystemTime) -> Duration {
    since.elapsed().unwrap_or_default()
}

pub fn millis(span: Duration) -> u64 {
    span.as_millis().try_into().unwrap_or(u64::MAX)
}

pub fn unix_millis(time: SystemTime) -> u64 {
    millis(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default())
}

/// A time in UTC, to the millisecond. One that a server has made up may be out of range.
pub fn moment(time: SystemTime) -> String {
    let mut text = String::new();
    let time = time.max(SystemTime::UNIX_EPOCH);
    let written = fmt::write(&mut text, format_args!("{}", humantime::format_rfc3339_millis(time)));
    written.map_or("-".into(), |()| text)
}

/// A cell for what may not be known.
pub fn or_dash(cell: Option<impl ToString>) -> String {
    cell.map_or("-".into(), |cell| cell.to_string())
}

pub fn table<const N: usize>(head: [&str; N], rows: Vec<[String; N]>) -> String {
    // There may be hundreds of thousands of rows, and nearly all cells are plain.
    let is_plain = |cell: &str| cell.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    let safe = |cell: String| if is_plain(&cell) { cell } else { shown(cell) };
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

/// Says so if a name that nothing was found for looks like a pattern, which `command` would take.
pub fn note_if_pattern(name: &[u8], command: &str) {
    if name.iter().any(|byte| b"*?[".contains(byte)) {
        note(format!(
            "{} was taken as one name, and not as a pattern: qlock {command} PATTERN shows all that match",
            quoted(name)
        ));
    }
}

/// A line for `--verbose`, with the time.
pub fn trace(message: impl Display) {
    if is_tracing() {
        note(format_args!("{} {message}", moment(SystemTime::now())));
    }
}

pub fn is_tracing() -> bool {
    log::max_level() != log::LevelFilter::Off
}

/// Passes the library's records on, for `--verbose`.
pub struct Logger;

impl log::Log for Logger {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.target().starts_with("quorumlock")
    }

    fn log(&self, record: &log::Record<'_>) {
        if self.enabled(record.metadata()) {
            trace(record.args());
        }
    }

    fn flush(&self) {}
}
