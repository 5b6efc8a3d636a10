//! Requests as arguments of the batch script, and its replies as answers.

use std::sync::LazyLock;
use std::time::Duration;

use redis::{Cmd, Value};
use uuid::Uuid;

use super::fault::Fault;
use super::request::{Answer, Op, Refusal, Request};
use crate::clock;
use crate::keys::Keys;

const SCRIPT: &str = concat!(
    include_str!("../lua/common.lua"),
    include_str!("../lua/acquire.lua"),
    include_str!("../lua/extend.lua"),
    include_str!("../lua/release.lua"),
    include_str!("../lua/identify.lua"),
    include_str!("../lua/batch.lua"),
);

static DIGEST: LazyLock<String> =
    LazyLock::new(|| redis::Script::new(SCRIPT).get_hash().to_owned());

/// One call of the batch script.
pub(super) struct Call<'a> {
    names: &'a Keys,
    keys: Cmd,
    arguments: Cmd,
}

impl<'a> Call<'a> {
    pub(super) fn new(names: &'a Keys) -> Call<'a> {
        let mut keys = Cmd::new();
        keys.arg(names.counters());
        Call { names, keys, arguments: Cmd::new() }
    }

    pub(super) fn of<'r>(
        names: &'a Keys,
        node: usize,
        requests: impl Iterator<Item = &'r Request>,
    ) -> Call<'a> {
        let mut call = Call::new(names);
        requests.for_each(|request| call.push(node, request));
        call
    }

    pub(super) fn identify(names: &'a Keys) -> Call<'a> {
        let mut call = Call::new(names);
        call.arguments.arg("i").arg(Uuid::new_v4().simple().to_string());
        call
    }

    fn push(&mut self, node: usize, request: &Request) {
        let claim = &*request.claim;
        let (value, counter) = (&claim.value, claim.key.counter);
        self.keys.arg(&claim.key.bytes);
        match request.op {
            Op::Acquire { lease, proposal } => {
                self.arguments.arg(("a", value, clock::millis(lease), counter, proposal));
            }
            Op::Record { token } => {
                self.arguments.arg(("t", value, counter, token));
            }
            Op::Extend { lease } => {
                self.keys.arg(self.names.tombstone(claim.id));
                self.arguments.arg(("e", value, clock::millis(lease)));
            }
            Op::Release { not_before } => {
                let hold = not_before.map_or(0, |moment| clock::millis(moment.left()));
                if claim.is_doubtful(node) {
                    self.keys.arg(self.names.tombstone(claim.id));
                    self.arguments.arg(("b", value, hold, clock::millis(claim.longest_lease())));
                } else {
                    self.arguments.arg(("r", value, hold));
                }
            }
        }
    }

    /// The call for a server that has the script.
    pub(super) fn by_digest(&self) -> Vec<u8> {
        self.pack("EVALSHA", &DIGEST)
    }

    /// The call for a server that has not. It loads the script, and needs no right to `SCRIPT`.
    pub(super) fn with_source(&self) -> Vec<u8> {
        self.pack("EVAL", SCRIPT)
    }

    fn pack(&self, command: &str, script: &str) -> Vec<u8> {
        let mut whole = redis::cmd(command);
        whole.arg(script).arg(self.keys.args_iter().len());
        for part in self.keys.args_iter().chain(self.arguments.args_iter()) {
            if let redis::Arg::Simple(bytes) = part {
                whole.arg(bytes);
            }
        }
        whole.get_packed_command()
    }
}

/// Reads the reply to one operation.
pub(super) fn answer(op: Op, reply: Value) -> Answer {
    let answer = match (op, reply) {
        (_, Value::ServerError(error)) => Some(Answer::Failed(Fault::from(&error))),
        (Op::Acquire { .. }, Value::Int(counter @ 0..0x20_0000_0000_0000)) => {
            Some(Answer::Granted(counter.unsigned_abs()))
        }
        (Op::Acquire { .. }, reply) => refusal(reply).map(Answer::Refused),
        (_, Value::Int(0)) => Some(Answer::Gone),
        (_, Value::Int(1)) => Some(Answer::Kept),
        (Op::Extend { .. }, Value::Int(2)) => Some(Answer::Retaken),
        _ => None,
    };
    answer.unwrap_or_else(|| Answer::Failed(Fault::protocol()))
}

fn refusal(reply: Value) -> Option<Refusal> {
    let (key_type, value, left_ms): (String, Vec<u8>, i64) = redis::from_redis_value(reply).ok()?;
    let expires_in = u64::try_from(left_ms).ok().map(Duration::from_millis);
    Some(Refusal { key_type, value, expires_in })
}
