//! How the replies of other servers differ from those of Redis 7.0, which the memory server
//! imitates.
//!
//! Replies from Redis 7.0 are compared as they are. For any other server, each known wording of an
//! error and each spelling of a score is brought to one form first.

use redis::{InfoDict, Value};

use super::contents::Printable;

const DENIED: &str = "ERR The user executing the script can't run this command or subcommand";
const OUT_OF_MEMORY: &str = "OOM command not allowed when used memory > 'maxmemory'.";

/// Parts of errors, and the common form of each. A `*` stands for any text.
const WORDINGS: &[(&str, &str)] = &[
    // Redis 6.2.
    ("' command or its subcommand", "' command"),
    ("unknown command `*`", "unknown command '*'"),
    ("invalid expire time in set", "invalid expire time in 'set' command"),
    ("invalid expire time in pexpire", "invalid expire time in 'pexpire' command"),
    ("Unknown subcommand or wrong number of arguments for", "unknown subcommand"),
    ("Lua redis() command arguments", "Command arguments"),
    ("run the 'script|*' command", "run the 'script' command"),
    ("run the 'pubsub|*' command", "run the 'pubsub' command"),
    // Redis 7.0.
    ("Lua redis lib command arguments", "Command arguments"),
    ("No matching script. Please use EVAL.", "No matching script."),
    // Redis 7.2 and later, and Valkey.
    ("ERR ACL failure in script: User tested has no permissions to run the '*' command", DENIED),
    ("User tested has no", "this user has no"),
    // Valkey does not name the script that failed.
    (" script: *, on @", " script: on @"),
];

/// The kind of real server that the memory server is compared with.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dialect {
    Imitated,
    OtherRedis,
    Valkey,
}

impl Dialect {
    pub(super) fn of(info: &InfoDict) -> Dialect {
        match info.get::<String>("redis_version").unwrap() {
            _ if info.contains_key(&"valkey_version") => Dialect::Valkey,
            version if version.starts_with("7.0.") => Dialect::Imitated,
            _ => Dialect::OtherRedis,
        }
    }

    /// Returns the request that means to Redis 7.0 what `words` means to this server, if the two
    /// differ.
    pub(super) fn request(self, words: &[Printable]) -> Option<Vec<&[u8]>> {
        // Valkey refuses a bound that starts with a space, and Redis accepts it. So the memory
        // server is sent a bound that it refuses too.
        let start = command_start(words);
        let is_spoilt = |index| (start + 2..start + 4).contains(&index) && words[index].0 == b" 1";
        let word = |index| if is_spoilt(index) { b"junk" } else { &*words[index].0 };
        (self == Dialect::Valkey && words[start].0.ends_with(b"RANGEBYSCORE"))
            .then(|| (0..words.len()).map(word).collect())
    }

    pub(super) fn score(self, text: Vec<u8>) -> Vec<u8> {
        match String::from_utf8_lossy(&text).parse::<f64>() {
            // Adding zero drops the sign of a zero, which only Redis 6.2 keeps.
            Ok(score) if self != Dialect::Imitated => (score + 0.0).to_string().into_bytes(),
            _ => text,
        }
    }

    /// Brings a reply to the common form. `has_both_faults` says that memory is short while some
    /// command is denied.
    pub(super) fn reply(self, reply: Value, words: &[Printable], has_both_faults: bool) -> Value {
        match reply {
            _ if self == Dialect::Imitated => reply,
            Value::Array(items) => Value::Array(
                items.into_iter().map(|item| self.reply(item, words, has_both_faults)).collect(),
            ),
            Value::BulkString(text) if words[command_start(words)].0.starts_with(b"Z") => {
                Value::BulkString(self.score(text))
            }
            Value::ServerError(error) => {
                let text = format!("{} {}", error.code(), error.details().unwrap_or_default());
                let mut text = common_error(&text, words);
                // Where both apply, Valkey reports the lack of memory, and Redis the denial.
                if self == Dialect::Valkey && has_both_faults {
                    text = text.replace(OUT_OF_MEMORY, DENIED);
                }
                // The error that a script gets for a bad command varies so much between servers
                // that only its code is compared.
                if command_start(words) > 0 {
                    text.truncate(text.find(' ').unwrap_or(text.len()));
                }
                Value::SimpleString(format!("-{text}"))
            }
            reply => reply,
        }
    }
}

/// Returns the index of the command's name in `words`. It is not 0 if `commands.rs` has wrapped the
/// command in a script, which always has the one key `a`.
fn command_start(words: &[Printable]) -> usize {
    match words {
        [name, _, _, key, _, ..] if name.0.starts_with(b"EVAL") && key.0 == b"a" => 4,
        _ => 0,
    }
}

fn common_error(text: &str, words: &[Printable]) -> String {
    let text = WORDINGS
        .iter()
        .fold(without_line(text), |text, (from, to)| reworded(&text, from, to).unwrap_or(text));
    // Newer versions have options for these commands, so they report one word too many as a bad
    // option. Older ones report a wrong number of arguments.
    match &*words[0].0 {
        b"ZRANK" if words.len() == 4 && text == "ERR syntax error" => {
            "ERR wrong number of arguments for 'zrank' command".into()
        }
        b"PEXPIRE" if words.len() == 4 && text.starts_with("ERR Unsupported option") => {
            "ERR wrong number of arguments for 'pexpire' command".into()
        }
        // Redis 6.2 quotes the arguments in its own way, and Redis 8 leaves out "with args" if the
        // command has none.
        _ if text.starts_with("ERR unknown command") => text
            .replace(", with args beginning with:", "")
            .replace("`,", "'")
            .replace('`', "'")
            .trim_end()
            .into(),
        _ => text,
    }
}

/// Redis 6.2 puts a script's line before an error. Later versions put it last, or leave it out.
fn without_line(text: &str) -> String {
    if text.starts_with("ERR Error running script")
        && let Some((_, rest)) = text.split_once("): @user_script:")
        && let Some((line, error)) = rest.split_once(": ")
    {
        return format!("{} script: on @user_script:{line}.", without_line(error));
    }
    match text.strip_prefix("@user_script: ").and_then(|rest| rest.split_once(": ")) {
        Some((_, error)) => error.strip_prefix('-').map_or(format!("ERR {error}"), Into::into),
        None => text.into(),
    }
}

fn reworded(text: &str, from: &str, to: &str) -> Option<String> {
    let (start, end) = from.split_once('*').unwrap_or((from, ""));
    let (before, rest) = text.split_once(start)?;
    let (any, after) = rest.split_once(end)?;
    Some(format!("{before}{}{after}", to.replace('*', any)))
}
