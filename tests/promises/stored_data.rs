//! What earlier releases stored keeps its meaning.
//!
//! The samples follow `docs/keys.md` as it was when each format came. Add a sample for a new
//! format, and never change one to make a test pass: servers still hold such data.

use std::time::SystemTime;

use quorumlock::testing::Servers;
use quorumlock::{Client, Mode, Reason, RestartPolicy, RunState};

use crate::support::*;

const PREFIX: &str = "app:";
const FENCE: &str = "app:__quorumlock__:fence";
const HOUR_MS: &str = "3600000";

/// The holders of `job`, `table` and the second slot of `pool`.
const WRITER: &str = "ql1 0123456789abcdef0123456789abcdef 1700000000123 42 web-1 nightly run";
const READER: &str = "ql1 11111111111111111111111111111111 1700000000456 43 web-2";
const PERMIT: &str = "1 ql1 22222222222222222222222222222222 1700000000789 44 web-3";

/// Each holder's name, token and guard string.
const GUARDS: [(&str, u64, &str); 3] = [
    (
        "job",
        7,
        "qlg1.7.3600000.1.0...exclusive.YXBwOg.cWwxIDAxMjM0NTY3ODlhYmNkZWYwMTIzNDU2Nzg5YWJjZGVmIDE3MDAwMDAwMDAxMjMgNDIgd2ViLTEgbmlnaHRseSBydW4.am9i..end",
    ),
    (
        "table",
        8,
        "qlg1.8.3600000.1.0...readers.YXBwOg.cWwxIDExMTExMTExMTExMTExMTExMTExMTExMTExMTExMTExIDE3MDAwMDAwMDA0NTYgNDMgd2ViLTI.dGFibGU..end",
    ),
    (
        "pool",
        9,
        "qlg1.9.3600000.1.0...permits=2.YXBwOg.MSBxbDEgMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIgMTcwMDAwMDAwMDc4OSA0NCB3ZWItMw.cG9vbA..end",
    ),
];

/// The counter of `app:job`. It is ahead of any clock, so only reading it gives a higher token.
const FIELD: &str = "2143";
const COUNTER: u64 = 8_000_000_000_000_000;

const STAMP: &str = "fedcba9876543210fedcba9876543210 1700000000000 ------------------";

const FINISHED: &str = "qlr1\n\
    12 succeeded 1f 1700000002000 1700000002001 1700000003000 0 42 web-1\n\
    11 failed 2e 1700000001000 1700000001001 1700000001500 3 43 web-2\n\
    10 started 3d 1700000000000 1700000000001 0 33333333333333333333333333333333 44 web-3\n";
/// A record with marks, as a field of the hash holds it.
const MARKED: &str = "10700000000000 10700000000000 9000000000000 00000000 qlr2\n\
    13 failed 4c 1700000004000 1700000004001 1700000005000 137 42 web-1 zone=Asia/Tokyo list=1 failures=2,12 reason=signal:9\n\
    12 succeeded 1f 1700000002000 1700000002001 1700000003000 0 42 web-1\n\
    12 forgotten 1\n13 checkpoint 1 cm93IDUwMA\n";
const UNFINISHED: &str =
    "qlr1\n11 failed 2e 1700000001000 1700000001001 1700000001500 - 43 web-2\n";

fn store(servers: &Servers, command: &[&str]) {
    servers.iter().for_each(|server| server.run(command));
}

fn client(servers: &Servers) -> Client {
    patient(servers.urls()).prefix(PREFIX).connect().unwrap()
}

/// Three servers on which each of the holders has its lock for an hour.
fn with_locks() -> Servers {
    let servers = start(3);
    let (seconds, _): (u64, u64) = servers[0].query(&["TIME"]);
    let expiry = (1000 * (seconds + 3600)).to_string();
    store(&servers, &["SET", "app:job", WRITER, "PX", HOUR_MS]);
    for (name, marker, holder) in
        [("table", "ql1 readers", READER), ("pool", "ql1 permits=2", PERMIT)]
    {
        let (key, shares) = (format!("app:{name}"), format!("app:__quorumlock__:shares:{name}"));
        store(&servers, &["SET", &key, marker, "PXAT", &expiry]);
        store(&servers, &["ZADD", &shares, &expiry, holder]);
        store(&servers, &["PEXPIREAT", &shares, &expiry]);
    }
    servers
}

#[test]
fn stored_locks_exclude_and_share_as_they_did() {
    let servers = with_locks();
    let client = client(&servers);
    for name in ["job", "table", "pool"] {
        assert!(client.mutex(name).try_lock().unwrap_err().is_busy(), "{name}");
    }
    assert!(client.rwlock("job").try_read().unwrap_err().is_busy());

    client.rwlock("table").try_read().unwrap().release().unwrap();
    assert!(client.rwlock("table").try_write().unwrap_err().is_busy());

    let pool = client.semaphore("pool", 2);
    let last = pool.try_lock().unwrap();
    assert_eq!(last.slot(), Some(0));
    assert!(pool.try_lock().unwrap_err().is_busy());
}

#[test]
fn stored_locks_show_their_holders() {
    let servers = with_locks();
    let client = client(&servers);
    for (name, mode, pid, host, label, since) in [
        ("job", Mode::Exclusive, 42, "web-1", Some("nightly run"), 1_700_000_000_123),
        ("table", Mode::Read, 43, "web-2", None, 1_700_000_000_456),
        ("pool", Mode::Permit(2), 44, "web-3", None, 1_700_000_000_789),
    ] {
        let status = client.status(name).unwrap();
        let [holder] = status.holders() else { panic!("{status:?}") };
        assert_eq!((holder.mode(), holder.pid(), holder.host()), (mode, Some(pid), Some(host)));
        assert_eq!(holder.label(), label);
        assert_eq!(holder.since(), Some(SystemTime::UNIX_EPOCH + ms(since)));
    }
    assert_eq!(client.list("*").unwrap().len(), 3);
}

#[test]
fn stored_guard_strings_resume_and_release_their_locks() {
    let servers = with_locks();
    let client = client(&servers);
    for (name, token, text) in GUARDS {
        let guard = client.resume(text).unwrap();
        assert_eq!(guard.fencing_token(), token);
        assert!(client.mutex(name).try_lock().unwrap_err().is_busy(), "{name}");
        guard.release().unwrap();
        client.mutex(name).try_lock_for(AMPLE).unwrap().release().unwrap();
        assert!(client.resume(text).unwrap_err().is_lost(), "{name}");
    }
}

#[test]
fn a_stored_waiter_keeps_its_turn_and_is_woken() {
    let servers = start(1);
    let mutex = connect(&servers).mutex("job");
    let guard = mutex.try_lock().unwrap();
    let (other_client, mut connection) = ("4".repeat(32), servers[0].connection());
    let mut messages = connection.as_pubsub();
    messages.subscribe(format!("__quorumlock__:wake:{other_client}")).unwrap();
    let waiter = format!("{other_client}:07 exclusive 45 web-4");
    servers[0].add_place("job", &waiter, 1_700_000_000_000, true);

    guard.release().unwrap();
    assert_eq!(messages.get_message().unwrap().get_payload::<String>().unwrap(), "07");
    assert!(mutex.try_lock().unwrap_err().is_busy());
}

#[test]
fn a_stored_tombstone_forbids_its_holder_to_go_on() {
    let servers = with_locks();
    let tombstone = "app:__quorumlock__:ended:0123456789abcdef0123456789abcdef";
    store(&servers, &["SET", tombstone, "1 stuck", "PX", HOUR_MS]);
    let client = client(&servers);
    assert_eq!(client.status("job").unwrap().holders()[0].break_reason(), Some("stuck"));
    assert!(client.resume(GUARDS[0].2).unwrap_err().is_lost());
}

#[test]
fn tokens_rise_above_stored_counters_whatever_else_the_hash_holds() {
    let filler = "-".repeat(65);
    for others in [["pad", &filler, "id", "5f3a"], ["stamp", STAMP, "wait", ""]] {
        let servers = start(3);
        store(&servers, &[&["HSET", FENCE, FIELD, &COUNTER.to_string()], &others[..]].concat());
        let mutex = client(&servers).mutex("job");
        let [first, second] = [(); 2].map(|()| mutex.try_lock_for(AMPLE).unwrap().fencing_token());
        assert!(COUNTER < first && first < second, "{first} and {second} with {others:?}");
    }
}

#[test]
fn a_stored_stamp_shows_that_the_data_is_old() {
    let servers = start(1);
    store(&servers, &["HSET", FENCE, "stamp", STAMP]);
    eventually("the server is past the quarantine", || servers[0].stat("uptime_in_seconds") >= 5);
    let strict = patient(servers.urls()).restart_policy(RestartPolicy::Strict).quarantine(secs(3));
    let client = strict.prefix(PREFIX).connect().unwrap();
    // Without the stamp, the quarantine would begin now.
    client.mutex("job").lease(secs(3)).try_lock().unwrap().release().unwrap();
}

#[test]
fn a_stored_note_gives_the_token_the_program_and_the_leaders_value() {
    let servers = with_locks();
    let note = "app:__quorumlock__:note:0123456789abcdef0123456789abcdef";
    store(&servers, &["SET", note, "2 7 9 two words10.0.0.1:80", "PX", HOUR_MS]);
    let client = client(&servers);
    let status = client.status("job").unwrap();
    let holder = &status.holders()[0];
    assert_eq!((holder.fencing_token(), holder.program()), (Some(7), Some("two words")));
    let leader = client.election("job").leader().unwrap().unwrap();
    assert_eq!((leader.fencing_token(), leader.value()), (7, "10.0.0.1:80"));
}

#[test]
fn a_job_whose_stored_record_has_a_success_stays_finished() {
    let servers = start(3);
    store(&servers, &["SET", "app:__quorumlock__:runs:job", FINISHED, "PX", HOUR_MS]);
    let client = client(&servers);
    assert!(client.once("job").try_begin().unwrap().is_none());

    let history = client.history("job").unwrap();
    let runs: Vec<_> = history.runs().iter().map(|run| (run.state(), run.exit_status())).collect();
    assert_eq!(
        runs,
        [(RunState::Succeeded, Some(0)), (RunState::Failed, Some(3)), (RunState::Abandoned, None)]
    );
    let success = history.last_success().unwrap();
    assert_eq!((success.fencing_token(), success.pid(), success.host()), (12, 42, "web-1"));
    assert_eq!(success.ended(), Some(SystemTime::UNIX_EPOCH + ms(1_700_000_003_000)));
}

#[test]
fn a_job_whose_stored_record_has_no_success_runs_and_keeps_its_history() {
    let servers = start(3);
    store(&servers, &["SET", "app:__quorumlock__:runs:job", UNFINISHED, "PX", HOUR_MS]);
    let client = client(&servers);
    client.once("job").try_begin().unwrap().unwrap().succeed().unwrap();
    let history = client.history("job").unwrap();
    let states: Vec<_> = history.runs().iter().map(|run| run.state()).collect();
    assert_eq!(states, [RunState::Succeeded, RunState::Failed]);
}

#[test]
fn a_stored_record_keeps_its_forgetting_its_attempts_and_its_checkpoint() {
    let servers = start(3);
    store(&servers, &["HSET", FENCE, "runs:app:__quorumlock__:runs:a:job", MARKED]);
    let client = client(&servers);
    let history = client.history("a:job").unwrap();
    assert_eq!(history.runs()[0].reason(), Some(&Reason::Signal(9)));
    assert_eq!((history.time_zone(), history.list()), (Some("Asia/Tokyo"), Some(&b"a"[..])));
    assert!(client.once("a:job").attempts(3).try_begin().unwrap_err().is_out_of_attempts());
    assert_eq!(
        client.once("a:job").try_begin().unwrap().unwrap().last_checkpoint(),
        Some("row 500")
    );
}
