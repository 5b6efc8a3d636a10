//! Converting values on their way into Lua and out of it.
//!
//! Text that is UTF-8 is passed as a Rust string. That is quicker than making a `LuaString` first,
//! which costs several atomic operations.

use mlua::{Either, IntoLua, Lua, LuaString, Table, Value as LuaValue};
use redis::Value;

use super::number;
use super::reply::{self, ErrorText, Reply};

/// A table that nests deeper than this is refused, because it probably contains itself.
const DEEPEST: usize = 100;

/// Makes the table `KEYS` or `ARGV`.
pub(super) fn list(lua: &Lua, words: &[&[u8]]) -> mlua::Result<Table> {
    lua.create_sequence_from(words.iter().map(|&word| match str::from_utf8(word) {
        Ok(text) => Either::Left(text),
        Err(_) => Either::Right(LuaString::wrap(word)),
    }))
}

/// Appends an argument of `redis.call`.
pub(super) fn push_word(bytes: &mut Vec<u8>, value: &LuaValue) -> Result<(), ErrorText> {
    match value {
        LuaValue::String(text) => bytes.extend_from_slice(&text.as_bytes()),
        LuaValue::Integer(whole) => bytes.extend_from_slice(number::text(*whole as f64).as_bytes()),
        LuaValue::Number(float) => bytes.extend_from_slice(number::text(*float).as_bytes()),
        _ => return Err("ERR Lua redis lib command arguments must be strings or integers".into()),
    }
    Ok(())
}

/// Converts a command's reply for the script that called it.
pub(super) fn answer(reply: Reply) -> Either<String, LuaReply> {
    reply.map_or_else(|text| Either::Right(LuaReply(Err(text))), item)
}

fn item(value: Value) -> Either<String, LuaReply> {
    match value {
        Value::BulkString(bytes) => match String::from_utf8(bytes) {
            Ok(text) => Either::Left(text),
            Err(error) => Either::Right(LuaReply(Ok(Value::BulkString(error.into_bytes())))),
        },
        value => Either::Right(LuaReply(Ok(value))),
    }
}

/// A reply, or a part of one, that can be turned into a Lua value.
pub(super) struct LuaReply(Reply);

impl IntoLua for LuaReply {
    fn into_lua(self, lua: &Lua) -> mlua::Result<LuaValue> {
        let table = |field: &str, text: &str| lua.create_table_from([(field, text)]);
        Ok(match self.0 {
            Ok(Value::Int(whole)) => LuaValue::Number(whole as f64),
            Ok(Value::BulkString(bytes)) => LuaValue::String(lua.create_string(bytes)?),
            Ok(Value::Array(items)) => {
                LuaValue::Table(lua.create_sequence_from(items.into_iter().map(item))?)
            }
            Ok(Value::Okay) => LuaValue::Table(table("ok", "OK")?),
            Ok(Value::SimpleString(text)) => LuaValue::Table(table("ok", &text)?),
            Ok(_) => LuaValue::Boolean(false),
            Err(text) => LuaValue::Table(table("err", &text)?),
        })
    }
}

/// Converts what a script returned into the client's reply.
pub(super) fn returned(value: LuaValue, depth: usize) -> mlua::Result<Value> {
    Ok(match value {
        LuaValue::Boolean(true) => Value::Int(1),
        LuaValue::Integer(whole) => Value::Int(whole),
        LuaValue::Number(float) if float.abs() < 2f64.powi(63) => Value::Int(float as i64),
        // C leaves the cast of a number that is out of range undefined. Redis on x86-64 gives this
        // value.
        LuaValue::Number(_) => Value::Int(i64::MIN),
        LuaValue::String(text) => reply::bulk(&text.as_bytes()),
        LuaValue::Table(_) if depth == DEEPEST => {
            return Err(mlua::Error::runtime("reached lua stack limit"));
        }
        LuaValue::Table(table) => {
            if let LuaValue::String(text) = table.raw_get("err")? {
                reply::error(&text.to_string_lossy())
            } else if let LuaValue::String(text) = table.raw_get("ok")? {
                reply::status(&text.to_string_lossy())
            } else {
                let items = table.sequence_values().map(|item| returned(item?, depth + 1));
                Value::Array(items.collect::<mlua::Result<_>>()?)
            }
        }
        _ => Value::Nil,
    })
}
