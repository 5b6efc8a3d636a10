//! Choices that the seed makes. `fastrand`'s generator for this thread is the only source.

use std::time::Duration;

use uuid::Uuid;

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub fn percent(chance: u32) -> bool {
    fastrand::u32(..100) < chance
}

pub fn below(count: usize) -> usize {
    fastrand::u32(..count as u32) as usize
}

pub fn one_of<T: Copy>(choices: &[T]) -> T {
    choices[below(choices.len())]
}

/// `count` different numbers below `of`.
pub fn some_of(count: usize, of: usize) -> Vec<usize> {
    let mut all: Vec<_> = (0..of).collect();
    (0..count).map(|_| all.swap_remove(below(all.len()))).collect()
}

pub fn up_to(most: Duration) -> Duration {
    Duration::from_nanos(fastrand::u64(..=most.as_nanos() as u64))
}

/// A span up to `most`, as often near a thousandth of it as near all of it.
pub fn any_scale(most: Duration) -> Duration {
    up_to(most / (1 << below(11)))
}

pub fn id() -> Uuid {
    Uuid::from_u128(fastrand::u128(..))
}
