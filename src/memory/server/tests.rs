//! Tests of the behaviour that `conformance` cannot check by comparing with a real server.

use std::collections::BTreeSet;
use std::time::Duration;

use redis::Value;

use super::{Server, Snapshot};

fn ask(server: &mut Server, millis: u64, words: &[&str]) -> Value {
    let words: Vec<_> = words.iter().map(|word| word.as_bytes()).collect();
    server.command(Duration::from_millis(millis), &words)
}

fn code(reply: &Value) -> Option<&str> {
    if let Value::ServerError(error) = reply { Some(error.code()) } else { None }
}

#[test]
fn a_server_can_move_to_another_thread() {
    fn is_send<T: Send>() {}
    is_send::<Server>();
}

#[test]
fn a_restart_keeps_only_the_data_it_is_given() {
    let mut server = Server::new().unwrap();
    let script = redis::Script::new("return 1");
    ask(&mut server, 0, &["SET", "saved", "", "PX", "100"]);
    let saved = server.snapshot();
    ask(&mut server, 0, &["SET", "unsaved", ""]);
    ask(&mut server, 0, &["EVAL", "return 1", "0"]);
    server.restart(server.snapshot(), true);
    assert_eq!(ask(&mut server, 0, &["EVALSHA", script.get_hash(), "0"]), Value::Int(1));
    server.subscribe(b"channel");

    server.restart(saved, false);
    assert_eq!(ask(&mut server, 40, &["PTTL", "saved"]), Value::Int(60));
    assert_eq!(ask(&mut server, 40, &["EXISTS", "unsaved"]), Value::Int(0));
    assert_eq!(ask(&mut server, 40, &["PUBLISH", "channel", ""]), Value::Int(0));
    assert_eq!(code(&ask(&mut server, 40, &["EVALSHA", script.get_hash(), "0"])), Some("NOSCRIPT"));
    server.restart(Snapshot::default(), false);
    assert_eq!(ask(&mut server, 40, &["EXISTS", "saved"]), Value::Int(0));
}

#[test]
fn a_key_seen_expired_stays_gone_when_the_clock_goes_back() {
    let mut server = Server::new().unwrap();
    ask(&mut server, 0, &["SET", "key", "", "PX", "10"]);
    let seen = [10, 11, 10].map(|now| ask(&mut server, now, &["PTTL", "key"]));
    assert_eq!(seen, [0, -2, -2].map(Value::Int));
}

#[test]
fn subscribers_are_counted() {
    let mut server = Server::new().unwrap();
    server.subscribe(b"channel");
    server.subscribe(b"channel");
    for left in [2, 1, 0, 0] {
        assert_eq!(ask(&mut server, 0, &["PUBLISH", "channel", "hello"]), Value::Int(left));
        assert_eq!(server.take_published().len(), usize::from(left > 0));
        server.unsubscribe(b"channel");
    }
}

#[test]
fn a_scan_lists_each_key_once_while_keys_are_deleted() {
    let mut server = Server::new().unwrap();
    let mut left: BTreeSet<_> = (0..100).map(|number| format!("key{number}")).collect();
    for key in &left {
        ask(&mut server, 0, &["SET", key, ""]);
    }
    let mut cursor = "0".to_owned();
    for _ in 0..15 {
        let page: Vec<String>;
        let reply = ask(&mut server, 0, &["SCAN", &cursor, "COUNT", "7"]);
        (cursor, page) = redis::from_redis_value(reply).unwrap();
        assert!(page.iter().all(|key| left.remove(key)));
        ask(&mut server, 0, &["DEL", &page[0]]);
    }
    assert_eq!((cursor.as_str(), left.len()), ("0", 0));
}

#[test]
fn a_scan_of_a_hash_lists_each_field_once_while_fields_are_deleted() {
    let mut server = Server::new().unwrap();
    let mut left: BTreeSet<_> = (0..100).map(|number| format!("field{number}")).collect();
    for field in &left {
        ask(&mut server, 0, &["HSET", "hash", field, field]);
    }
    let mut cursor = "0".to_owned();
    for _ in 0..15 {
        let page: Vec<(String, String)>;
        let reply = ask(&mut server, 0, &["HSCAN", "hash", &cursor, "COUNT", "7"]);
        (cursor, page) = redis::from_redis_value(reply).unwrap();
        assert!(page.iter().all(|(field, value)| field == value && left.remove(field)));
        ask(&mut server, 0, &["HDEL", "hash", &page[0].0]);
    }
    assert_eq!((cursor.as_str(), left.len()), ("0", 0));
}

#[test]
fn a_broken_request_is_an_error() {
    let mut server = Server::new().unwrap();
    let whole = b"*2\r\n$3\r\nGET\r\n$1\r\na\r\n";
    let cut = (0..whole.len()).map(|end| &whole[..end]);
    let odd: [&[u8]; 4] =
        [b"*0\r\n", b"*-1\r\n", b"*18446744073709551615\r\n", b"*1\r\n$99999999999999999999\r\n"];
    for packed in cut.chain(odd) {
        assert_eq!(code(&server.execute(Duration::ZERO, packed)), Some("ERR"));
    }
    assert_eq!(server.execute(Duration::MAX, whole), Value::Nil);
}

#[test]
fn a_broken_script_is_an_error() {
    let mut server = Server::new().unwrap();
    for script in [
        "local t = {} t[1], t[2] = t, t return t",
        "local function f() return 1 + f() end return f()",
        "error()",
        "error({})",
        "return math.random()",
        "return os.time()",
    ] {
        assert_eq!(code(&ask(&mut server, 0, &["EVAL", script, "0"])), Some("ERR"), "{script}");
    }
}
