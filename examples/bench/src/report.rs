//! Summing up repeated runs, and how far to trust them.

use std::{fmt, fs};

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

pub fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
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
