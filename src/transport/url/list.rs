//! Splits a list of nodes as people write it in a file, a variable or a flag.

/// Returns the URLs between the commas, spaces and line ends, without comments and quotes.
pub(crate) fn split_list(list: &str) -> impl Iterator<Item = &str> {
    let lines = list.split(['\r', '\n']).map(trim).map(without_comment);
    let lines = lines.map(without_variable).map(unquoted);
    lines.flat_map(|line| line.split(',')).flat_map(words).filter(|url| !url.is_empty())
}

/// Removes the spaces around `url`, and the byte order mark with which some editors start a file.
pub(super) fn trim(url: &str) -> &str {
    url.trim_start_matches('\u{feff}').trim()
}

/// Cuts off a comment, which begins with a `#` at the start of a word.
fn without_comment(line: &str) -> &str {
    // In `redis://user:1 #2@host` the `#` is part of a password. Cutting there would turn the
    // password's start into a port, which an error might show.
    let starts_comment = |at: &usize| {
        let word = line[*at..].split(char::is_whitespace).next().unwrap_or_default();
        *at == 0 || (line[..*at].ends_with(char::is_whitespace) && !word.contains('@'))
    };
    line.match_indices('#').map(|(at, _)| at).find(starts_comment).map_or(line, |at| &line[..at])
}

/// Removes `QLOCK_NODES=`, because people paste the line that `qlock sandbox` prints.
fn without_variable(line: &str) -> &str {
    let assignment = line.strip_prefix("export ").unwrap_or(line).trim_start();
    assignment.strip_prefix("QLOCK_NODES=").unwrap_or(line)
}

/// Removes a pair of quotes. A single quote mark stays, because it may be the end of a password.
fn unquoted(text: &str) -> &str {
    let text = trim(text);
    let within = |quote: char| {
        text.strip_prefix(quote)?.strip_suffix(quote).filter(|inner| !inner.contains(quote))
    };
    within('"').or_else(|| within('\'')).unwrap_or(text)
}

/// Splits at spaces only if every word is a whole node, because a space may also be part of a
/// password or of a socket's path.
fn words(text: &str) -> Vec<&str> {
    let is_node = |word: &&str| word.contains("://") || is_host_and_port(word);
    let words: Vec<_> = text.split_whitespace().map(unquoted).collect();
    if words.iter().all(is_node) { words } else { vec![unquoted(text)] }
}

pub(super) fn is_host_and_port(text: &str) -> bool {
    !text.contains(['/', '@'])
        && text.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok())
}
