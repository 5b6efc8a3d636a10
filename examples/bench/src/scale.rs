//! Many guards in one client, and a long load with a node frozen. It reads `/proc`, and so needs Linux.

use std::time::{Duration, Instant};
use std::{fs, thread};

use quorumlock::Client;
use quorumlock::testing::Servers;
use rustix::time::{ClockId, clock_gettime};

use crate::child::{self, Child};
use crate::report::{quiet, verdict};
use crate::{Failure, clients, on_threads};

/// How many guards, and their lease.
type Guards = (usize, Duration);

const FEW: Guards = (10_000, Duration::from_secs(3));
const MANY: Guards = (100_000, Duration::from_secs(6));
const TIME: Duration = Duration::from_secs(30);
const CALLERS: usize = 16;
/// A client that can hardly renew what it has takes new locks slowly, so it gets only this long.
const LONGEST_TAKING: Duration = Duration::from_secs(30);

pub fn run() -> Result<bool, Failure> {
    println!("\nOne client renews its guards on five nodes for {TIME:?}");
    println!(
        "{:33}{:>12}{:>6}{:>14}{:>16}{:>14}{:>18}",
        "", "taken", "lost", "bytes a guard", "µs a renewal", "more threads", "more connections"
    );
    let mut all_met = true;
    for (count, lease) in [FEW, MANY] {
        let [taken, lost, bytes, micros, threads, sockets] = quiet(|| measure((count, lease)))?;
        let is_met = lost + threads + sockets == 0.0 && bytes <= 2048.0 && taken == count as f64;
        println!(
            "{:33}{taken:>12}{lost:>6}{bytes:>14.0}{micros:>16.1}{threads:>14}{sockets:>18}  {}",
            format!("{count} guards, {lease:?} lease"),
            verdict(is_met)
        );
        all_met &= is_met;
    }

    let servers = Servers::start(5)?;
    servers[0].freeze()?;
    let [early, late, cycles] = Child::start("load", &servers.urls())?.ask(&[])?;
    let is_flat = late <= early * 1.1;
    println!(
        "{CALLERS} callers, one node frozen, {cycles} cycles: {:.0} KiB after {:?}, {:.0} KiB after {TIME:?}  {}",
        early / 1024.0,
        TIME / 6,
        late / 1024.0,
        verdict(is_flat)
    );
    Ok(all_met && is_flat)
}

/// The figures of [`hold`] on new servers. [`TIME`] must be a whole number of thirds of the lease.
fn measure((count, lease): Guards) -> Result<[f64; 6], Failure> {
    let servers = Servers::start(5)?;
    let settings = [count as f64, lease.as_secs_f64(), TIME.as_secs_f64()];
    Child::start("guards", &servers.urls())?.ask(&settings)
}

fn status(field: &str) -> Result<f64, Failure> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix(field));
    Ok(line.and_then(|line| line.split_whitespace().next()).ok_or("no such field")?.parse()?)
}

/// The peak of resident memory in bytes, the threads, and the open descriptors.
pub fn usage() -> Result<[f64; 3], Failure> {
    let descriptors = fs::read_dir("/proc/self/fd")?.count() as f64;
    Ok([status("VmHWM:")? * 1024.0, status("Threads:")?, descriptors])
}

fn processor_time() -> Result<Duration, Failure> {
    Ok(clock_gettime(ClockId::ProcessCPUTime).try_into()?)
}

/// The guards that were taken in time, the guards lost, and what the rest cost beyond what one guard does.
pub fn hold([count, lease, time]: [f64; 3]) -> Result<[f64; 6], Failure> {
    let (count, [lease, time]) = (count as usize, [lease, time].map(Duration::from_secs_f64));
    let client = Client::from_env()?;
    let first = client.mutex("first").lease(lease).lock()?;
    thread::sleep(Duration::from_millis(500));
    let before = usage()?;

    let end = Instant::now() + LONGEST_TAKING;
    let take = |caller| {
        let names = (caller..count).step_by(CALLERS).map(|number| format!("guard-{number}"));
        let left = || end.saturating_duration_since(Instant::now());
        let in_time = names.take_while(|_| !left().is_zero());
        let mut guards = Vec::new();
        for name in in_time {
            match client.mutex(name).lease(lease).try_lock_for(left()) {
                Ok(guard) => guards.push(guard),
                // The last call may be cut short by the end of the time.
                Err(_) if left().is_zero() => break,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(guards)
    };
    let guards = on_threads(CALLERS, take)?;
    let count = guards.iter().map(Vec::len).sum::<usize>();
    let began = processor_time()?;
    thread::sleep(time);
    let (spent, after) = (processor_time()? - began, usage()?);

    let lost = guards.iter().flatten().filter(|guard| guard.check().is_err()).count();
    let renewals = (count - lost).max(1) as f64 * time.div_duration_f64(lease / 3);
    let [bytes, threads, sockets] = std::array::from_fn(|at| after[at] - before[at]);
    let micros = spent.as_secs_f64() * 1e6 / renewals;
    // Releasing them one by one would only take time.
    std::mem::forget((first, guards));
    Ok([count as f64, lost as f64, bytes / count as f64, micros, threads, sockets])
}

/// The peak of memory early in the load and at its end, and the cycles that it did.
pub fn load([]: [f64; 0]) -> Result<[f64; 3], Failure> {
    let (mut client, began) = (clients::quorumlock(&child::urls()?)?, Instant::now());
    let mut cycles = client(CALLERS, began + TIME / 6)?;
    let [early, ..] = usage()?;
    cycles += client(CALLERS, began + TIME)?;
    Ok([early, usage()?[0], cycles as f64])
}
