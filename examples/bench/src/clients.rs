//! Each client's lock and unlock, repeated until a deadline, each caller on a name of its own.

use std::time::{Duration, Instant};

use quorumlock::Client;
use redis::Connection;
use tokio::runtime::{Builder, Runtime};

use crate::{Failure, on_threads};

pub const LEASE: Duration = Duration::from_secs(30);

/// Takes the number of callers and the deadline, and returns the cycles that were done.
pub type Cycles = Box<dyn FnMut(usize, Instant) -> Result<usize, Failure>>;

pub fn repeat(
    until: Instant,
    mut cycle: impl FnMut() -> Result<(), Failure>,
) -> Result<usize, Failure> {
    let mut cycles = 0;
    while Instant::now() < until {
        cycle()?;
        cycles += 1;
    }
    Ok(cycles)
}

pub fn quorumlock(urls: &[String]) -> Result<Cycles, Failure> {
    let client = Client::connect(urls)?;
    Ok(Box::new(move |callers, until| {
        let call = |caller| {
            let mutex = client.mutex(format!("ours-{caller}")).lease(LEASE);
            repeat(until, || Ok(mutex.lock()?.release()?))
        };
        Ok(on_threads(callers, call)?.iter().sum())
    }))
}

/// rslock as it is meant to be used: one task for each caller.
pub fn rslock(urls: &[String], mut runtime: Builder) -> Result<Cycles, Failure> {
    let runtime: Runtime = runtime.enable_all().build()?;
    let manager = rslock::LockManager::new(urls.to_vec());
    Ok(Box::new(move |callers, until| {
        let call = |caller| {
            let (manager, name) = (manager.clone(), format!("rslock-{caller}"));
            runtime.spawn(async move {
                let mut cycles = 0;
                while Instant::now() < until {
                    let lock = manager.lock(name.as_str(), LEASE).await?;
                    manager.unlock(&lock).await;
                    cycles += 1;
                }
                Ok::<_, Failure>(cycles)
            })
        };
        let tasks: Vec<_> = (0..callers).map(call).collect();
        tasks.into_iter().map(|task| runtime.block_on(task)?).sum()
    }))
}

pub fn redlock(urls: &[String]) -> Cycles {
    let manager = redlock::RedLock::new(urls.to_vec());
    Box::new(move |callers, until| {
        let call = |caller| {
            let name = format!("redlock-{caller}");
            repeat(until, || {
                let lock = manager.lock(name.as_bytes(), LEASE.as_millis() as usize)?;
                manager.unlock(&lock.ok_or("redlock found its own lock busy")?);
                Ok(())
            })
        };
        Ok(on_threads(callers, call)?.iter().sum())
    })
}

/// No lock at all: one thread sends every caller's `SET NX` in one pipeline, and then every `DEL`.
pub fn floor(urls: &[String]) -> Result<Cycles, Failure> {
    let connect = |url: &String| redis::Client::open(url.as_str())?.get_connection();
    let mut nodes: Vec<Connection> = urls.iter().map(connect).collect::<Result<_, _>>()?;
    Ok(Box::new(move |callers, until| {
        let (mut set, mut delete) = (redis::pipe(), redis::pipe());
        for name in (0..callers).map(|caller| format!("floor-{caller}")) {
            set.cmd("SET")
                .arg(&name)
                .arg("x".repeat(20))
                .arg("NX")
                .arg("PX")
                .arg(LEASE.as_millis() as u64);
            delete.cmd("DEL").arg(&name);
        }
        let steps = [set.get_packed_pipeline(), delete.get_packed_pipeline()];
        let rounds = repeat(until, || {
            for step in &steps {
                nodes.iter_mut().try_for_each(|node| node.send_packed_command(step))?;
                for node in &mut nodes {
                    (0..callers)
                        .try_for_each(|_| node.recv_response()?.extract_error().map(drop))?;
                }
            }
            Ok(())
        })?;
        Ok(rounds * callers)
    }))
}
