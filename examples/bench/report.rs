//! Summing up repeated runs.

use std::fmt;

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
