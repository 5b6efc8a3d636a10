//! Work that is done once.

use std::thread;

use quorumlock::{Client, Loss, NodeErrorKind, Period, RunState};
use rustix::process::Signal;

use crate::support::child::{self, Child};
use crate::support::*;

fn states(client: &Client, name: &str) -> Vec<RunState> {
    client.history(name).unwrap().runs().iter().map(|run| run.state()).collect()
}

#[test]
fn of_many_hosts_one_runs_the_job_and_the_others_skip_it() {
    let servers = start(3);
    let hosts: Vec<_> = (0..6).map(|_| connect(&servers).once("job")).collect();
    let attempt = |once: quorumlock::Once| {
        thread::spawn(move || once.begin().unwrap().map(|run| run.succeed().unwrap()))
    };
    let attempts: Vec<_> = hosts.into_iter().map(attempt).collect();
    assert_eq!(attempts.into_iter().filter_map(joined).count(), 1);

    let client = connect(&servers);
    assert_eq!(states(&client, "job"), [RunState::Succeeded]);
    eventually("the job is not listed as held", || client.list("*").unwrap().is_empty());
    // Nobody needs the lock to see that it is done.
    let _held = client.mutex("job").lock().unwrap();
    assert!(client.once("job").try_begin().unwrap().is_none());
}

#[test]
fn a_waiter_takes_over_work_that_failed_and_skips_work_that_succeeded() {
    let servers = start(3);
    let client = connect(&servers);
    let wait = |count| {
        let once = connect(&servers).once("job");
        let waiter = thread::spawn(move || once.begin().unwrap());
        queued(&client, "job", count);
        waiter
    };
    let first = client.once("job").begin().unwrap().unwrap();
    assert!(client.once("job").try_begin().unwrap_err().is_busy());
    assert!(client.once("job").try_begin_for(ms(50)).unwrap_err().is_busy());
    assert_eq!(states(&client, "job"), [RunState::Running]);
    let (second, third, token) = (wait(1), wait(2), first.fencing_token());
    drop(first);
    let second = joined(second).unwrap();
    assert!(second.fencing_token() > token && second.name() == b"job");
    second.succeed().unwrap();
    assert!(joined(third).is_none());
    assert_eq!(states(&client, "job"), [RunState::Succeeded, RunState::Failed]);
}

#[test]
fn a_run_whose_process_died_shows_as_abandoned_and_is_taken_over() {
    if child::is_child() {
        let _run = Client::from_env().unwrap().once("job").lease(secs(2)).begin().unwrap();
        return child::await_parent();
    }
    let servers = start(3);
    let (client, victim) = (connect(&servers), Child::spawn(&mut child::command(&servers.urls())));
    eventually("the run is on record", || !states(&client, "job").is_empty());
    victim.signal(Signal::KILL);
    eventually("its lock has gone", || states(&client, "job") == [RunState::Abandoned]);
    client.once("job").begin().unwrap().unwrap().finish(0).unwrap().release().unwrap();

    let history = client.history("job").unwrap();
    let [next, dead] = history.runs() else { panic!("{history:?}") };
    assert_eq!((dead.pid(), dead.ended(), dead.state()), (victim.pid(), None, RunState::Abandoned));
    assert_eq!((next.pid(), next.exit_status()), (std::process::id(), Some(0)));
    assert!(dead.started() < next.started() && Some(next.started()) <= next.ended());
    assert!(history.has_succeeded_within(HOUR) && !next.host().is_empty());
}

#[test]
fn work_is_due_again_in_the_next_period_and_when_its_record_has_expired() {
    let servers = start(3);
    let client = connect(&servers);
    for once in [client.once("periodic").per(secs(1)), client.once("bounded").keep(secs(1))] {
        once.begin().unwrap().unwrap().succeed().unwrap();
        eventually("it is due again", || once.begin().unwrap().is_some());
    }
    let monthly = client.once("monthly").per(HOUR * 24 * 3000);
    monthly.begin().unwrap().unwrap().succeed().unwrap();
    assert!(monthly.begin().unwrap().is_none());
}

#[test]
fn the_record_keeps_twenty_runs_and_the_last_success() {
    let servers = start(1);
    let client = connect(&servers);
    for status in [0, 0].into_iter().chain(1..=25) {
        let run = client.once("job").record_only().begin().unwrap().unwrap();
        run.finish(status).unwrap().release().unwrap();
    }
    let history = client.history("job").unwrap();
    let statuses: Vec<_> = history.runs().iter().map(|run| run.exit_status().unwrap()).collect();
    assert_eq!(statuses, (6..=25).rev().chain([0]).collect::<Vec<_>>());
    assert_eq!(servers[0].get(&record("job")).unwrap().lines().count(), 22);
    assert!(client.once("job").begin().unwrap().is_none());
    eventually("the success has aged", || {
        !client.history("job").unwrap().has_succeeded_within(ms(1))
    });

    drop(client.once("other").begin().unwrap());
    let names = |pattern| {
        client.histories(pattern).unwrap().iter().map(|job| job.name().to_vec()).collect::<Vec<_>>()
    };
    assert_eq!((names("*"), names("o*").len()), (vec![b"job".to_vec(), b"other".to_vec()], 1));
    assert!(client.history("never").unwrap().last_success().is_none());
}

#[test]
fn a_record_outlives_a_rolling_restart_if_the_job_is_attempted_between() {
    let mut servers = start(3);
    connect(&servers).once("job").begin().unwrap().unwrap().succeed().unwrap();
    for node in 0..3 {
        servers[node].restart().unwrap();
        assert!(newcomer(servers.urls()).once("job").try_begin().unwrap().is_none());
        assert!(servers[node].pttl(&record("job")) > 6 * 86_400_000);
    }
}

#[test]
fn a_restarted_node_cannot_vouch_that_a_job_is_not_done() {
    let mut servers = start(3);
    let links = servers.relays().unwrap();
    let rival = hasty(urls(&links)).connect().unwrap();
    voting(&rival, &servers);
    connect(&servers).once("job").begin().unwrap().unwrap().succeed().unwrap();
    held_on(&servers, &record("job"));
    links[0].cut();
    servers[2].erase(&record("job"));
    servers[1].restart().unwrap();
    eventually("the restart is named", || {
        let error = rival.once("job").try_begin().unwrap_err();
        error.to_string().contains("record") && kinds(&error).contains(&NodeErrorKind::Restarted)
    });
}

#[test]
fn a_record_that_cannot_be_read_is_an_error_and_is_left_alone() {
    let servers = start(3);
    let (client, key) = (connect(&servers), record("job"));
    let damages: [&[&str]; 5] = [
        &["SET", &key, "qlr9\nlater"],
        &["SET", &key, "qlr1\n7 succeeded"],
        &["SET", &key, "qlr1\n7 succeeded a junk\n"],
        &["SET", &key, ""],
        &["RPUSH", &key, "x"],
    ];
    for damage in damages {
        servers.iter().for_each(|server| server.run(&["DEL", &key]));
        servers[..2].iter().for_each(|server| server.run(damage));
        let dump = || servers[0].query::<Vec<u8>>(&["DUMP", &key]);
        let before = dump();
        for error in [client.once("job").begin().unwrap_err(), client.history("job").unwrap_err()] {
            assert!(error.is_unavailable() && !error.is_retryable(), "{error:?}");
            mentions(&error, "damaged");
            mentions(error, &format!("delete the key {key}"));
        }
        assert_eq!(dump(), before);
    }
    servers.iter().for_each(|server| server.run(&["DEL", &key]));
    client.once("job").begin().unwrap().unwrap().succeed().unwrap();
}

#[test]
fn work_that_outlasted_its_lock_is_recorded_and_reported() {
    let servers = start(3);
    let client = connect(&servers);
    let run = client.once("job").lease(secs(1)).auto_renew(false).begin().unwrap().unwrap();
    assert!(run.watch().wait_lost(AMPLE));
    assert_eq!(run.succeed().unwrap_err().loss(), Some(Loss::Expired));
    assert!(client.once("job").begin().unwrap().is_none());
}

#[test]
fn a_success_is_confirmed_only_by_a_majority_and_rides_out_an_outage() {
    let servers = start(3);
    let links = servers.relays().unwrap();
    let client = hasty(urls(&links)).outage_timeout(HOUR).connect().unwrap();
    let run = client.once("job").lease(HOUR).begin().unwrap().unwrap();
    links[..2].iter().for_each(|link| link.cut());
    let succeeding = thread::spawn(move || run.succeed());
    eventually("one node has it", || {
        servers[2].get(&record("job")).is_some_and(|text| text.contains("succeeded"))
    });
    thread::sleep(secs(1));
    assert!(!succeeding.is_finished());
    links[0].heal();
    joined(succeeding).unwrap();
}

#[test]
fn a_run_is_recorded_on_a_server_that_is_out_of_memory_and_under_the_smallest_acl() {
    let servers = start(1);
    let smallest = blocks(include_str!("../../docs/servers.md"), "text");
    let smallest = smallest.iter().find(|block| block.contains("-@all")).unwrap();
    smallest.lines().for_each(|line| servers[0].run(&line.split(' ').collect::<Vec<_>>()));
    let url = format!("redis://locker:PASSWORD@127.0.0.1:{}", servers[0].port());
    let client = patient([url]).prefix("locks:").init().unwrap();
    let run = client.once("job").program("bill").begin().unwrap().unwrap();
    assert_eq!(states(&client, "job"), [RunState::Running]);
    assert_eq!(client.peek("job").unwrap().holders()[0].program(), Some("bill"));
    servers[0].run(&["CONFIG", "SET", "maxmemory", "1"]);
    run.succeed().unwrap();
    assert!(client.once("job").begin().unwrap().is_none());
}

#[test]
fn a_bad_period_or_keep_is_refused() {
    let client = connect(&start(1));
    let once = client.once("job");
    for (once, cause) in [
        (once.clone().per(ms(0)), "the period"),
        (once.clone().per(std::time::Duration::MAX), "10 years"),
        (once.clone().keep(ms(0)), "keep the record"),
        (once.clone().attempts(0), "attempts"),
        (once.clone().time_zone("UTC"), "no period of whole days"),
        (once.clone().every(Period::days(1)).time_zone("Mars/Olympus"), "Mars/Olympus"),
        (once.clone().every(Period::months(0)), "the period"),
        (once.clone().every(Period::years(u32::MAX)), "10 years"),
        (once.per(HOUR).keep(secs(1)), "within its period"),
    ] {
        mentions(once.begin().unwrap_err(), cause);
    }
}
