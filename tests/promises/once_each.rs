//! Workers share a list, and each item is done once.

use std::cell::Cell;
use std::thread;

use quorumlock::{CancelToken, Client, Error, Run};

use crate::support::*;

fn items(count: usize) -> impl Iterator<Item = String> {
    (0..count).map(|number| format!("item-{number:04}"))
}

fn name(run: &Run) -> String {
    String::from_utf8(run.name().to_vec()).unwrap()
}

fn succeed(run: Result<Run, Error>) -> String {
    let run = run.unwrap();
    let name = name(&run);
    run.succeed().unwrap();
    name
}

fn nothing_is_held(client: &Client) {
    eventually("nothing is held", || client.list("*").unwrap().is_empty());
}

#[test]
fn each_item_is_done_once_although_a_worker_fails_some() {
    let servers = start(3);
    let work = |worker: usize| {
        let mut each = connect(&servers).once_each(items(300));
        thread::spawn(move || match worker {
            0 => {
                let batches = std::iter::from_fn(|| each.next_batch(40)).map(Result::unwrap);
                let finish = |runs: Vec<Run>| {
                    let names: Vec<_> = runs.iter().map(name).collect();
                    Run::succeed_all(runs).unwrap();
                    names
                };
                batches.flat_map(finish).collect()
            }
            1 => each
                .filter(|run| !name(run.as_ref().unwrap()).ends_with('7'))
                .map(succeed)
                .collect(),
            _ => each.map(succeed).collect::<Vec<_>>(),
        })
    };
    let workers: Vec<_> = (0..3).map(work).collect();
    let mut done: Vec<_> = workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect();
    done.sort();
    assert_eq!(done, items(300).collect::<Vec<_>>());
    let client = connect(&servers);
    assert_eq!(client.once_each(items(300)).count(), 0);
    nothing_is_held(&client);
}

#[test]
fn it_passes_over_names_that_others_hold_and_returns_to_them() {
    let servers = start(3);
    let (client, rival) = (connect(&servers), connect(&servers));
    let [fails, succeeds] = ["a", "c"].map(|name| rival.once(name).begin().unwrap().unwrap());
    let plain = rival.mutex("d").lock().unwrap();
    let mut each = client.once_each(["a", "b", "c", "d", "e"]);
    assert_eq!(each.by_ref().take(2).map(succeed).collect::<Vec<_>>(), ["b", "e"]);

    let rest = thread::spawn(move || each.map(succeed).collect::<Vec<_>>());
    succeeds.succeed().unwrap();
    drop(plain);
    eventually("it has done what it can", || rival.history("d").unwrap().last_success().is_some());
    assert!(!rest.is_finished());
    drop(fails);
    assert_eq!(joined(rest), ["d", "a"]);
}

#[test]
fn it_offers_no_name_twice_and_another_worker_retries_it() {
    let servers = start(1);
    let client = connect(&servers);
    let offered = || {
        client
            .once_each(["a", "a", "b", "a", "b"])
            .map(|run| name(&run.unwrap()))
            .collect::<Vec<_>>()
    };
    assert_eq!([offered(), offered()], [["a", "b"]; 2]);
}

#[test]
fn it_streams_and_dropping_it_frees_what_it_took_ahead() {
    let servers = start(1);
    let (client, read) = (connect(&servers), Cell::new(0));
    let endless = (0_u64..).map(|number| number.to_string()).inspect(|_| read.set(read.get() + 1));
    let mut each = client.once_each(endless);
    each.by_ref().take(300).for_each(|run| drop(run.unwrap()));
    assert!(read.get() <= 300 + 512);
    drop(each);
    assert!(client.list("*").unwrap().is_empty());
    assert_eq!(client.histories("*").unwrap().len(), 300);
}

#[test]
fn slow_work_is_not_taken_ahead() {
    let servers = start(1);
    let client = connect(&servers);
    let mut each = client.once_each(items(2000));
    each.by_ref().take(100).for_each(|run| drop(run.unwrap()));
    eventually("it holds only what it has offered", || {
        let _run = each.next().unwrap().unwrap();
        thread::sleep(ms(500));
        client.list("*").unwrap().len() == 1
    });
}

#[test]
fn a_bad_item_is_an_error_and_the_rest_follow() {
    let servers = start(1);
    servers[0].run(&["SET", &record("damaged"), "junk"]);
    let ends = connect(&servers).once_each(["a", "", "damaged", "b"]).map(|run| match run {
        Ok(run) => succeed(Ok(run)),
        Err(error) => format!("{:?}", error.kind()),
    });
    let mut ends: Vec<_> = ends.collect();
    ends.sort();
    assert_eq!(ends, ["Config", "Unavailable", "a", "b"]);
}

#[test]
fn a_cancellation_a_bad_setting_or_a_long_outage_is_the_last_item() {
    let mut servers = start(1);
    let (client, stop) =
        (patient(servers.urls()).outage_timeout(ms(300)).connect().unwrap(), CancelToken::new());
    let kinds = |each: &mut dyn Iterator<Item = Result<Run, Error>>| {
        each.map(|run| format!("{:?}", run.unwrap_err().kind())).collect::<Vec<_>>()
    };
    assert_eq!(kinds(&mut client.once_each(items(9)).lease(ms(0))), ["Config"]);
    let _held = client.mutex("held").lock().unwrap();
    let mut each = client.once_each(["held"]).cancel_on(&stop);
    let waiting = thread::spawn(move || kinds(&mut each));
    queued(&client, "held", 1);
    stop.cancel();
    assert_eq!(joined(waiting), ["Cancelled"]);
    servers[0].kill().unwrap();
    assert_eq!(kinds(&mut client.once_each(items(9))), ["Unavailable"]);
}

#[test]
fn a_setting_that_comes_after_the_first_item_is_refused_and_not_ignored() {
    let servers = start(1);
    let mut list = connect(&servers).once_each(["a", "b"]).named("jan");
    list.next().unwrap().unwrap().succeed().unwrap();
    let mut list = list.named("feb");
    let error = list.next().unwrap().unwrap_err();
    assert!(error.is_config(), "{error:?}");
    mentions(error, "after its first item");
    assert!(list.next().is_none());
}
