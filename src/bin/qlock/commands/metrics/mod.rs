//! `metrics` prints the locks, jobs and nodes in Prometheus's text format.

mod totals;

use std::collections::HashSet;
use std::ffi::OsStr;
use std::time::SystemTime;

use quorumlock::{Client, Error, Holder, NodeReport, RecordUsage, Status, Waiter};

use self::totals::{RecordTotals, RunCounts};
use crate::cli::nodes::NodeOptions;
use crate::client::connect::connect;
use crate::exit::Exit;
use crate::output::overwritten::note_overwritten;
use crate::output::{age, controls_terminal, hex, note, print, printable, unix_millis};

/// A gauge's name, its help text, and a function that gives its value for one lock, job or node. If
/// the function returns `None`, that series is left out.
type Gauge<T> = (&'static str, &'static str, fn(&T) -> Option<f64>);

const LOCK: [Gauge<Status>; 7] = [
    ("lock_held", "Whether the lock keeps others out.", |lock| flag(lock.is_held())),
    ("lock_holders", "How many are at work under the lock.", |lock| count(at_work(lock).count())),
    ("lock_age_seconds", "For how long the oldest of them has held it.", |lock| {
        longest(at_work(lock).filter_map(Holder::since))
    }),
    ("lock_waiters", "How many wait for the lock.", |lock| count(lock.waiters().len())),
    ("lock_wait_seconds", "The longest that one of them has waited.", |lock| {
        longest(lock.waiters().iter().filter_map(Waiter::since))
    }),
    ("lock_broken", "Whether a holder has been broken and is still there.", |lock| {
        flag(lock.holders().iter().any(Holder::is_broken))
    }),
    ("lock_min_hold", "Whether a job has ended and its min-hold keeps others out.", |lock| {
        flag(lock.holders().iter().any(Holder::is_min_hold_mark))
    }),
];

/// The name of a job or a list, and the counts of its runs.
type NamedCounts = (Vec<u8>, RunCounts);

const JOB: [Gauge<NamedCounts>; 2] = [
    ("job_last_success_timestamp_seconds", "When the job last succeeded, or 0.", |(_, job)| {
        timestamp(job.last_success)
    }),
    ("job_failed", "Whether its last run that has ended did not succeed.", |(_, job)| {
        count(job.failed).filter(|_| job.ended > 0)
    }),
];

const LIST: [Gauge<NamedCounts>; 6] = [
    ("list_items", "How many items of the list have a record.", |(_, list)| count(list.records)),
    ("list_items_succeeded", "For how many the last run that has ended succeeded.", |(_, list)| {
        count(list.succeeded)
    }),
    ("list_items_failed", "For how many it did not.", |(_, list)| count(list.failed)),
    ("list_items_running", "How many are running.", |(_, list)| count(list.running)),
    ("list_age_seconds", "For how long the oldest of those has run.", |(_, list)| {
        longest(list.oldest_running.into_iter())
    }),
    ("list_last_success_timestamp_seconds", "When an item last succeeded, or 0.", |(_, list)| {
        timestamp(list.last_success)
    }),
];

const RECORDS: [Gauge<RecordUsage>; 2] = [
    ("records", "How many job records the fullest node has.", |usage| Some(usage.count() as f64)),
    ("records_bytes", "How much memory they take there.", |usage| Some(usage.bytes() as f64)),
];

const NODE: [Gauge<NodeReport>; 3] = [
    ("node_up", "Whether the node answers and can keep locks.", |node| flag(node.error.is_none())),
    ("node_quarantine_seconds", "For how much longer it is distrusted after a restart.", |node| {
        Some(node.quarantine_left.unwrap_or_default().as_secs_f64())
    }),
    ("node_latency_seconds", "A round trip to it.", |node| Some(node.latency?.as_secs_f64())),
];

const SET: [Gauge<Vec<NodeReport>>; 3] = [
    ("nodes_voting", "How many nodes can vote.", |nodes| count(voting(nodes))),
    ("nodes_needed", "How many make a majority.", |nodes| count(needed(nodes))),
    ("nodes_spare", "How many more may fail. It is negative without a majority.", |nodes| {
        Some(count(voting(nodes))? - count(needed(nodes))?)
    }),
];

const UP: [Gauge<bool>; 1] =
    [("up", "Whether the locks and the jobs could be read.", |is_up| flag(*is_up))];

fn flag(is_set: bool) -> Option<f64> {
    Some(f64::from(is_set))
}

fn count(count: usize) -> Option<f64> {
    Some(count as f64)
}

fn timestamp(time: Option<SystemTime>) -> Option<f64> {
    Some(time.map_or(0, unix_millis) as f64 / 1e3)
}

fn longest(times: impl Iterator<Item = SystemTime>) -> Option<f64> {
    times.min().map(|since| age(since).as_secs_f64())
}

fn voting(nodes: &[NodeReport]) -> usize {
    nodes.iter().filter(|node| node.error.is_none() && node.quarantine_left.is_none()).count()
}

fn needed(nodes: &[NodeReport]) -> usize {
    nodes.len() / 2 + 1
}

fn at_work(lock: &Status) -> impl Iterator<Item = &Holder> {
    lock.holders().iter().filter(|holder| !holder.is_min_hold_mark())
}

/// Prints all gauges. This succeeds even without a majority, because the nodes' gauges are needed
/// most then.
pub fn metrics(nodes: &NodeOptions, pattern: &OsStr) -> Exit {
    let client = &connect(nodes)?;
    // Other programs' keys are left out, because each key of a cache would become a series.
    let listing = client.scan_with_limit(pattern.as_encoded_bytes(), 0, |_| ());
    let mut locks = unless_unavailable(listing)?.map(|listing| listing.locks);
    let (mut totals, mut is_up, mut usage) = (RecordTotals::default(), false, None);
    if let Some(locks) = &mut locks {
        let unreadable = note_overwritten(locks);
        locks.retain(Status::is_held);
        is_up = unless_unavailable(read_jobs(client, pattern, &mut totals, locks))?.is_some()
            && unreadable == 0;
        usage = unless_unavailable(client.record_usage())?;
    }
    let reports = client.examine();
    let parts = [
        format_gauges(&UP, &[is_up], |_| String::new()),
        format_gauges(&LOCK, &locks.unwrap_or_default(), |lock| labels("name", lock.name())),
        format_gauges(&JOB, &Vec::from_iter(totals.jobs), |(name, _)| labels("name", name)),
        format_gauges(&LIST, &Vec::from_iter(totals.lists), |(name, _)| labels("list", name)),
        format_gauges(&RECORDS, usage.as_slice(), |_| String::new()),
        format_gauges(&NODE, &reports, |report| labels("node", report.node.as_bytes())),
        format_gauges(&SET, &[reports], |_| String::new()),
    ];
    print(parts.concat())
}

/// Adds up the records that can be read, and then fails if one could not. The locks of a list's
/// items are taken out of `locks`, because the list's gauges cover them.
fn read_jobs(
    client: &Client,
    pattern: &OsStr,
    totals: &mut RecordTotals,
    locks: &mut Vec<Status>,
) -> Result<(), Error> {
    let mut others: HashSet<_> = locks.iter().map(|lock| lock.name().to_vec()).collect();
    let mut first_error = None;
    client.for_each_history(pattern.as_encoded_bytes(), |name, history| match history {
        Ok(history) => {
            totals.add(&history);
            if history.list().is_some() {
                others.remove(name);
            }
        }
        Err(error) => {
            first_error.get_or_insert(error);
        }
    })?;
    locks.retain(|lock| others.contains(lock.name()));
    first_error.map_or(Ok(()), Err)
}

/// Turns an outage into a message and `None`, so that the gauges that can be read are still
/// printed.
fn unless_unavailable<T>(read: Result<T, Error>) -> Result<Option<T>, Error> {
    match read {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.is_unavailable() => {
            note(error);
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

fn format_gauges<T>(gauges: &[Gauge<T>], things: &[T], labels: impl Fn(&T) -> String) -> String {
    let mut text = String::new();
    for (name, help, value_of) in gauges {
        text += &format!("# HELP qlock_{name} {help}\n# TYPE qlock_{name} gauge\n");
        for thing in things {
            if let Some(value) = value_of(thing) {
                text += &format!("qlock_{name}{} {value}\n", labels(thing));
            }
        }
    }
    text
}

/// Returns the labels of a series. Prometheus's format cannot spell bytes that are not UTF-8, or
/// any control character but a new line. A value with those is shown as on a terminal, and in hex
/// too so that no two series are the same.
fn labels(label: &str, value: &[u8]) -> String {
    let exact = str::from_utf8(value)
        .ok()
        .filter(|text| !text.replace('\n', "").contains(controls_terminal));
    let text = exact.map_or_else(|| printable(&*String::from_utf8_lossy(value)), String::from);
    let text = text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    match exact {
        Some(_) => format!("{{{label}=\"{text}\"}}"),
        None => format!("{{{label}=\"{text}\",{label}_hex=\"{}\"}}", hex(value)),
    }
}
