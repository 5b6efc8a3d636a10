//! The Lua interpreter, joined to the commands. `sandbox.lua` is its other half.

use mlua::chunk::ChunkMode;
use mlua::state::{GcIncParams, GcMode};
use mlua::{BString, Function, Lua, LuaOptions, MultiValue, RegistryKey, StdLib, Table};
use redis::Value;

use super::state::Shared;
use super::{commands, convert, number, reply};

/// The name under which Redis compiles a script.
const SOURCE: &str = "@user_script";

/// Garbage is collected when the heap has grown to this many percent of what was live.
const GC_PAUSE: i32 = 400;

type Word = Option<BString>;

pub(super) struct Sandbox {
    lua: Lua,
    globals: Table,
    run: Function,
}

impl Sandbox {
    pub(super) fn new(state: &Shared) -> mlua::Result<Sandbox> {
        let lua = Lua::new_with(StdLib::MATH | StdLib::STRING | StdLib::TABLE, LuaOptions::new())?;
        lua.gc_set_mode(GcMode::Incremental(GcIncParams::default().pause(GC_PAUSE)));
        let text = lua.create_function(|_, value| Ok(number::text(value)))?;
        let line = lua.create_function(|lua, ()| Ok(line(lua)))?;
        let (globals, run) = lua.load(include_str!("sandbox.lua")).set_name("@sandbox").call((
            short_call(&lua, state.clone())?,
            long_call(&lua, state.clone())?,
            text,
            line,
        ))?;
        Ok(Sandbox { lua, globals, run })
    }

    pub(super) fn compile(&self, source: &[u8]) -> mlua::Result<RegistryKey> {
        let chunk = self.lua.load(source).set_name(SOURCE).set_mode(ChunkMode::Text);
        self.lua.create_registry_value(chunk.set_environment(self.globals.clone()).into_function()?)
    }

    pub(super) fn run(
        &self,
        script: &RegistryKey,
        digest: &str,
        keys: &[&[u8]],
        arguments: &[&[u8]],
    ) -> mlua::Result<Value> {
        let (keys, arguments) =
            (convert::list(&self.lua, keys)?, convert::list(&self.lua, arguments)?);
        let (result, failed_at): (mlua::Value, Option<u32>) =
            self.run.call((script, keys, arguments))?;
        let Some(line) = failed_at else { return convert::returned(result, 0) };
        let text = result.as_string().map(|text| text.to_string_lossy()).unwrap_or_default();
        Ok(reply::error(&format!("{text} script: {digest}, on {SOURCE}:{line}.")))
    }
}

/// A tuple is read straight off Lua's stack. A word is missing where the script gave no valid one.
fn short_call(lua: &Lua, state: Shared) -> mlua::Result<Function> {
    type Arguments = (usize, Word, Word, Word, Word, Word, Word, Word);
    lua.create_function(move |_, (count, a, b, c, d, e, f, g): Arguments| {
        let mut words: [&[u8]; 7] = [b""; 7];
        for (word, given) in words.iter_mut().zip([&a, &b, &c, &d, &e, &f, &g]).take(count) {
            let Some(given) = given else { return Ok(convert::answer(Err(convert::NO_WORD))) };
            *word = given;
        }
        Ok(convert::answer(commands::call(&mut state.lock(), &words[..count])))
    })
}

fn long_call(lua: &Lua, state: Shared) -> mlua::Result<Function> {
    lua.create_function(move |_, values: MultiValue| {
        let words: Result<Vec<_>, _> = values.iter().map(convert::word).collect();
        Ok(convert::answer(words.and_then(|words| {
            commands::call(&mut state.lock(), &words.iter().map(Vec::as_slice).collect::<Vec<_>>())
        })))
    })
}

/// The line of the script's innermost frame. A function that ends in `return redis.call(…)` has
/// given up its frame, and if no other is left this is 0.
fn line(lua: &Lua) -> usize {
    let line_at = |level| {
        lua.inspect_stack(level, |frame| {
            frame.current_line().filter(|_| frame.source().source.as_deref() == Some(SOURCE))
        })
    };
    (0..).map_while(line_at).flatten().next().unwrap_or(0)
}
