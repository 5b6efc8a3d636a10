//! The benchmark's rows, cut into short turns.

use std::time::Duration;

use crate::child::Build;
use crate::{Failure, command, contention, deaths, scale, throughput};

pub enum Better {
    Higher,
    Lower,
}

/// A unit, and which way is better.
type Figure = (&'static str, Better);

/// Measures one build once, and returns a number for each figure.
type Turn = Box<dyn Fn(&Build) -> Result<Vec<f64>, Failure>>;

pub struct Row {
    pub title: String,
    pub figures: &'static [Figure],
    /// For each build. It is even, so that each goes first equally often.
    pub turns: usize,
    pub turn: Turn,
}

const WITH_AND_WITHOUT_A_FROZEN_NODE: [(&str, bool); 2] =
    [("", false), (", one node frozen", true)];

/// As many renewals a second as [`scale::FEW`], and few enough to take in a short turn.
const MORE_GUARDS: scale::Guards = (30_000, Duration::from_secs(9));

pub fn all() -> Vec<Row> {
    let mut rows = Vec::new();
    for (title, callers, nodes, _) in throughput::CASES {
        rows.push(Row {
            title: format!("throughput: {title}"),
            figures: &[("cycles/s", Better::Higher)],
            turns: 16,
            turn: Box::new(move |build| {
                Ok(vec![throughput::turn(build, callers, nodes, Duration::from_millis(250))?])
            }),
        });
    }
    for (suffix, is_one_frozen) in WITH_AND_WITHOUT_A_FROZEN_NODE {
        rows.push(Row {
            title: format!("contention: one lock{suffix}"),
            figures: &[("hand-offs/s", Better::Higher), ("p99 wait, ms", Better::Lower)],
            turns: 8,
            turn: Box::new(move |build| {
                Ok(contention::turn(build, is_one_frozen, Duration::from_millis(750))?.into())
            }),
        });
    }
    for (case, (title, signal, _)) in deaths::CASES.into_iter().enumerate() {
        rows.push(Row {
            title: format!("deaths: {title}"),
            figures: &[("ms", Better::Lower)],
            // A waiter's delay is a fixed timeout, and hardly varies.
            turns: if signal.is_some() { 4 } else { 6 },
            // The servers give an expiry in whole milliseconds, so a shorter delay says nothing.
            turn: Box::new(move |build| Ok(vec![deaths::turn(build, case)?.max(1.0)])),
        });
    }
    for (suffix, is_one_frozen) in WITH_AND_WITHOUT_A_FROZEN_NODE {
        rows.push(Row {
            title: format!("command: qlock run{suffix}"),
            figures: &[("ms", Better::Lower)],
            turns: 16,
            turn: Box::new(move |build| Ok(vec![command::turn(build, is_one_frozen, 11)?])),
        });
    }
    for (guards @ (count, lease), turns) in [(scale::FEW, 6), (MORE_GUARDS, 4)] {
        rows.push(Row {
            title: format!("scale: {count} guards, {lease:?} lease"),
            figures: &[("bytes a guard", Better::Lower), ("µs a renewal", Better::Lower)],
            turns,
            turn: Box::new(move |build| {
                let [_, bytes, micros, ..] = scale::turn(build, guards, lease / 3)?;
                Ok(vec![bytes, micros])
            }),
        });
    }
    rows
}
