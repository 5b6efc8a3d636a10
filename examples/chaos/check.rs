//! Reads a history for broken promises. Nothing here does I/O or reads a clock.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::explain;
use crate::history::{History, Hold, Mode, NAMES, PERMITS, SECOND, WORKERS};

/// The promise that no call fails without a cause.
pub const ERRORS: &str = "errors";

pub struct Violation {
    pub promise: &'static str,
    pub time: u64,
    pub detail: String,
}

/// All of them, oldest first.
pub fn violations(history: &History) -> Vec<Violation> {
    let mut found = Vec::new();
    for name in NAMES {
        let mut holds: Vec<_> = history.holds.iter().filter(|hold| hold.name == name).collect();
        holds.sort_by_key(|hold| hold.valid.start);
        overlaps(&holds, &mut found);
        token_order(&holds, &mut found);
    }
    for calm in &history.calms {
        if let Err(stuck) = recovery(&history.holds, calm) {
            let detail = format!("{stuck} got no grant in {calm:?}, with a majority up");
            found.push(Violation { promise: "progress", time: calm.end, detail });
        }
    }
    for error in &history.errors {
        if let Some(objection) = explain::objection(history, error) {
            let detail = format!("{objection}: [{error}]");
            found.push(Violation { promise: ERRORS, time: error.time.end, detail });
        }
    }
    found.sort_by_key(|violation| violation.time);
    found
}

fn clash(promise: &'static str, earlier: &Hold, later: &Hold) -> Violation {
    Violation { promise, time: later.valid.start, detail: format!("[{earlier}] and [{later}]") }
}

fn overlaps(holds: &[&Hold], found: &mut Vec<Violation>) {
    let mut inside: Vec<&Hold> = Vec::new();
    for hold in holds.iter().filter(|hold| !hold.valid.is_empty()) {
        inside.retain(|other| other.valid.end > hold.valid.start);
        if let Some(other) =
            inside.iter().find(|other| other.mode != hold.mode || hold.mode == Mode::Exclusive)
        {
            found.push(clash("exclusion", other, hold));
        } else if hold.mode == Mode::Permit && inside.len() >= PERMITS {
            found.push(clash("permits", inside[0], hold));
        }
        inside.push(hold);
    }
}

/// A token is above that of every guard that was given before its call began. One of a valid
/// exclusive guard is above those of all valid guards before it, and is no other exclusive guard's.
fn token_order(holds: &[&Hold], found: &mut Vec<Violation>) {
    let mut highest: Vec<&Hold> = Vec::new();
    let mut highest_valid: Option<&Hold> = None;
    let mut exclusive = BTreeMap::new();
    for hold in holds {
        let is_valid = !hold.valid.is_empty();
        let is_exclusive = hold.mode == Mode::Exclusive;
        let before = highest.partition_point(|other| other.valid.start < hold.asked);
        let rivals = [
            highest[..before].last().copied(),
            highest_valid.filter(|_| is_valid && is_exclusive),
            is_exclusive.then(|| exclusive.insert(hold.token, *hold)).flatten(),
        ];
        found.extend(
            rivals
                .into_iter()
                .flatten()
                .find(|other| other.token >= hold.token)
                .map(|other| clash("fencing", other, hold)),
        );
        if highest.last().is_none_or(|other| other.token < hold.token) {
            highest.push(hold);
        }
        if is_valid && highest_valid.is_none_or(|other| other.token < hold.token) {
            highest_valid = Some(hold);
        }
    }
}

/// How far into `calm` each name had been granted and each client had had a grant, or which had not.
pub fn recovery(holds: &[Hold], calm: &Range<u64>) -> Result<u64, String> {
    let holds: Vec<_> = holds.iter().filter(|hold| calm.contains(&hold.valid.start)).collect();
    let first = |is_it: &dyn Fn(&Hold) -> bool| {
        holds.iter().filter(|hold| is_it(hold)).map(|hold| hold.valid.start - calm.start).min()
    };
    let names = NAMES.map(|name| first(&|hold| hold.name == name).ok_or(format!("lock {name}")));
    let workers = (0..WORKERS)
        .map(|worker| first(&|hold| hold.worker == worker).ok_or(format!("client {worker}")));
    names.into_iter().chain(workers).try_fold(0, |slowest, first| Ok(first?.max(slowest)))
}

pub fn summary(history: &History) -> String {
    let mut kinds = BTreeMap::<_, usize>::new();
    history.faults.iter().for_each(|fault| *kinds.entry(fault.kind).or_default() += 1);
    let kinds: Vec<_> = kinds.iter().map(|(kind, count)| format!("{kind} {count}")).collect();
    let mut recoveries: Vec<_> =
        history.calms.iter().flat_map(|calm| recovery(&history.holds, calm)).collect();
    recoveries.sort_unstable();
    let seconds =
        |micros: Option<&u64>| micros.map_or(f64::NAN, |micros| *micros as f64 / SECOND as f64);
    format!(
        "{} s\n{} grants of a name, of which {} were lost before their release\n{} faults: {}\n\
         {} errors other than busy, and {} spans in which a process was paused or starved\n\
         {} recoveries: every lock and client had a grant after {:.1} s at the median, and {:.1} s at worst",
        (history.time.end - history.time.start) / SECOND,
        history.holds.len(),
        history.holds.iter().filter(|hold| hold.was_lost).count(),
        history.faults.len(),
        kinds.join(", "),
        history.errors.iter().filter(|error| error.kind != "Busy").count(),
        history.starved.len(),
        recoveries.len(),
        seconds(recoveries.get(recoveries.len() / 2)),
        seconds(recoveries.last()),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The promises that these holds break. Each is a mode, a token and its validity.
    fn broken(holds: &[(Mode, u64, Range<u64>)], calm: Option<Range<u64>>) -> Vec<&'static str> {
        let hold = |(mode, token, valid): &(Mode, u64, Range<u64>)| Hold {
            name: NAMES[0],
            mode: *mode,
            worker: 0,
            token: *token,
            asked: valid.start - 2,
            valid: valid.clone(),
            was_lost: false,
        };
        let history = History {
            holds: holds.iter().map(hold).collect(),
            calms: calm.into_iter().collect(),
            ..History::default()
        };
        violations(&history).iter().map(|violation| violation.promise).collect()
    }

    #[test]
    fn each_promise_is_checked_at_its_edge() {
        use Mode::*;
        assert!(
            broken(&[(Exclusive, 1, 10..20), (Read, 3, 20..30), (Read, 2, 21..30)], None)
                .is_empty()
        );
        assert_eq!(broken(&[(Read, 1, 10..21), (Exclusive, 2, 20..30)], None), ["exclusion"]);
        assert_eq!(broken(&[(Read, 3, 20..30), (Read, 3, 23..30)], None), ["fencing"]);
        assert_eq!(broken(&[(Exclusive, 2, 10..11), (Exclusive, 1, 11..30)], None), ["fencing"]);
        let permits =
            [(Permit, 1, 10..90), (Permit, 2, 20..90), (Permit, 3, 30..41), (Permit, 4, 40..90)];
        assert!(broken(&permits[..3], None).is_empty());
        assert_eq!(broken(&permits, None), ["permits"]);
        assert_eq!(broken(&permits[..1], Some(5..50)), ["progress"]);
    }

    #[test]
    fn an_error_without_a_cause_breaks_a_promise() {
        let mut history = History::default();
        history.read("error 0 10 20 - Busy [1=Timeout] it is busy").unwrap();
        history.read("error 0 30 40 - Lost [] it is lost").unwrap();
        let [violation] = &violations(&history)[..] else { panic!("one error is to blame") };
        assert_eq!((violation.promise, violation.time), (ERRORS, 40));
    }
}
