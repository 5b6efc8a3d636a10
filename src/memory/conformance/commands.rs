//! Random commands, well formed and not, sent directly and through Lua.

use fastrand::Rng;

use super::pair::{Pair, pack};

/// A word in lower case stands for one of its [`choices`], and what is in brackets may be left out.
const FORMS: &[&str] = &[
    "GET key",
    "MGET key [key] [key]",
    "SET key text [when] [PX life] [when]",
    "DEL key [key]",
    "EXISTS key [key] [key]",
    "PTTL key",
    "PEXPIRE key life",
    "TYPE key",
    "HGET key text",
    "HMGET key text [text]",
    "HSET key text text [text text]",
    "HDEL key text [text]",
    "HSCAN key 0 [MATCH pattern] COUNT count",
    "ZADD key score text [score text] [score text] [score text]",
    "ZADD key [XX] score text [score text]",
    "ZREM key text [text]",
    "ZSCORE key text",
    "ZCARD key",
    "ZRANK key text",
    "ZRANGE key index index [WITHSCORES]",
    "ZRANGE key index index LIMIT index index",
    "ZRANGEBYSCORE key bound bound [WITHSCORES] [LIMIT index index]",
    "ZRANGEBYSCORE key -Inf +Inf LIMIT index index [WithScores]",
    "ZREMRANGEBYSCORE key bound bound",
    "PUBLISH channel text",
    "PUBSUB NUMSUB [channel] [channel]",
    "PING [channel]",
    "TIME",
    "KEYS pattern",
    "SCAN 0 [MATCH pattern] COUNT count",
    "SCRIPT FLUSH [mode]",
    "NONSENSE [channel] [life]",
];

fn choices(kind: &str) -> &'static [&'static [u8]] {
    match kind {
        "key" => &[b"a", b"b", b"ab", b"a*b", b"c]\\"],
        "text" => &[b"", b"x", b"y", b"xy", b"7", b"-0", b"0.1", b"\xff\0\r\n"],
        "when" => &[b"NX", b"XX", b"nx"],
        "life" => &[b"1", b"3", b"20", b"60000", b"60000", b"0", b"-5", b"9223372036854775807"],
        "score" => &[
            b"0",
            b"-0",
            b"1",
            b"1",
            b"2",
            b"-3",
            b"0.1",
            b".5",
            b"1e-7",
            b"0.00012",
            b"1e17",
            b"inf",
            b"-inf",
            b"-3596000000001",
            b"9007199254740993",
            b"12345678901234567",
            b"1234567.125",
        ],
        "bound" => &[
            b"-inf", b"-inf", b"+inf", b"+inf", b"(inf", b"0", b"(0", b"1", b"(1", b"2", b"-3",
            b"0.1",
        ],
        "index" => {
            &[b"0", b"0", b"1", b"2", b"-1", b"-1", b"-2", b"-9", b"9", b"9223372036854775807"]
        }
        "channel" => &[b"heard", b"unheard"],
        "count" => &[b"1000", b"1000", b"1000", b"0", b"x"],
        "mode" => &[b"SYNC", b"async"],
        "junk" => {
            &[b"", b"junk", b"1.5", b"+1", b"01", b" 1", b"1 ", b"(", b"nan", b"1e999", b"1e-999"]
        }
        _ => panic!("no choices for {kind}"),
    }
}

fn pick(random: &mut Rng, kind: &str) -> Vec<u8> {
    if kind == "pattern" {
        return (0..random.usize(..7))
            .map(|_| *random.choice(b"aabc***?[[]]^-\\").unwrap())
            .collect();
    }
    random.choice(choices(kind)).unwrap().to_vec()
}

fn random_command(random: &mut Rng) -> Vec<Vec<u8>> {
    let form = if random.u8(..) == 0 { "FLUSHALL [mode]" } else { random.choice(FORMS).unwrap() };
    let mut words = Vec::new();
    for (index, part) in form.split(['[', ']']).enumerate() {
        if index % 2 == 0 || random.bool() {
            for word in part.split_whitespace() {
                let is_kind = word.bytes().all(|byte| byte.is_ascii_lowercase());
                words.push(if is_kind { pick(random, word) } else { word.into() });
            }
        }
    }
    // Now and then the command is spoilt, but never a scan. A spoilt scan may still be valid and
    // return only its first page, which differs between servers.
    let spoilt = random.usize(..words.len());
    match random.u8(..30) {
        _ if words[0].ends_with(b"SCAN") => {}
        0 if spoilt > 0 => words.truncate(spoilt),
        1 | 2 if spoilt > 0 => words[spoilt] = pick(random, "junk"),
        3 => words.push(pick(random, "junk")),
        _ => {}
    }
    words
}

/// Each of these scripts runs the command in `ARGV`, and shows what Lua made of the reply.
const SCRIPTS: &[&str] = &[
    "local reply = redis.call(unpack(ARGV))\nreturn reply",
    "local reply = redis.pcall(unpack(ARGV))\nreturn { type(reply), reply }",
    "for i, word in ipairs(ARGV) do ARGV[i] = string.find(word, '^[1-9]%d?%d?$') and word + 0 or word end\nreturn redis.pcall(unpack(ARGV))",
    "redis.pcall('ZREM', KEYS[1], 'nobody')\nreturn redis.pcall(unpack(ARGV))",
    "redis.pcall('PUBLISH', 'heard', KEYS[1])\nreturn redis.pcall(unpack(ARGV))",
];

/// These are compared only with Redis 7.0. Each version has its own form for an error that Lua
/// catches, and its own spelling of fractions and huge numbers.
const SCRIPTS_OF_7_0: &[&str] = &[
    "return { pcall(redis.call, unpack(ARGV)) }",
    "for i, word in ipairs(ARGV) do ARGV[i] = tonumber(word) or word end\nreturn redis.pcall(unpack(ARGV))",
];

fn run(seed: u64, wrap: impl Fn(&Pair, &mut Rng) -> Vec<Vec<u8>>) {
    let names = FORMS.iter().filter_map(|form| form.split(' ').next());
    let mut deniable: Vec<_> = names.filter(|&name| name != "NONSENSE").collect();
    deniable.extend(["EVAL", "EVALSHA"]);
    let (mut pair, mut random) = (Pair::start(), Rng::with_seed(seed));
    pair.subscribe(b"heard");
    pair.repeat(2500, |pair| {
        pair.vary_faults(&mut random, &deniable);
        pair.send(&pack(&[wrap(pair, &mut random), random_command(&mut random)].concat()));
    });
}

#[test]
fn commands_do_as_on_a_real_server() {
    run(1, |_, _| Vec::new());
}

#[test]
fn commands_in_scripts_do_as_on_a_real_server() {
    run(2, |pair, random| {
        let is_of_7_0 = pair.is_imitated() && random.u8(..3) == 0;
        let source = *random.choice(if is_of_7_0 { SCRIPTS_OF_7_0 } else { SCRIPTS }).unwrap();
        let script = redis::Script::new(source);
        let head = match random.u8(..10) {
            // Sent directly, SCRIPT FLUSH makes the next EVALSHA fail.
            0 => return Vec::new(),
            1..5 => ["EVAL", source, "1", "a"],
            _ => ["EVALSHA", script.get_hash(), "1", "a"],
        };
        head.map(Vec::from).into()
    });
}

#[test]
fn patterns_match_as_on_a_real_server() {
    let (mut pair, mut random) = (Pair::start(), Rng::with_seed(3));
    for key in ["", "a", "b", "c", "ab", "aab", "abab", "a*b", "-", "^", "[", "]", "\\", "a]", "?c"]
    {
        pair.send(&pack(&["SET", key, ""]));
    }
    pair.repeat(600, |pair| {
        drop(pair.send(&pack(&[b"KEYS".to_vec(), pick(&mut random, "pattern")])))
    });
}
