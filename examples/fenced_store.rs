//! A store that refuses a holder who was paused past its lease: `cargo run --example fenced_store`.

use std::thread;
use std::time::Duration;

use quorumlock::Client;
use quorumlock::testing::Servers;

/// Remembers the highest token that it has seen. A real store must compare and write in one step.
#[derive(Default)]
struct Store {
    fence: u64,
    value: String,
}

impl Store {
    fn write(&mut self, token: u64, value: &str) -> Result<(), String> {
        // An equal token is the same holder, writing again.
        if token < self.fence {
            return Err(format!(
                "token {token} is stale, because {} has written since",
                self.fence
            ));
        }
        (self.fence, self.value) = (token, value.to_owned());
        Ok(())
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let servers = Servers::start(3)?;
    let client = Client::connect(servers.urls())?;
    let mut store = Store::default();

    // With renewal off, a sleep stands for a pause of the whole process.
    let slow = client.mutex("prices").lease(Duration::from_millis(500)).auto_renew(false).lock()?;
    slow.check()?;
    println!("the first holder checks its lock, and is then paused");
    thread::sleep(Duration::from_millis(600));

    let next = client.mutex("prices").lock()?;
    store.write(next.fencing_token(), "new prices")?;
    println!("the second holder writes with token {}", next.fencing_token());

    match store.write(slow.fencing_token(), "old prices") {
        Ok(()) => return Err("the store took a stale write".into()),
        Err(refusal) => println!("the first holder wakes and writes, and is refused: {refusal}"),
    }
    println!("the store holds {:?}", store.value);
    Ok(())
}
