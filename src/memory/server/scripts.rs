//! The commands on scripts, and the cache of compiled ones.

use mlua::RegistryKey;
use redis::Value;

use super::commands::ScriptVerb;
use super::reply::{ErrorText, Reply};
use super::sandbox::Sandbox;
use super::state::SharedState;
use super::{keys, number};

const NO_SCRIPT: ErrorText = ErrorText::Borrowed("NOSCRIPT No matching script. Please use EVAL.");

/// A script that has been compiled.
struct Script {
    source: String,
    digest: String,
    function: RegistryKey,
    /// `EVALSHA` finds the script only while this is true.
    is_loaded: bool,
}

/// The cache of scripts. Each source is hashed and compiled only once, however often the server
/// forgets it.
pub(super) struct Scripts {
    sandbox: Sandbox,
    known: Vec<Script>,
}

impl Scripts {
    pub(super) fn new(state: &SharedState) -> mlua::Result<Scripts> {
        Ok(Scripts { sandbox: Sandbox::new(state)?, known: Vec::new() })
    }

    pub(super) fn run(&mut self, verb: ScriptVerb, words: &[&[u8]]) -> Reply {
        match verb {
            ScriptVerb::Eval => self.eval(words, Scripts::load),
            ScriptVerb::EvalSha if words[0].len() != 40 => Err(NO_SCRIPT),
            ScriptVerb::EvalSha => self.eval(words, |scripts, digest| scripts.find(digest)),
            ScriptVerb::Flush if keys::is_flush_mode(words) => {
                self.unload();
                Ok(Value::Okay)
            }
            ScriptVerb::Flush => Err("ERR SCRIPT FLUSH only support SYNC|ASYNC option".into()),
        }
    }

    pub(super) fn unload(&mut self) {
        for script in &mut self.known {
            script.is_loaded = false;
        }
    }

    fn eval(
        &mut self,
        words: &[&[u8]],
        index_of: impl FnOnce(&mut Scripts, &[u8]) -> Result<usize, ErrorText>,
    ) -> Reply {
        let count = usize::try_from(number::integer(words[1])?);
        let (keys, arguments) = words[2..]
            .split_at_checked(count.or(Err("ERR Number of keys can't be negative"))?)
            .ok_or("ERR Number of keys can't be greater than number of args")?;
        let index = index_of(self, words[0])?;
        let Script { function, digest, .. } = &self.known[index];
        let reply = self.sandbox.run(function, digest, keys, arguments);
        reply.map_err(|error| format!("ERR {}", message(error)).into())
    }

    fn find(&self, digest: &[u8]) -> Result<usize, ErrorText> {
        let is_it = |script: &Script| script.digest.as_bytes().eq_ignore_ascii_case(digest);
        self.known.iter().position(|script| script.is_loaded && is_it(script)).ok_or(NO_SCRIPT)
    }

    fn load(&mut self, source: &[u8]) -> Result<usize, ErrorText> {
        if let Some(index) = self.known.iter().position(|known| known.source.as_bytes() == source) {
            self.known[index].is_loaded = true;
            return Ok(index);
        }
        let refuse = |cause| format!("ERR Error compiling script (new function): {cause}");
        let text = String::from_utf8(source.to_vec()).map_err(|error| refuse(error.to_string()))?;
        let function = self.sandbox.compile(source).map_err(|error| refuse(message(error)))?;
        let digest = redis::Script::new(&text).get_hash().to_owned();
        self.known.push(Script { source: text, digest, function, is_loaded: true });
        Ok(self.known.len() - 1)
    }
}

fn message(error: mlua::Error) -> String {
    match error {
        mlua::Error::SyntaxError { message, .. } | mlua::Error::RuntimeError(message) => message,
        error => error.to_string(),
    }
}
