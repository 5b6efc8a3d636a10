//! Reading the command line, and refusing a bad one without showing a password.

use std::env;
use std::path::Path;

use clap::Parser;

use super::arguments::{Action, Arguments};
use crate::exit::{Failure, USAGE};
use crate::output::printable;

pub fn parse_command_line() -> Result<Arguments, Failure> {
    let mut line: Vec<_> = env::args_os().collect();
    // Called through a link named `flock`, this program is `qlock flock`.
    if line.first().is_some_and(|name| Path::new(name).file_name() == Some("flock".as_ref())) {
        line.splice(..1, ["qlock".into(), "flock".into()]);
    }
    let mut parsed = Arguments::try_parse_from(line);
    let mut ours = own_words();
    // For `flock`, our own arguments end at the file's name, and not at a `--`.
    if let Ok(Arguments { action: Action::Flock(flock), nodes }) = &mut parsed {
        ours.truncate(env::args_os().len() - flock.words.len());
        // `--verbose` is flock(1)'s option there, and only `-v` is ours.
        flock.is_verbose = ours.iter().any(|word| word.starts_with("--verb"));
        let has_v =
            |word: &String| word.starts_with('-') && !word.starts_with("--") && word.contains('v');
        nodes.verbose &= ours.iter().any(has_v);
    }
    check_node_list(&ours)?;
    parsed.map_err(|error| {
        // clap reports `--help` and `--version` as errors too.
        if !error.use_stderr() {
            let _ = error.print();
            return Failure::new(0, "");
        }
        let lines: Vec<_> = hide_passwords(error.to_string()).lines().map(printable).collect();
        Failure::new(USAGE, lines.join("\n").trim_start_matches("error: "))
    })
}

/// Returns our own arguments, without the job's.
fn own_words() -> Vec<String> {
    let words = env::args_os().skip(1).take_while(|word| word != "--");
    words.map(|word| word.to_string_lossy().into_owned()).collect()
}

/// Refuses a list of nodes with an unquoted space in it. The nodes after the space would be taken
/// for lock names, and those before it for the whole set.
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
        let (Some(list), Some(next)) = (list, next) else { continue };
        let has_scheme = |scheme: &&str| next.to_lowercase().starts_with(scheme);
        let is_url = next.contains("://") && ["redis", "valkey", "unix"].iter().any(has_scheme);
        if is_url || next.starts_with(',') || (list.ends_with(',') && is_node(next)) {
            return Err(Failure::usage(
                "a space splits the list after --nodes: join the URLs with commas, and put the list in quotes",
            ));
        }
    }
    Ok(())
}

/// Takes out of a message each argument that may be a URL with a password.
fn hide_passwords(mut message: String) -> String {
    for word in own_words() {
        let value = match word.split_once('=') {
            Some((_, value)) if word.starts_with("--") => value,
            _ => &word,
        };
        if value.contains('@') || value.contains("pass=") {
            message = message.replace(value, "<hidden>");
        }
    }
    message
}
