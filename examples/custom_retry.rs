//! A retry policy of one's own: `cargo run --example custom_retry`.

use std::time::Duration;

use quorumlock::testing::Servers;
use quorumlock::{Client, RetryPolicy};

/// Pauses one step longer each time, and gives up when the next pause would pass its budget.
struct Linear {
    step: Duration,
    budget: Duration,
}

impl RetryPolicy for Linear {
    fn pause(&self, failures: u32, waited: Duration) -> Option<Duration> {
        let pause = self.step.saturating_mul(failures);
        println!("attempt {failures} failed after {} ms", waited.as_millis());
        (waited.saturating_add(pause) <= self.budget).then_some(pause)
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let servers = Servers::start(3)?;
    let client = Client::connect(servers.urls())?;
    let policy = Linear { step: Duration::from_millis(100), budget: Duration::from_millis(800) };
    let mutex = client.mutex("export").retry(policy);

    let rival = client.mutex("export").label("a rival").lock()?;
    match mutex.lock() {
        Ok(_) => return Err("two guards held the lock at once".into()),
        Err(error) => println!("gave up: {error}"),
    }

    drop(rival);
    let outcome = mutex.with_lock(|_| "exported")?;
    println!("once the rival had gone: {}", outcome.value);
    Ok(outcome.held?)
}
