//! A batch job that must not run twice at once: `cargo run --example batch_job`.
//!
//! Two copies start together on servers that the example runs itself. One works, and the other
//! says who beat it. A real job would use `Client::from_env()`.

use std::thread;
use std::time::Duration;

use quorumlock::testing::Servers;
use quorumlock::{Client, Error};

fn nightly_report(client: &Client, copy: &str) -> Result<(), Error> {
    let mutex = client
        .mutex("nightly-report")
        .label(copy)
        // If this process dies, another may start after 10 s. While it lives, the guard renews.
        .lease(Duration::from_secs(10))
        // If it hangs, another may start after an hour.
        .max_hold(Duration::from_secs(3600));

    let guard = match mutex.try_lock() {
        Ok(guard) => guard,
        Err(error) if error.is_busy() => {
            println!("{copy}: skipped, because {error}");
            return Ok(());
        }
        // Dead servers or a wrong password are a failure, and no sign that the job ran elsewhere.
        Err(error) => return Err(error),
    };
    for part in 1..=3 {
        guard.check()?;
        thread::sleep(Duration::from_millis(200));
        println!("{copy}: wrote part {part} of 3");
    }
    guard.release()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let servers = Servers::start(3)?;
    let client = Client::connect(servers.urls())?;
    thread::scope(|scope| {
        let second = scope.spawn(|| nightly_report(&client, "second copy"));
        nightly_report(&client, "first copy")?;
        Ok(second.join().map_err(|_| "the second copy panicked")??)
    })
}
