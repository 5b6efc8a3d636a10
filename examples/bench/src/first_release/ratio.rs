//! Whether the ratios of paired turns differ from 1 by more than their noise.

use std::fmt;

/// Two compilations of the same code can differ this much, however steady the machine is.
const LEAST_NOISE: f64 = 1.03;

pub struct Ratio {
    /// The geometric mean. Over 1 is better.
    mean: f64,
    /// The true ratio is within this factor of the mean, with 99 % confidence.
    noise: f64,
}

impl Ratio {
    /// It needs at least four ratios.
    pub fn of(ratios: impl Iterator<Item = f64>) -> Ratio {
        let logs: Vec<f64> = ratios.map(f64::ln).collect();
        let count = logs.len() as f64;
        let mean = logs.iter().sum::<f64>() / count;
        let variance = logs.iter().map(|log| (log - mean).powi(2)).sum::<f64>() / (count - 1.0);
        // Student's t at 99.5 %, to within 5 % from three degrees of freedom.
        let t = 2.576 + 4.92 / (count - 2.6);
        let noise = (t * (variance / count).sqrt()).exp();
        Ratio { mean: mean.exp(), noise: noise.max(LEAST_NOISE) }
    }

    /// A figure of zero gives no ratio, and must not pass for a good one.
    pub fn is_worse(&self) -> bool {
        !self.mean.is_finite() || self.mean * self.noise < 1.0
    }
}

/// The ratio, the noise and the verdict.
impl fmt::Display for Ratio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = match (self.is_worse(), self.mean > self.noise) {
            (true, _) => "WORSE",
            (false, true) => "better",
            (false, false) => "within noise",
        };
        let noise = match self.noise < 10.0 {
            true => format!("{:.0}%", (self.noise - 1.0) * 100.0),
            false => "wide".into(),
        };
        write!(f, "{:>8.2}{noise:>8}  {verdict}", self.mean)
    }
}
