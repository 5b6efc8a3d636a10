//! The edges of Lua: conversions, errors, and the limits of the sandbox.

use super::pair::{Pair, pack};

const SCRIPTS: &[&str] = &[
    "return",
    "return { 1.9, -1.9, 2^53, -0.0, true, false, 'a\\0\\255', {}, { {} }, type, nil, 3 }",
    "return { { ok = 'OK' }, { ok = 'a\\nb' }, { err = 'NOPERM a\\r\\nb' }, { err = 'bare' } }",
    "return { { err = 1, 5 }, { ok = true }, { err = 'ERR first', ok = 'second', 1 } }",
    "return { #KEYS, #ARGV, KEYS[1], ARGV[1], ARGV[2] }",
    "return { redis.call('GET', 'none') == false, redis.call('MGET', 'none')[1] == false }",
    "return { redis.call('PING').ok, redis.call('SET', 'a', 1).ok, redis.pcall('ZCARD', 'a').err }",
];

/// These are compared only with Redis 7.0, because each version raises errors and spells numbers in
/// its own way.
const SCRIPTS_OF_7_0: &[&str] = &[
    "return { redis.error_reply('a'), redis.error_reply('-A b'), redis.status_reply('c') }",
    "local echoes = {}
     for power = -320, 308, 0.37 do
       if power % 50 < 1 or math.abs(power) < 20 then
         echoes[#echoes + 1] = redis.call('PING', -10 ^ power) .. redis.call('PING', 10 ^ math.floor(power))
       end
     end
     return { echoes, redis.call('PING', 1 / 0), redis.call('PING', 2 ^ 53 - 1), redis.call('PING', 2 ^ 63) }",
    "redis.call('HSET', 1, 2, 3, 4, 5.5, 6, 2 ^ 60) return redis.call('HMGET', 1, 2, 4, 6, 8, 9, 10)",
    "return { redis.pcall(), redis.pcall(nil), redis.pcall(1), redis.pcall('GET', {}), redis.pcall('GET', true) }",
    "return { redis.pcall('DEL', 'a', nil), redis.pcall('DEL', 1, 2, 3, 4, 5, 6, 7, false) }",
    "return { redis.pcall('EVAL', 'return 1', 0), redis.pcall('SCRIPT', 'FLUSH'), redis.pcall('SCRIPT') }",
    "return { { pcall(error, { err = 'A b' }) }, { pcall(error, { 1 }) }, { pcall(math.max, 1, 2) } }",
    "return { xpcall(function() redis.call('NONSENSE') end, function(raised) return raised end) }",
    "local function inner()\n  redis.call('GET')\nend\ninner()",
    "\nerror('plain')",
    "error('ERR coded', 0)",
    "error({ err = 'MINE text' })",
    "return nil + 1",
    "return missing",
    "global = 1",
    "redis.call = nil",
    "return (",
];

#[test]
fn scripts_do_as_on_a_real_server() {
    let mut pair = Pair::start();
    let more = if pair.is_imitated() { SCRIPTS_OF_7_0 } else { &[] };
    for script in SCRIPTS.iter().chain(more) {
        let request = pack(&[b"EVAL", script.as_bytes(), b"1", b"key", b"\xff", b""]);
        pair.repeat(1, |pair| drop(pair.send(&request)));
    }
}

#[test]
fn script_calls_are_checked_as_on_a_real_server() {
    let mut pair = Pair::start();
    let digest = redis::Script::new("return 1").get_hash().to_uppercase();
    for count in ["0", "1", "2", "-1", "x"] {
        for [command, script] in [["EVAL", "return 1"], ["EVALSHA", &digest], ["EVALSHA", "short"]]
        {
            pair.repeat(1, |pair| drop(pair.send(&pack(&[command, script, count, "key"]))));
        }
    }
}
