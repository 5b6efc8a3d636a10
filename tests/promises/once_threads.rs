//! A list on several threads.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, mpsc};
use std::thread;

use quorumlock::{CancelToken, Reason, Run, Summary};

use crate::support::*;

/// How often each item was run.
#[derive(Default)]
struct Tries(Mutex<BTreeMap<String, usize>>);

impl Tries {
    fn count(&self, run: &Run) -> (String, usize) {
        let (item, mut tries) = (String::from_utf8_lossy(run.item()), self.0.lock().unwrap());
        (item.to_string(), *tries.entry(item.into()).and_modify(|count| *count += 1).or_insert(1))
    }
}

fn unfinished(summary: &Summary) -> Vec<&[u8]> {
    summary.unfinished().iter().map(|item| item.item()).collect()
}

#[test]
fn hosts_share_a_list_and_a_poisoned_item_gets_its_attempts_and_no_more() {
    let (servers, tries) = (start(3), Tries::default());
    let host = || {
        let items = (0..200).chain(0..10).map(|item| item.to_string());
        let work = |run: &Run| match tries.count(run) {
            (item, count) if item == "7" || (item == "8" && count < 3) => {
                Err(Reason::ExitStatus(3))
            }
            _ => Ok(()),
        };
        connect(&servers).once_each(items).named("bill").attempts(3).run_on(4, work).unwrap()
    };
    let summaries =
        thread::scope(|scope| [(); 3].map(|()| scope.spawn(host)).map(|it| it.join().unwrap()));

    let mut expected: BTreeMap<_, _> = (0..200).map(|item| (item.to_string(), 1)).collect();
    expected.extend([("7".into(), 3), ("8".into(), 3)]);
    assert_eq!(*tries.0.lock().unwrap(), expected);
    assert_eq!(summaries.iter().map(Summary::succeeded).sum::<u64>(), 199);
    for summary in &summaries {
        assert_eq!(unfinished(summary), [b"7"]);
        mentions(&summary.unfinished()[0], "failed 3 times (the last time: exit status 3)");
    }
    assert_eq!(connect(&servers).history("bill:8").unwrap().list(), Some(&b"bill"[..]));
}

#[test]
fn with_no_limit_an_item_is_tried_once_here_and_a_bad_name_stops_no_other() {
    let servers = start(1);
    let (client, tries) = (connect(&servers), Tries::default());
    let list = client.once_each(["a", "fails", "", "a", "fails", "b"]);
    let progress = list.progress();
    let work =
        |run: &Run| if tries.count(run).0 == "fails" { Err(Reason::Signal(9)) } else { Ok(()) };
    let summary = list.run_on(2, work).unwrap();
    assert_eq!(unfinished(&summary), [&b""[..], b"fails"]);
    assert!(tries.0.lock().unwrap().values().eq(&[1, 1, 1]));
    assert_eq!(
        (progress.succeeded(), progress.skipped(), progress.failed(), progress.left()),
        (2, 0, 2, 0)
    );
}

#[test]
fn an_item_that_has_failed_here_and_then_succeeds_elsewhere_is_done() {
    let servers = start(3);
    let client = connect(&servers);
    let summary = client.once_each(["first", "second"]).run_on(1, |run| match run.item() {
        b"first" => Err(Reason::ExitStatus(1)),
        _ => Ok(client.once("first").begin()?.unwrap().succeed()?),
    });
    assert!(summary.unwrap().is_complete());
}

#[test]
fn every_thread_is_at_work_while_the_list_stalls_and_another_host_holds_an_item() {
    let servers = start(3);
    let (client, at_work, (feed, items)) =
        (connect(&servers), AtomicUsize::new(0), mpsc::channel());
    let foreign = connect(&servers).once("held").begin().unwrap().unwrap();
    let work = |_: &Run| {
        at_work.fetch_add(1, SeqCst);
        eventually("all are at work", || at_work.load(SeqCst) == 5);
        Ok(())
    };
    thread::scope(|scope| {
        let list = client.once_each(items);
        let (progress, host) = (list.progress(), scope.spawn(|| list.run_on(5, work).unwrap()));
        ["held", "a", "b", "c", "d", "e"].into_iter().for_each(|item| feed.send(item).unwrap());
        eventually("the free items are done", || progress.succeeded() == 5);
        assert_eq!((progress.left(), progress.is_read()), (1, false));
        foreign.succeed().unwrap();
        drop(feed);
        assert_eq!(host.join().unwrap().skipped(), 1);
    });
}

#[test]
fn a_cancellation_or_a_panic_ends_an_endless_list_and_leaves_nothing_held() {
    let servers = start(3);
    let (client, token) = (connect(&servers), CancelToken::new());
    let endless = |list| client.once_each((0_u64..).map(|item| item.to_string())).named(list);
    let cancelling = |run: &Run| {
        if run.item() == b"50" {
            token.cancel();
        }
        Ok(())
    };
    assert!(endless("a").cancel_on(&token).run_on(3, cancelling).unwrap_err().is_cancelled());
    let panicking = |run: &Run| if run.item() == b"50" { panic!("as planned") } else { Ok(()) };
    assert!(catch_unwind(AssertUnwindSafe(|| endless("b").run_on(3, panicking))).is_err());
    eventually("nothing is held", || client.list("*").unwrap().is_empty());
    assert!(client.history("a:50").unwrap().last_success().is_some());
    mentions(client.history("b:50").unwrap().runs()[0].reason().unwrap(), "panicked");
    assert!(endless("c").run_on(0, |_| Ok(())).unwrap_err().is_config());
}

#[test]
fn a_list_that_has_been_iterated_is_refused_because_it_may_have_passed_items_over() {
    let servers = start(1);
    let client = connect(&servers);
    let _elsewhere = client.mutex("a").try_lock().unwrap();
    let mut list = client.once_each(["a", "b", "c"]);
    list.next().unwrap().unwrap().succeed().unwrap();
    let error = list.run_on(1, |_| Ok(())).unwrap_err();
    assert!(error.is_config(), "{error:?}");
    mentions(error, "already been iterated");
}

#[test]
fn progress_is_over_after_a_bad_setting_too() {
    let servers = start(1);
    let list = connect(&servers).once_each(["a"]);
    let progress = list.progress();
    assert!(list.run_on(0, |_| Ok(())).unwrap_err().is_config());
    assert!(progress.is_over());
}

#[test]
fn work_that_uses_up_no_attempt_is_not_tried_for_ever() {
    let servers = start(1);
    for reason in [Reason::NotStarted, Reason::Interrupted(15)] {
        let (list, tries) = (connect(&servers).once_each(["a"]).attempts(3), Tries::default());
        let work = |run: &Run| if tries.count(run).1 < 10 { Err(reason.clone()) } else { Ok(()) };
        assert_eq!(unfinished(&list.run_on(1, work).unwrap()), [b"a"]);
        assert_eq!(tries.0.lock().unwrap()["a"], 1);
    }
}
