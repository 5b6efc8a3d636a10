//! What a status shows of a holder besides its key.

use std::thread;
use std::time::SystemTime;

use quorumlock::{Client, Holder, Loss, NodeErrorKind};

use crate::support::*;

fn holder(client: &Client) -> Holder {
    client.status("job").unwrap().holders()[0].clone()
}

#[test]
fn a_note_lasts_as_long_as_its_lock_and_a_plain_lock_writes_none() {
    let servers = start(1);
    let client = connect(&servers);
    let plain = client.mutex("job").lock().unwrap();
    assert_eq!((holder(&client).fencing_token(), servers[0].keys().len()), (None, 2));
    drop(plain);

    let guard = client.rwlock("job").program("two words").read().unwrap();
    let (token, note) = (guard.fencing_token(), format!("__quorumlock__:note:{}", guard.id()));
    let guard = client.resume(&guard.into_string().unwrap()).unwrap();
    guard.extend(HOUR).unwrap();
    assert!(servers[0].pttl(&note) > 3_500_000);
    assert_eq!(
        (holder(&client).fencing_token(), holder(&client).program()),
        (Some(token), Some("two words"))
    );
    guard.release().unwrap();
    assert!(!servers[0].has(&note));
    mentions(client.mutex("job").program("x".repeat(257)).lock().unwrap_err(), "program");
}

#[test]
fn a_mark_is_told_from_a_holder_and_stays_one_when_broken_gently() {
    let servers = start(3);
    let client = connect(&servers);
    let guard = client.mutex("job").min_hold(HOUR).program("mail").lock().unwrap();
    assert!(!holder(&client).is_min_hold_mark());
    guard.release().unwrap();
    client.force_release("job").run().unwrap();
    let mark = holder(&client);
    assert!(mark.is_min_hold_mark() && !mark.is_broken() && mark.program() == Some("mail"));
}

#[test]
fn the_reason_for_a_break_reaches_the_holder_and_the_status() {
    let servers = start(3);
    let (client, reason) = (connect(&servers), "stuck since\n02:00");
    let guard = client.mutex("job").lease(HOUR).lock().unwrap();
    mentions(client.force_release("job").reason("x".repeat(257)).run().unwrap_err(), "the reason");
    assert!(!client.force_release("job").reason(reason).run().unwrap()[0].is_broken());
    assert!(holder(&client).is_broken() && holder(&client).break_reason() == Some(reason));

    for error in [guard.verify().unwrap_err(), guard.check().unwrap_err()] {
        assert_eq!((error.loss(), error.break_reason()), (Some(Loss::Forced), Some(reason)));
        assert!(!error.is_retryable());
        mentions(error, r"forced its release (stuck since\n02:00)");
    }
}

#[test]
fn a_waiter_shows_since_when_it_has_waited() {
    let servers = start(3);
    let client = connect(&servers);
    let (guard, mutex, before) =
        (client.mutex("job").lock().unwrap(), client.mutex("job"), SystemTime::now());
    let waiter = thread::spawn(move || drop(mutex.lock().unwrap()));
    queued(&client, "job", 1);
    let since = client.status("job").unwrap().waiters()[0].since().unwrap();
    assert!(before - AMPLE < since && since < SystemTime::now() + secs(1));
    drop(guard);
    joined(waiter);
}

#[test]
fn looking_does_not_wait_for_a_frozen_node_to_connect() {
    let servers = start(3);
    servers[1].freeze().unwrap();
    let client = patient(servers.urls())
        .node_timeout(secs(3))
        .connect_timeout(HOUR)
        .lazy(true)
        .connect()
        .unwrap();
    let statuses = promptly(move || [client.status("job").unwrap(), client.peek("job").unwrap()]);
    for status in statuses {
        assert_eq!(status.nodes()[1].error().unwrap().kind(), NodeErrorKind::Timeout);
    }
}

#[test]
fn listing_takes_few_calls_tells_its_progress_and_reads_no_long_value() {
    let servers = start(1);
    let client = connect(&servers);
    servers[0].run(&["EVAL", "for i = 1, 50000 do redis.call('SET', 'data-' .. i, 'x') end", "0"]);
    servers[0].run(&["SETRANGE", "huge", "1000000", "x"]);
    servers[0].run(&["HSET", "hash", "a", "b"]);
    ["huge", "hash"].iter().for_each(|key| servers[0].run(&["EXPIRE", key, "600"]));
    servers[0].add_place("data-1", "ab:1 exclusive 1 host", 1, false);
    servers[0].run(&["EXPIRE", "data-1", "600"]);

    let mut counts = Vec::new();
    let found = client.scan("[dh]*", |count| counts.push(count)).unwrap();
    assert!(counts.len() > 3 && counts.is_sorted() && counts.last() == Some(&50_002));
    assert!(servers[0].calls("scan") < 15 && servers[0].calls("get") < 5);
    assert_eq!(found.iter().map(|lock| lock.waiters().len()).collect::<Vec<_>>(), [1, 0, 0]);
    mentions(&found[1].holders()[0], "hash key");
    mentions(&found[2].holders()[0], "string key");
}
