//! How long a job's record lasts, and what it keeps: reasons, attempts, checkpoints and forgetting.

use std::sync::mpsc;
use std::thread;

use quorumlock::testing::{Server, Servers};
use quorumlock::{Client, Once, Period, Reason, Run, RunState};

use crate::support::*;

fn begin(job: &Once) -> Run {
    job.begin().unwrap().expect("the job is due")
}

fn is_done(job: &Once) -> bool {
    job.begin().unwrap().is_none()
}

/// The record of `job` in the server's hash, after the times at which it ends.
fn stored(server: &Server) -> Option<String> {
    server.query(&["HGET", COUNTERS, &format!("runs:{}", record("job"))])
}

fn stored_everywhere(servers: &Servers, word: &str) {
    eventually("each node has it", || {
        servers.iter().all(|server| stored(server).is_some_and(|text| text.contains(word)))
    });
}

/// How many years from now the server's record of `job` ends.
fn years_left(server: &Server) -> u64 {
    let (seconds, _): (u64, u64) = server.query(&["TIME"]);
    let end: u64 = stored(server).unwrap().split(' ').next().unwrap().parse().unwrap();
    (end / 1000).saturating_sub(seconds) / (365 * 86_400)
}

/// Stores a record as the release did, of a success so many hours from now.
fn store_success(servers: &Servers, hours: i64) {
    let (seconds, _): (i64, i64) = servers[0].query(&["TIME"]);
    let time = 1000 * (seconds + 3600 * hours);
    let text = format!("qlr1\n12 succeeded 1f {time} {time} {time} 0 42 web-1\n");
    servers.iter().for_each(|server| server.run(&["SET", &record("job"), &text, "EX", "3600"]));
}

#[test]
fn a_success_outlasts_every_key_that_can_expire() {
    let servers = start(3);
    let job = connect(&servers).once("job");
    begin(&job).succeed().unwrap();
    stored_everywhere(&servers, "succeeded");
    for server in servers.iter() {
        server.run(&["DEL", &record("job")]);
        assert!(years_left(server) > 100);
    }
    assert!(is_done(&job));
}

#[test]
fn a_record_of_the_release_loses_its_end_when_it_is_read_or_repaired_unless_it_is_bounded() {
    type Touch = fn(&Client);
    let ways: [(Touch, bool); 4] = [
        (|client| assert!(is_done(&client.once("job"))), true),
        (|client| drop(client.history("job").unwrap()), true),
        (|client| drop(client.repair().unwrap()), true),
        (|client| assert!(is_done(&client.once("job").keep(HOUR))), false),
    ];
    for (touch, is_endless) in ways {
        let servers = start(3);
        store_success(&servers, -1);
        let client = connect(&servers);
        voting(&client, &servers);
        touch(&client);
        stored_everywhere(&servers, "succeeded");
        assert!(servers.iter().all(|server| (years_left(server) > 100) == is_endless));
    }
}

#[test]
fn the_newest_run_decides_whether_the_record_has_an_end() {
    let servers = start(1);
    let job = connect(&servers).once("job").record_only();
    for (job, is_endless) in [(job.clone(), true), (job.clone().keep(HOUR), false), (job, true)] {
        begin(&job).succeed().unwrap();
        assert_eq!(years_left(&servers[0]) > 100, is_endless);
    }
}

#[test]
fn a_success_that_was_recorded_while_the_clocks_were_days_ahead_counts_for_nothing() {
    let servers = start(3);
    store_success(&servers, 72);
    let client = connect(&servers);
    assert!(!client.history("job").unwrap().has_succeeded_within(HOUR));
    let daily = client.once("job").every(Period::days(1));
    begin(&daily).succeed().unwrap();
    assert!(client.history("job").unwrap().has_succeeded_within(HOUR));
}

#[test]
fn the_time_zone_that_a_run_has_recorded_holds_until_another_is_given() {
    let servers = start(1);
    let client = connect(&servers);
    let job = client.once("job").every(Period::years(10)).record_only();
    let zone_after = |job: Once| {
        begin(&job).succeed().unwrap();
        client.history("job").unwrap().time_zone().map(str::to_owned)
    };
    assert_eq!(zone_after(job.clone().time_zone("asia/tokyo")).unwrap(), "Asia/Tokyo");
    assert_eq!(zone_after(job.clone()).unwrap(), "Asia/Tokyo");
    assert_eq!(zone_after(job.time_zone("Europe/London")).unwrap(), "Europe/London");
}

#[test]
fn a_failure_keeps_its_reason() {
    let servers = start(3);
    let client = connect(&servers);
    let job = client.once("job");
    let last = || client.history("job").unwrap().runs()[0].clone();
    for (reason, state, status) in [
        (Reason::ExitStatus(3), RunState::Failed, Some(3)),
        (Reason::Signal(9), RunState::Failed, Some(137)),
        (Reason::Interrupted(15), RunState::Interrupted, Some(143)),
        (Reason::Text("no such\naccount: é".into()), RunState::Failed, None),
    ] {
        begin(&job).finish_with(Err(reason.clone())).unwrap().release().unwrap();
        let run = last();
        assert_eq!((run.reason(), run.state(), run.exit_status()), (Some(&reason), state, status));
    }
    begin(&job).fail("é".repeat(5000)).unwrap();
    assert_eq!(last().reason(), Some(&Reason::Text("é".repeat(128))));

    let hung = begin(&job.max_hold(secs(1)));
    assert!(hung.watch().wait_lost(AMPLE));
    drop(hung);
    eventually("the limit is the reason", || last().reason() == Some(&Reason::MaxHold));
}

#[test]
fn a_job_is_given_up_after_its_attempts_on_whichever_hosts_until_it_is_forgotten() {
    let servers = start(3);
    let clients = [connect(&servers), connect(&servers)];
    let job = |host: usize| clients[host % 2].once("job").attempts(25);
    for attempt in 0..25 {
        begin(&job(attempt)).finish_with(Err(Reason::Interrupted(15))).unwrap().release().unwrap();
        let run = begin(&job(attempt));
        assert!(job(attempt + 1).try_begin().unwrap_err().is_busy());
        run.fail("the card was declined").unwrap();
    }
    let error = job(0).begin().unwrap_err();
    assert!(error.is_out_of_attempts() && !error.is_retryable(), "{error:?}");
    mentions(error, "failed 25 times (the last time: the card was declined)");
    assert_eq!(clients[0].history("job").unwrap().failed_attempts(), 25);

    assert!(clients[0].forget("job").unwrap());
    assert_eq!(clients[0].history("job").unwrap().failed_attempts(), 0);
    begin(&job(1)).succeed().unwrap();
}

#[test]
fn attempts_and_checkpoints_are_fresh_in_each_period() {
    let servers = start(1);
    let job = connect(&servers).once("job").per(secs(1)).attempts(1);
    let run = begin(&job);
    run.checkpoint("half").unwrap();
    run.fail("stuck").unwrap();
    eventually("it runs again, from the start", || {
        job.begin().is_ok_and(|run| {
            assert_eq!(run.unwrap().last_checkpoint(), None);
            true
        })
    });
}

#[test]
fn a_forgotten_success_is_brought_back_by_no_stale_node_and_no_repair() {
    let servers = start(3);
    let client = connect(&servers);
    assert!(!client.forget("job").unwrap());
    begin(&client.once("job")).succeed().unwrap();
    stored_everywhere(&servers, "succeeded");
    let (operator, _links) = partitioned(&servers, &[0, 1]);
    assert!(operator.forget("job").unwrap());

    let (host, _links) = partitioned(&servers, &[1, 2]);
    assert!(host.history("job").unwrap().last_success().is_none());
    assert!(client.repair().unwrap().is_complete());
    stored_everywhere(&servers, "forgotten");
    begin(&client.once("job")).fail("the redo failed").unwrap();
    begin(&host.once("job")).succeed().unwrap();
    assert!(is_done(&client.once("job")));
    let history = client.history("job").unwrap();
    assert_eq!(
        history.runs().iter().map(|run| run.is_forgotten()).collect::<Vec<_>>(),
        [false, false, true]
    );
}

#[test]
fn a_run_that_is_under_way_when_its_job_is_forgotten_counts_if_it_succeeds() {
    let servers = start(3);
    let client = connect(&servers);
    let job = client.once("job").attempts(1);
    let run = begin(&job);
    assert!(client.forget("job").unwrap());
    run.succeed().unwrap();
    assert!(is_done(&job));
}

#[test]
fn each_attempt_resumes_at_the_last_checkpoint_and_a_success_clears_it() {
    let servers = start(3);
    let (client, text) = (connect(&servers), "row 500\n'é\" ");
    let job = client.once("job");
    let first = begin(&job);
    assert_eq!(first.last_checkpoint(), None);
    ["row 499", text].iter().for_each(|text| first.checkpoint(text).unwrap());
    assert!(first.checkpoint(&"x".repeat(4097)).unwrap_err().is_config());
    drop(first);
    for _ in 0..25 {
        assert_eq!(begin(&job).last_checkpoint(), Some(text));
    }
    assert_eq!(client.history("job").unwrap().checkpoint(), Some(text));
    begin(&job).succeed().unwrap();
    client.forget("job").unwrap();
    assert_eq!(begin(&job).last_checkpoint(), None);
}

#[test]
fn a_holder_that_has_lost_its_lock_cannot_move_the_checkpoint() {
    let servers = start(3);
    let client = connect(&servers);
    let job = client.once("job").lease(HOUR);
    let stale = begin(&job);
    stale.checkpoint("row 1").unwrap();
    client.force_release("job").now().run().unwrap();
    assert!(stale.checkpoint("row 2").unwrap_err().is_lost());
    assert_eq!(begin(&job).last_checkpoint(), Some("row 1"));
}

#[test]
fn a_damaged_record_hides_no_other_and_the_records_are_measured() {
    let servers = start(1);
    let client = connect(&servers);
    ["a", "c"].iter().for_each(|name| begin(&client.once(name)).succeed().unwrap());
    servers[0].run(&["SET", &record("b"), "junk"]);
    let mut found = Vec::new();
    client.for_each_history("*", |name, history| found.push((name[0], history.is_ok()))).unwrap();
    assert_eq!(found, [(b'a', true), (b'b', false), (b'c', true)]);
    let usage = client.record_usage().unwrap();
    assert_eq!(usage.count(), 2);
    assert!((200..600).contains(&usage.bytes()), "{usage:?}");
}

#[test]
fn a_call_that_waits_tells_whom_it_waits_for() {
    let servers = start(3);
    let run = begin(&connect(&servers).once("job").label("first"));
    let (tell, told) = mpsc::channel();
    let job = connect(&servers).once("job").on_wait(move |status| {
        let _ = tell.send(status.holders()[0].label().map(str::to_owned));
    });
    let waiter = thread::spawn(move || is_done(&job));
    assert_eq!(told.recv_timeout(AMPLE).unwrap().as_deref(), Some("first"));
    run.succeed().unwrap();
    assert!(joined(waiter));
}
