//! Values on their way into Lua and out of it.
//!
//! An `mlua` handle costs several atomic operations, so the common values go without one: text that
//! is UTF-8 is pushed as `str`, and a command's words are read as `BString`.

use mlua::{Either, IntoLua, Lua, LuaString, Table, Value as LuaValue};
use redis::Value;

use super::number;
use super::reply::{self, Error, Reply};

/// Tables that nest deeper than this probably hold themselves.
const DEEPEST: usize = 100;

pub(super) const NO_WORD: Error =
    Error::Borrowed("ERR Lua redis lib command arguments must be strings or integers");

/// A value for Lua, and what `sandbox.lua` makes of it: see `ERROR`, `STATUS` and `EMPTY` there.
pub(super) type Answer = (Either<String, Item>, Option<u8>);

/// `KEYS` or `ARGV`.
pub(super) fn list(lua: &Lua, words: &[&[u8]]) -> mlua::Result<Table> {
    lua.create_sequence_from(words.iter().map(|&word| match str::from_utf8(word) {
        Ok(text) => Either::Left(text),
        Err(_) => Either::Right(LuaString::wrap(word)),
    }))
}

/// An argument of `redis.call`.
pub(super) fn word(value: &LuaValue) -> Result<Vec<u8>, Error> {
    match value {
        LuaValue::String(text) => Ok(text.as_bytes().to_vec()),
        LuaValue::Integer(whole) => Ok(number::text(*whole as f64).into_bytes()),
        LuaValue::Number(float) => Ok(number::text(*float).into_bytes()),
        _ => Err(NO_WORD),
    }
}

/// A command's reply, for the script that called it.
pub(super) fn answer(reply: Reply) -> Answer {
    match reply {
        Err(text) => (Either::Left(text.into_owned()), Some(1)),
        Ok(Value::Okay) => (Either::Left("OK".into()), Some(2)),
        Ok(Value::SimpleString(text)) => (Either::Left(text), Some(2)),
        Ok(Value::Array(items)) if items.is_empty() => (item(Value::Nil), Some(3)),
        Ok(value) => (item(value), None),
    }
}

fn item(value: Value) -> Either<String, Item> {
    match value {
        Value::BulkString(bytes) => match String::from_utf8(bytes) {
            Ok(text) => Either::Left(text),
            Err(error) => Either::Right(Item(Value::BulkString(error.into_bytes()))),
        },
        value => Either::Right(Item(value)),
    }
}

/// A reply or a part of one. No command nests a status or an error.
pub(super) struct Item(Value);

impl IntoLua for Item {
    fn into_lua(self, lua: &Lua) -> mlua::Result<LuaValue> {
        Ok(match self.0 {
            Value::Int(whole) => LuaValue::Number(whole as f64),
            Value::BulkString(bytes) => LuaValue::String(lua.create_string(bytes)?),
            Value::Array(items) => {
                LuaValue::Table(lua.create_sequence_from(items.into_iter().map(item))?)
            }
            _ => LuaValue::Boolean(false),
        })
    }
}

/// What a script returned, for the client.
pub(super) fn returned(value: LuaValue, depth: usize) -> mlua::Result<Value> {
    Ok(match value {
        LuaValue::Boolean(true) => Value::Int(1),
        LuaValue::Integer(whole) => Value::Int(whole),
        LuaValue::Number(float) if float.abs() < 2f64.powi(63) => Value::Int(float as i64),
        // C leaves this cast undefined, and x86-64 gives this.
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
