//! Replies, and the errors that several commands give.

use std::borrow::Cow;

use redis::Value;

/// An error's code and text.
pub(super) type ErrorText = Cow<'static, str>;

/// The result of one command.
pub(super) type Reply = Result<Value, ErrorText>;

pub(super) const SYNTAX: ErrorText = Cow::Borrowed("ERR syntax error");
pub(super) const WRONG_TYPE: ErrorText =
    Cow::Borrowed("WRONGTYPE Operation against a key holding the wrong kind of value");

pub(super) fn wrong_arity(command: &str) -> ErrorText {
    format!("ERR wrong number of arguments for '{command}' command").into()
}

pub(super) fn bulk(bytes: &[u8]) -> Value {
    Value::BulkString(bytes.to_vec())
}

pub(super) fn count(count: usize) -> Value {
    Value::Int(count as i64)
}

pub(super) fn status(text: &str) -> Value {
    if text == "OK" { Value::Okay } else { Value::SimpleString(one_line(text)) }
}

/// Makes an error reply by parsing its text, because only the `redis` crate's parser can make a
/// `ServerError`.
pub(super) fn error(text: &str) -> Value {
    redis::parse_redis_value(format!("-{}\r\n", one_line(text)).as_bytes()).unwrap_or(Value::Nil)
}

fn one_line(text: &str) -> String {
    text.replace(['\r', '\n'], " ")
}
