//! The Lua interpreter, joined to the commands. `sandbox.lua` is its other half.

use std::ops::Range;

use mlua::chunk::ChunkMode;
use mlua::state::{GcIncParams, GcMode};
use mlua::{Function, Lua, LuaOptions, MultiValue, RegistryKey, StdLib, Table};
use redis::Value;

use super::reply::Reply;
use super::state::SharedState;
use super::{commands, convert, reply};

/// Redis compiles a script under this name, which appears in its errors.
const SOURCE: &str = "@user_script";

/// Garbage is collected when the heap has grown to this many percent of what was live.
const GC_PAUSE: i32 = 400;

/// A Lua interpreter that gives scripts what Redis would give them.
pub(super) struct Sandbox {
    lua: Lua,
    globals: Table,
    run: Function,
}

impl Sandbox {
    pub(super) fn new(state: &SharedState) -> mlua::Result<Sandbox> {
        let lua = Lua::new_with(StdLib::MATH | StdLib::STRING | StdLib::TABLE, LuaOptions::new())?;
        lua.gc_set_mode(GcMode::Incremental(GcIncParams::default().pause(GC_PAUSE)));
        let mut bridge = Bridge::new(state);
        let pcall =
            lua.create_function_mut(move |_, values| Ok(convert::answer(bridge.call(values))))?;
        let mut bridge = Bridge::new(state);
        let attempt = lua.create_function_mut(move |_, values| {
            let reply = bridge.call(values);
            let has_failed = reply.is_err();
            Ok((convert::answer(reply), has_failed))
        })?;
        let line = lua.create_function(|lua, ()| Ok(line(lua)))?;
        let chunk = lua.load(include_str!("sandbox.lua")).set_name("@sandbox");
        let (globals, run) = chunk.call((pcall, attempt, line))?;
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

/// Passes a script's commands to the server. It reuses its buffers from one command to the next.
struct Bridge {
    state: SharedState,
    bytes: Vec<u8>,
    words: Vec<Range<usize>>,
}

impl Bridge {
    fn new(state: &SharedState) -> Bridge {
        Bridge { state: state.clone(), bytes: Vec::new(), words: Vec::new() }
    }

    fn call(&mut self, values: MultiValue) -> Reply {
        self.bytes.clear();
        self.words.clear();
        for value in &values {
            let start = self.bytes.len();
            convert::push_word(&mut self.bytes, value)?;
            self.words.push(start..self.bytes.len());
        }
        let words: Vec<_> = self.words.iter().map(|word| &self.bytes[word.clone()]).collect();
        commands::call(&mut self.state.lock(), &words)
    }
}

/// Returns the line that the script has reached, for an error message. Lua drops the stack frame of
/// a function that ends in `return redis.call(…)`. If the script has no frame left, this is 0.
fn line(lua: &Lua) -> usize {
    let line_at = |level| {
        lua.inspect_stack(level, |frame| {
            frame.current_line().filter(|_| frame.source().source.as_deref() == Some(SOURCE))
        })
    };
    (0..).map_while(line_at).flatten().next().unwrap_or(0)
}
