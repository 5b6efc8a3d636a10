//! A real server and a memory server that are sent the same requests.
//!
//! The real server reads its clock before and after each request, and the memory server is given
//! the first reading. If both readings lie in one millisecond, the servers must agree exactly, even
//! on expiries. Otherwise the request proves nothing, and the real server's keys are copied to the
//! memory server so that the next request starts from the same data.

use std::ops::RangeInclusive;
use std::time::Duration;

use redis::{Connection, Value, cmd};

use super::contents::{Contents, DUMP, Printable, read, time};
use super::dialect::Dialect;
use crate::memory::server::Server;
use crate::testing;

const TIMEOUT: Duration = Duration::from_secs(60);

/// The two servers under comparison.
pub(super) struct Pair {
    memory: Server,
    /// This connection signs in as the user `tested` for each request that is compared. In between
    /// it is the default user, to whom the ACL denies nothing.
    real: Connection,
    listener: Connection,
    dialect: Dialect,
    denied: Vec<&'static str>,
    is_out_of_memory: bool,
    now: Duration,
    compared: usize,
    _process: testing::Server,
}

pub(super) fn pack(words: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut command = redis::Cmd::new();
    for word in words {
        command.arg(word.as_ref());
    }
    command.get_packed_command()
}

impl Pair {
    pub(super) fn start() -> Pair {
        let process = testing::Server::start().unwrap();
        let connect = || {
            let connection = redis::Client::open(process.url()).unwrap().get_connection().unwrap();
            connection.set_read_timeout(Some(TIMEOUT)).unwrap();
            connection
        };
        let mut pair = Pair {
            memory: Server::new().unwrap(),
            real: connect(),
            listener: connect(),
            dialect: Dialect::of(&cmd("INFO").arg("server").query(&mut connect()).unwrap()),
            denied: Vec::new(),
            is_out_of_memory: false,
            now: Duration::ZERO,
            compared: 0,
            _process: process,
        };
        pair.deny(&[]);
        pair.memory.set_info(Some(cmd("INFO").arg("server").query(&mut pair.real).unwrap()));
        // The real server starts with a voucher in a key, which the memory server does not have.
        cmd("FLUSHALL").exec(&mut pair.real).unwrap();
        pair
    }

    /// Returns the real server's clock at the last request.
    pub(super) fn now(&self) -> Duration {
        self.now
    }

    /// Returns whether the real server is of the version that the memory server imitates.
    pub(super) fn is_imitated(&self) -> bool {
        self.dialect == Dialect::Imitated
    }

    pub(super) fn denies(&self, command: &str) -> bool {
        self.denied.contains(&command)
    }

    /// Returns what `INFO` gives as the id of both servers.
    pub(super) fn run_id(&mut self) -> String {
        let info: redis::InfoDict = cmd("INFO").arg("server").query(&mut self.real).unwrap();
        info.get("run_id").unwrap()
    }

    /// Calls `step` until `count` more requests have been compared.
    pub(super) fn repeat(&mut self, count: usize, mut step: impl FnMut(&mut Pair)) {
        let goal = self.compared + count;
        for _ in 0..100 * count + 1000 {
            step(self);
            if self.compared >= goal {
                return;
            }
        }
        panic!("the real server hardly ever ran a request within a millisecond");
    }

    pub(super) fn subscribe(&mut self, channel: &[u8]) {
        self.listener.send_packed_command(&pack(&[b"SUBSCRIBE", channel])).unwrap();
        self.listener.recv_response().unwrap();
        self.memory.subscribe(channel);
    }

    /// Now and then, starts or ends a lack of memory, or the denial of some of `commands`.
    pub(super) fn vary_faults(&mut self, random: &mut fastrand::Rng, commands: &[&'static str]) {
        if random.u8(..20) == 0 {
            self.is_out_of_memory = random.u8(..5) == 0;
            let limit = u8::from(self.is_out_of_memory);
            cmd("CONFIG").arg("SET").arg("maxmemory").arg(limit).exec(&mut self.real).unwrap();
            let count = if random.u8(..4) == 0 { random.usize(1..4) } else { 0 };
            self.deny(&random.choose_multiple(commands.iter().copied(), count));
        }
    }

    fn deny(&mut self, commands: &[&'static str]) {
        let mut rules = cmd("ACL");
        rules.arg(&["SETUSER", "tested", "on", "nopass", "~*", "&*", "+@all"]);
        for command in commands {
            rules.arg(format!("-{command}"));
        }
        rules.exec(&mut self.real).unwrap();
        self.denied = commands.to_vec();
    }

    /// Sends a request to both servers, and returns the real one's reply.
    pub(super) fn send(&mut self, packed: &[u8]) -> Value {
        let (reply, span, dump) = self.ask_real(packed);
        let messages = self.real_messages();
        let (contents, dumped) = Contents::of_real(dump);
        self.now = *span.start();

        self.memory.deny(&self.denied);
        self.memory.set_out_of_memory(self.is_out_of_memory);
        let words: Vec<Printable> = read(redis::parse_redis_value(packed).unwrap());
        let translated = self.dialect.request(&words).map(|words| pack(&words));
        let our_reply = self.memory.execute(self.now, translated.as_deref().unwrap_or(packed));
        let our_messages = self.memory.take_published();
        self.memory.deny(&[]);
        self.memory.set_out_of_memory(false);

        // A script may round the time down or up. Both must give the same result all through the
        // request, so the request must also not begin exactly on a millisecond.
        let just_before = self.now - Duration::from_micros(1);
        if just_before.as_millis() != span.end().as_millis() || span.is_empty() {
            contents.copy_to(&mut self.memory);
            return reply;
        }
        let case = format_args!(
            "{words:?}, denied {:?}, out of memory {}",
            self.denied, self.is_out_of_memory
        );
        let lists_keys = words.iter().any(|word| matches!(&*word.0, b"KEYS" | b"SCAN"));
        let lists_fields = words.iter().any(|word| word.0 == b"HSCAN");
        let has_both_faults = self.is_out_of_memory && !self.denied.is_empty();
        let normalized = |reply| {
            let reply = self.dialect.reply(reply, &words, has_both_faults);
            normalize(sort_pages(reply, lists_fields), &span, lists_keys)
        };
        assert_eq!(normalized(our_reply), normalized(reply.clone()), "the reply to {case}");
        assert_eq!(our_messages, messages, "the messages of {case}");
        let ours = Contents::of_memory(&mut self.memory, self.now);
        let live = |contents: Contents| contents.live_at(dumped).with_common_scores(self.dialect);
        assert_eq!(live(ours), live(contents), "the keys after {case}");
        self.compared += 1;
        reply
    }

    /// Sends a request to the real server. Returns the reply, the times between which it ran, and
    /// the server's keys afterwards.
    fn ask_real(&mut self, packed: &[u8]) -> (Value, RangeInclusive<Duration>, Value) {
        let requests: [&[u8]; 6] = [
            &pack(&["TIME"]),
            &pack(&["AUTH", "tested", "any"]),
            packed,
            &pack(&["AUTH", "default", "any"]),
            &pack(&["TIME"]),
            &pack(&["EVAL", DUMP, "0"]),
        ];
        self.real.send_packed_command(&requests.concat()).unwrap();
        let [before, _, reply, _, after, dump] =
            requests.map(|_| self.real.recv_response().unwrap());
        (reply, time(before)..=time(after), dump)
    }

    /// Collects the real server's messages up to the reply to a `PING`, which follows every message
    /// that was published before it.
    fn real_messages(&mut self) -> Vec<(Vec<u8>, Vec<u8>)> {
        self.listener.send_packed_command(&pack(&["PING"])).unwrap();
        let next = || {
            let parts = self.listener.recv_response().unwrap().into_sequence().ok()?;
            let [_, channel, payload] = parts.try_into().ok()?;
            Some((read(channel), read(payload)))
        };
        std::iter::from_fn(next).collect()
    }
}

/// Sorts the pages of `HSCAN` and of the script's `scan`, because each server lists them in an
/// order of its own.
fn sort_pages(reply: Value, lists_fields: bool) -> Value {
    let Value::Array(mut items) = reply else { return reply };
    match &mut items[..] {
        [Value::BulkString(cursor), Value::Array(page)] if lists_fields && cursor == b"0" => {
            page.as_chunks_mut::<2>().0.sort_by_cached_key(|pair| format!("{pair:?}"));
        }
        [
            Value::BulkString(_),
            Value::BulkString(_),
            Value::BulkString(text),
            Value::Array(found),
        ] => {
            let words: Vec<_> = text.split_inclusive(|&byte| byte == b' ').collect();
            let mut counters: Vec<_> = words.chunks(2).map(<[_]>::concat).collect();
            counters.sort();
            *text = counters.concat();
            found.sort_by_cached_key(|witness| format!("{witness:?}"));
        }
        _ => items = items.into_iter().map(|item| sort_pages(item, lists_fields)).collect(),
    }
    Value::Array(items)
}

/// Removes harmless differences from a reply. Any time within `span` becomes the start of `span`,
/// and a list of keys is sorted.
fn normalize(reply: Value, span: &RangeInclusive<Duration>, lists_keys: bool) -> Value {
    let is_now = |micros| span.contains(&Duration::from_micros(micros));
    let start = Value::Int(span.start().as_micros() as i64);
    match reply {
        Value::Int(micros @ 0..) if is_now(micros.unsigned_abs()) => start,
        Value::Array(items) => {
            if let [Value::BulkString(_), Value::BulkString(_)] = items[..]
                && let Ok((seconds, micros @ ..1_000_000)) =
                    redis::from_redis_value::<(u32, u64)>(Value::Array(items.clone()))
                && is_now(u64::from(seconds) * 1_000_000 + micros)
            {
                return start;
            }
            let mut items: Vec<_> =
                items.into_iter().map(|item| normalize(item, span, lists_keys)).collect();
            if lists_keys {
                items.sort_by_cached_key(|item| format!("{item:?}"));
            }
            Value::Array(items)
        }
        reply => reply,
    }
}
