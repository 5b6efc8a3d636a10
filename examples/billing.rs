//! Four processes bill 10,000 accounts with no coordinator, while one of them and a server are
//! killed: `cargo run --example billing`.
//!
//! `once_each` sees to it that no account is missed. A worker that dies between the charge and
//! `succeed` makes another run that account again, so the store sees to it that none is billed twice.

use std::error::Error;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use quorumlock::Client;
use quorumlock::testing::{Server, Servers};
use redis::{Commands, Connection, RedisResult};

const ACCOUNTS: usize = 10_000;
const WORKERS: usize = 4;
/// The first worker hangs after this many charges, and is killed there.
const HANGS_AT: usize = 500;

/// The count of charges for each account. Reads and writes both refuse a token below one that it has seen.
struct Store(Connection);

impl Store {
    fn open(url: &str) -> RedisResult<Store> {
        redis::Client::open(url)?.get_connection().map(Store)
    }

    /// Adds to an account's charges, and returns them.
    fn add(&mut self, account: &[u8], token: u64, charges: u32) -> RedisResult<u32> {
        const FENCED: &str = "
            if tonumber(ARGV[2]) < tonumber(redis.call('HGET', 'fences', ARGV[1]) or 0) then
              return redis.error_reply('STALE a later run has been here')
            end
            redis.call('HSET', 'fences', ARGV[1], ARGV[2])
            return redis.call('HINCRBY', 'charges', ARGV[1], ARGV[3])";
        redis::cmd("EVAL")
            .arg(FENCED)
            .arg(0)
            .arg(account)
            .arg(token)
            .arg(charges)
            .query(&mut self.0)
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    match &env::args().skip(1).collect::<Vec<_>>()[..] {
        [name, store] => work(name, Store::open(store)?),
        _ => direct(),
    }
}

fn work(name: &str, mut store: Store) -> Result<(), Box<dyn Error>> {
    let accounts = (0..ACCOUNTS).map(|number| format!("2031-05:account-{number}"));
    let (mut billed, mut found_billed) = (0, 0);
    for run in Client::from_env()?.once_each(accounts).lease(Duration::from_secs(5)) {
        let run = run?;
        // The read raises the fence, so no earlier run can charge between it and our own charge.
        if store.add(run.name(), run.fencing_token(), 0)? == 0 {
            store.add(run.name(), run.fencing_token(), 1)?;
            billed += 1;
        } else {
            found_billed += 1;
        }
        if name == "worker 1" && billed == HANGS_AT {
            println!(
                "{name} has billed {billed} accounts, and hangs before it can say so of the last"
            );
            thread::sleep(Duration::from_secs(600));
        }
        run.succeed()?;
    }
    println!("{name} billed {billed} accounts, and found {found_billed} billed by a run that died");
    Ok(())
}

fn direct() -> Result<(), Box<dyn Error>> {
    let (mut servers, store) = (Servers::start(3)?, Server::start()?);
    let start = |number| {
        let mut worker = Command::new(env::current_exe()?);
        worker
            .args([format!("worker {number}"), store.url()])
            .env("QLOCK_NODES", servers.urls().join(","));
        worker.stdout(if number == 1 { Stdio::piped() } else { Stdio::inherit() }).spawn()
    };
    let mut workers = (1..=WORKERS).map(start).collect::<Result<Vec<_>, _>>()?;

    let mut victim = workers.remove(0);
    let last_words = victim.stdout.take().and_then(|pipe| BufReader::new(pipe).lines().next());
    let _ = victim.kill();
    victim.wait()?;
    println!("{}", last_words.ok_or("the first worker failed")??);
    servers[0].kill()?;
    println!("--- killed that worker, and one of the three servers");
    for mut worker in workers {
        worker.wait()?.success().then_some(()).ok_or("a worker failed")?;
    }

    let charges: Vec<u32> = Store::open(&store.url())?.0.hvals("charges")?;
    let once = charges.iter().filter(|count| **count == 1).count();
    if once != ACCOUNTS {
        return Err(format!("only {once} of {ACCOUNTS} accounts were billed exactly once").into());
    }
    println!("All {ACCOUNTS} accounts were billed, and none twice.");
    Ok(())
}
