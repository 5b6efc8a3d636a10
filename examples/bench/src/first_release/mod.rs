//! This build beside the first release: no row may be worse, beyond noise.
//!
//! Both run this benchmark's own code, in a new process and on new servers for each turn.

mod ratio;
mod rows;

use std::env;
use std::path::Path;

use self::ratio::Ratio;
use self::rows::{Better, Row};
use crate::Failure;
use crate::child::Build;
use crate::report::Runs;

/// The figures of two neighbouring turns: this build's, and the first release's.
type Pair = [Vec<f64>; 2];

pub fn has_row(word: &str) -> bool {
    rows::all().iter().any(|row| row.title.contains(word))
}

/// Runs the rows that have one of `words` in their title, or all if there are no words.
pub fn run(words: &[String]) -> Result<bool, Failure> {
    let first = env::var_os("BENCH_FIRST_RELEASE")
        .ok_or("run this through scripts/bench, which builds the first release")?;
    let builds = [Build::this()?, Build::at(Path::new(&first))];
    println!("\nBeside the first release, in alternating turns: a ratio over 1 is better");
    println!(
        "{:46}{:>16}{:>7}{:>12}{:>15}{:>8}{:>8}",
        "", "", "turns", "this build", "first release", "ratio", "noise"
    );
    let mut rows = rows::all();
    rows.retain(|row| words.is_empty() || words.iter().any(|word| row.title.contains(word)));
    let mut all_met = true;
    for row in &rows {
        let mut pairs = alternate(row, &builds)?;
        // Among so many rows, one may look worse by chance. More turns tell which it is.
        if ratios(row, &pairs).iter().any(Ratio::is_worse) {
            pairs.extend(alternate(row, &builds)?);
        }
        for (at, ratio) in ratios(row, &pairs).iter().enumerate() {
            let [this, first] = [0, 1].map(|build| {
                let mut runs = Runs::default();
                pairs.iter().for_each(|pair| runs.push(pair[build][at]));
                runs.median()
            });
            let (title, unit, turns) = (&row.title, row.figures[at].0, pairs.len());
            println!("{title:46}{unit:>16}{turns:>7}{this:>12.1}{first:>15.1}{ratio}");
            all_met &= !ratio.is_worse();
        }
    }
    Ok(all_met)
}

/// Each build goes first in every other pair, so that a steady drift favours neither.
fn alternate(row: &Row, builds: &[Build; 2]) -> Result<Vec<Pair>, Failure> {
    let measure = |number: usize| {
        let mut pair = Pair::default();
        for build in [number % 2, 1 - number % 2] {
            pair[build] = (row.turn)(&builds[build])?;
        }
        Ok(pair)
    };
    (0..row.turns).map(measure).collect()
}

/// One for each of the row's figures.
fn ratios(row: &Row, pairs: &[Pair]) -> Vec<Ratio> {
    let of_figure = |(at, (_, better)): (usize, &(_, Better))| {
        Ratio::of(pairs.iter().map(|[this, first]| match better {
            Better::Higher => this[at] / first[at],
            Better::Lower => first[at] / this[at],
        }))
    };
    row.figures.iter().enumerate().map(of_figure).collect()
}
