//! Summing up repeated runs, and how far to trust them.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fmt, fs};

use crate::Failure;

/// The results of one measurement's runs.
#[derive(Default)]
pub struct Runs(Vec<f64>);

impl Runs {
    pub fn push(&mut self, result: f64) {
        self.0.push(result);
        self.0.sort_by(f64::total_cmp);
    }

    pub fn median(&self) -> f64 {
        self.0[self.0.len() / 2]
    }

    pub fn highest(&self) -> f64 {
        self.0[self.0.len() - 1]
    }
}

/// The median, and half the distance between the quartiles as a share of it.
impl fmt::Display for Runs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quartile = |number: usize| self.0[self.0.len() * number / 4];
        let spread = (quartile(3) - quartile(1)) / 2.0 / self.median();
        f.pad(&format!("{:.0} ±{:.0}%", self.median(), spread * 100.0))
    }
}

/// A run is disturbed if other virtual machines took more than this share of the processor.
const MOST_STOLEN: f64 = 0.05;
const MOST_TRIES: usize = 3;

/// Whether a run of the present case was disturbed at every try.
static IS_DISTURBED: AtomicBool = AtomicBool::new(false);

/// Makes a run, and makes it again if it was disturbed.
pub fn quiet<T>(mut run: impl FnMut() -> Result<T, Failure>) -> Result<T, Failure> {
    let mut tries = 1..MOST_TRIES;
    loop {
        let (before, figures) = (Ticks::read(), run()?);
        let is_disturbed =
            before.and_then(Ticks::stolen_since).is_some_and(|share| share > MOST_STOLEN);
        if !is_disturbed || tries.next().is_none() {
            IS_DISTURBED.fetch_or(is_disturbed, Relaxed);
            return Ok(figures);
        }
    }
}

/// The results of `count` quiet runs, each of which gives `N` figures.
pub fn runs<const N: usize>(
    count: usize,
    mut run: impl FnMut() -> Result<[f64; N], Failure>,
) -> Result<[Runs; N], Failure> {
    begin_case();
    let mut all = [(); N].map(|()| Runs::default());
    for _ in 0..count {
        all.iter_mut().zip(quiet(&mut run)?).for_each(|(runs, figure)| runs.push(figure));
    }
    Ok(all)
}

pub fn begin_case() {
    IS_DISTURBED.store(false, Relaxed);
}

pub fn verdict(is_met: bool) -> String {
    let mark = if IS_DISTURBED.load(Relaxed) { " (no quiet run)" } else { "" };
    format!("{}{mark}", if is_met { "met" } else { "MISSED" })
}

/// The processor time that Linux has counted, and the part of it that a hypervisor withheld.
pub struct Ticks {
    all: f64,
    stolen: f64,
}

impl Ticks {
    pub fn read() -> Option<Ticks> {
        let stat = fs::read_to_string("/proc/stat").ok()?;
        let ticks: Vec<f64> =
            stat.split_whitespace().skip(1).take(8).flat_map(str::parse).collect();
        Some(Ticks { all: ticks.iter().sum(), stolen: *ticks.get(7)? })
    }

    pub fn stolen_since(self) -> Option<f64> {
        Ticks::read().map(|now| (now.stolen - self.stolen) / (now.all - self.all))
    }
}
