//! The table of commands, and the checks that come before any of them runs.

use std::ops::RangeInclusive;

use redis::Value;

use super::reply::{ErrorText, Reply, bulk, status, wrong_arity};
use super::state::ServerState;
use super::{hashes, keys, pubsub, sorted_sets, strings};

/// The function that runs a command. It gets the words after the command's name. Their number has
/// been checked against the table, so it can index them.
type Handler = fn(&mut ServerState, &[&[u8]]) -> Reply;

/// What a command works on: the data, or the scripts.
#[derive(Clone, Copy)]
pub(super) enum Action {
    Data(Handler),
    Script(ScriptVerb),
}

/// The commands on scripts.
#[derive(Clone, Copy)]
pub(super) enum ScriptVerb {
    Eval,
    EvalSha,
    Flush,
}

/// Who has sent a command.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum SentBy {
    Client,
    Script,
}

/// What a command does to the data, which decides whether it may run while memory is short.
#[derive(PartialEq)]
enum Effect {
    Reads,
    Writes,
    /// It writes, and may need memory.
    Grows,
}

/// One row of the table of commands.
struct Command {
    name: &'static str,
    subcommand: Option<&'static str>,
    arguments: RangeInclusive<usize>,
    effect: Effect,
    action: Action,
}

const MANY: usize = usize::MAX;

/// The table is searched in order, so the commonest commands come first.
static COMMANDS: [Command; 32] = {
    use Effect::{Grows, Reads, Writes};
    [
        script("evalsha", 2..=MANY, ScriptVerb::EvalSha),
        data("get", 1..=1, Reads, strings::get),
        data("zrangebyscore", 3..=MANY, Reads, sorted_sets::zrangebyscore),
        data("exists", 1..=MANY, Reads, keys::exists),
        data("time", 0..=0, Reads, time),
        data("set", 2..=MANY, Grows, strings::set),
        data("hmget", 2..=MANY, Reads, hashes::hmget),
        data("hset", 3..=MANY, Grows, hashes::hset),
        data("mget", 1..=MANY, Reads, strings::mget),
        data("del", 1..=MANY, Writes, keys::del),
        data("pttl", 1..=1, Reads, keys::pttl),
        data("pexpire", 2..=MANY, Writes, keys::pexpire),
        data("hget", 2..=2, Reads, hashes::hget),
        data("hdel", 2..=MANY, Writes, hashes::hdel),
        data("hscan", 2..=MANY, Reads, hashes::hscan),
        data("zadd", 3..=MANY, Grows, sorted_sets::zadd),
        data("zrange", 3..=MANY, Reads, sorted_sets::zrange),
        data("zscore", 2..=2, Reads, sorted_sets::zscore),
        data("zrem", 2..=MANY, Writes, sorted_sets::zrem),
        data("zcard", 1..=1, Reads, sorted_sets::zcard),
        data("zrank", 2..=2, Reads, sorted_sets::zrank),
        data("zremrangebyscore", 3..=3, Writes, sorted_sets::zremrangebyscore),
        data("publish", 2..=2, Reads, pubsub::publish),
        data("type", 1..=1, Reads, keys::type_of),
        script("eval", 2..=MANY, ScriptVerb::Eval),
        data("ping", 0..=MANY, Reads, ping),
        data("info", 0..=MANY, Reads, info),
        data("scan", 1..=MANY, Reads, keys::scan),
        data("keys", 1..=1, Reads, keys::keys),
        data("flushall", 0..=MANY, Writes, keys::flushall),
        Command { subcommand: Some("numsub"), ..data("pubsub", 1..=MANY, Reads, pubsub::numsub) },
        Command { subcommand: Some("flush"), ..script("script", 1..=MANY, ScriptVerb::Flush) },
    ]
};

const fn data(
    name: &'static str,
    arguments: RangeInclusive<usize>,
    effect: Effect,
    handler: Handler,
) -> Command {
    Command { name, subcommand: None, arguments, effect, action: Action::Data(handler) }
}

const fn script(name: &'static str, arguments: RangeInclusive<usize>, verb: ScriptVerb) -> Command {
    Command {
        name,
        subcommand: None,
        arguments,
        effect: Effect::Reads,
        action: Action::Script(verb),
    }
}

fn find(name: &[u8]) -> Option<&'static Command> {
    COMMANDS.iter().find(|command| command.name.as_bytes().eq_ignore_ascii_case(name))
}

/// Checks that the command may run, with the checks in the same order as in Redis. Returns what to
/// do, and with which words.
pub(super) fn admit<'a>(
    state: &mut ServerState,
    words: &'a [&'a [u8]],
    sent_by: SentBy,
) -> Result<(Action, &'a [&'a [u8]]), ErrorText> {
    let refuse = |rejected: Rejected| Err(rejected.text(words, sent_by));
    let [name, arguments @ ..] = words else { return refuse(Rejected::Empty) };
    let Some(command) = find(name) else { return refuse(Rejected::Unknown) };
    if !command.arguments.contains(&arguments.len()) {
        return refuse(Rejected::Arity(command));
    }
    let arguments = match command.subcommand {
        None => arguments,
        Some(name) if name.as_bytes().eq_ignore_ascii_case(arguments[0]) => &arguments[1..],
        Some(_) => return refuse(Rejected::UnknownSubcommand(command)),
    };
    // The ACL is skipped here, because `call` refuses these commands to a script in any case.
    if sent_by == SentBy::Script && matches!(command.action, Action::Script(_)) {
        return Ok((command.action, arguments));
    }
    if state.denied.iter().any(|denied| denied.eq_ignore_ascii_case(command.name)) {
        return refuse(Rejected::Denied(command));
    }
    if command.effect == Effect::Grows && state.is_out_of_memory && !state.has_written {
        return Err("OOM command not allowed when used memory > 'maxmemory'.".into());
    }
    state.has_written |= command.effect != Effect::Reads;
    Ok((command.action, arguments))
}

/// Runs a command for a script.
pub(super) fn call(state: &mut ServerState, words: &[&[u8]]) -> Reply {
    match admit(state, words, SentBy::Script)? {
        (Action::Data(handler), arguments) => handler(state, arguments),
        (Action::Script(_), _) => Err("ERR This Redis command is not allowed from script".into()),
    }
}

/// Why a command may not run.
enum Rejected {
    Empty,
    Unknown,
    UnknownSubcommand(&'static Command),
    Arity(&'static Command),
    Denied(&'static Command),
}

impl Rejected {
    #[cold]
    fn text(self, words: &[&[u8]], sent_by: SentBy) -> ErrorText {
        if sent_by == SentBy::Script {
            return ErrorText::Borrowed(match self {
                Rejected::Empty => {
                    "ERR Please specify at least one argument for this redis lib call"
                }
                Rejected::Unknown | Rejected::UnknownSubcommand(_) => {
                    "ERR Unknown Redis command called from script"
                }
                Rejected::Arity(_) => "ERR Wrong number of args calling Redis command from script",
                Rejected::Denied(_) => {
                    "ERR The user executing the script can't run this command or subcommand"
                }
            });
        }
        let quote = |word: &[u8], most: usize| {
            format!("'{}'", String::from_utf8_lossy(&word[..word.len().min(most)]))
        };
        match self {
            Rejected::Empty => "ERR Protocol error: empty command".into(),
            Rejected::Unknown => {
                let mut shown = String::new();
                for word in &words[1..] {
                    let Some(room @ 1..) = 128usize.checked_sub(shown.len()) else { break };
                    shown += &(quote(word, room) + " ");
                }
                let name = quote(words[0], 128);
                format!("ERR unknown command {name}, with args beginning with: {shown}").into()
            }
            Rejected::UnknownSubcommand(command) => {
                let (subcommand, name) = (quote(words[1], 128), command.name.to_uppercase());
                format!("ERR unknown subcommand {subcommand}. Try {name} HELP.").into()
            }
            Rejected::Arity(command) => wrong_arity(command.name),
            Rejected::Denied(Command { name, subcommand, .. }) => {
                let name = subcommand.map_or(name.to_string(), |sub| format!("{name}|{sub}"));
                format!("NOPERM this user has no permissions to run the '{name}' command").into()
            }
        }
    }
}

fn ping(_: &mut ServerState, words: &[&[u8]]) -> Reply {
    match words {
        [] => Ok(status("PONG")),
        [message] => Ok(bulk(message)),
        _ => Err(wrong_arity("ping")),
    }
}

fn info(state: &mut ServerState, _: &[&[u8]]) -> Reply {
    let text = state.info.as_ref().ok_or("ERR this server has no INFO")?;
    Ok(bulk(text.as_bytes()))
}

fn time(state: &mut ServerState, _: &[&[u8]]) -> Reply {
    let parts = [state.now.as_secs(), state.now.subsec_micros().into()];
    Ok(Value::Array(parts.map(|part| Value::BulkString(part.to_string().into_bytes())).into()))
}
