//! Reading the command line, and refusing a bad one without showing a password.

use std::env;
use std::path::Path;
use std::time::Duration;

use clap::Parser;
use quorumlock::{Error, Period};

use crate::args::{Action, Arguments};
use crate::exit::{Failure, USAGE};
use crate::output::shown;

pub fn parse() -> Result<Arguments, Failure> {
    let mut line: Vec<_> = env::args_os().collect();
    if line.first().is_some_and(|name| Path::new(name).file_name() == Some("flock".as_ref())) {
        line.splice(..1, ["qlock".into(), "flock".into()]);
    }
    let mut parsed = Arguments::try_parse_from(line);
    let mut ours = words();
    // There our arguments end at the lock's name, and not at a `--`.
    if let Ok(Arguments { action: Action::Flock(flock), nodes }) = &mut parsed {
        ours.truncate(env::args_os().len() - flock.words.len());
        // Spelled out, it is flock(1)'s option, and only `-v` is ours.
        flock.is_verbose = ours.iter().any(|word| word.starts_with("--verb"));
        nodes.verbose &= !flock.is_verbose;
    }
    check_node_list(&ours)?;
    parsed.map_err(|error| {
        if !error.use_stderr() {
            let _ = error.print();
            return Failure::new(0, "");
        }
        let lines: Vec<_> = hide_passwords(&error.to_string()).lines().map(shown).collect();
        Failure::new(USAGE, lines.join("\n").trim_start_matches("error: "))
    })
}

/// Our own arguments, without the job's.
fn words() -> Vec<String> {
    let words = env::args_os().skip(1).take_while(|word| word != "--");
    words.map(|word| word.to_string_lossy().into_owned()).collect()
}

/// After an unquoted space, the rest of the nodes would pass for lock names, and the first for the whole set.
fn check_node_list(words: &[String]) -> Result<(), Failure> {
    let is_node = |word: &str| {
        let (_, port) = word.trim_end_matches(',').rsplit_once(':').unwrap_or_default();
        !word.starts_with('-') && (word.contains("://") || port.parse::<u16>().is_ok())
    };
    for (at, word) in words.iter().enumerate() {
        let (list, next) = match word.strip_prefix("--nodes=") {
            Some(_) => (Some(word), words.get(at + 1)),
            None if word == "--nodes" => (words.get(at + 1), words.get(at + 2)),
            None => continue,
        };
        if let (Some(list), Some(next)) = (list, next)
            && (next.starts_with(',')
                || ["redis", "valkey", "unix"]
                    .iter()
                    .any(|scheme| next.to_lowercase().starts_with(scheme) && next.contains("://"))
                || (list.ends_with(',') && is_node(next)))
        {
            return Err(Failure::usage(
                "a space splits the list after --nodes: join the URLs with commas, and put the list in quotes",
            ));
        }
    }
    Ok(())
}

/// The message without any argument that may be a URL with a password.
fn hide_passwords(message: &str) -> String {
    words().iter().fold(message.to_owned(), |message, word| {
        let value = word.split_once('=').filter(|_| word.starts_with("--"));
        let value = value.map_or(word.as_str(), |(_, value)| value);
        match value.contains('@') || value.contains("pass=") {
            true => message.replace(value, "<hidden>"),
            false => message,
        }
    })
}

pub fn duration(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    // Some programs read a capital M as months, and others as minutes.
    if text.split(|character: char| !character.is_alphabetic()).any(|unit| unit == "M") {
        return Err("M is ambiguous: write m for minutes, or month for months".into());
    }
    let parsed = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(&text.to_lowercase()).ok(),
    };
    parsed.ok_or_else(|| "expected seconds, or a duration such as 500ms, 2m or 1h30m".into())
}

pub fn period(text: &str) -> Result<Period, String> {
    text.parse().map_err(|error: Error| error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_is_read_as_people_type_it() {
        let cases = [
            ("2", 2000),
            ("0.25", 250),
            (" 500ms", 500),
            ("1.5s", 1500),
            ("2MIN", 120_000),
            ("1m 1S", 61_000),
        ];
        for (text, millis) in cases {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "-1", "inf", "nan", "1e99", "soon", "5x", "1,5", "1M", "1h 5M"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
