//! Many guards in one client, and a long load with a node frozen. It reads `/proc`, and so needs Linux.

use std::time::{Duration, Instant};
use std::{env, fs, thread};

use quorumlock::Client;
use quorumlock::testing::Servers;
use rustix::time::{ClockId, clock_gettime};

use crate::report::verdict;
use crate::{Failure, child, clients, on_threads};

/// How many guards, and their lease. Both make 10,000 renewals a second.
type Guards = (usize, Duration);

pub const FEW: Guards = (10_000, Duration::from_secs(3));
pub const MANY: Guards = (100_000, Duration::from_secs(30));
const TIME: Duration = Duration::from_secs(60);
const CALLERS: usize = 16;

pub fn run() -> Result<bool, Failure> {
    println!("\nOne client renews its guards on five nodes for {TIME:?}");
    println!(
        "{:33}{:>6}{:>14}{:>16}{:>14}{:>18}",
        "", "lost", "bytes a guard", "µs a renewal", "more threads", "more connections"
    );
    let (mut all_met, mut limit) = (true, 2048.0);
    for (role, (count, lease)) in [("few guards", FEW), ("many guards", MANY)] {
        let servers = Servers::start(5)?;
        let [lost, bytes, micros, threads, sockets] = child::start(role, &servers)?.figures()?;
        let is_met = lost + threads + sockets == 0.0 && bytes <= limit;
        println!(
            "{:33}{lost:>6}{bytes:>14.0}{micros:>16.1}{threads:>14}{sockets:>18}  {}",
            format!("{count} guards, {lease:?} lease"),
            verdict(is_met)
        );
        (all_met, limit) = (all_met && is_met, bytes);
    }

    let servers = Servers::start(5)?;
    servers[0].freeze()?;
    let [early, late, cycles] = child::start("load", &servers)?.figures()?;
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

fn status(field: &str) -> Result<f64, Failure> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix(field));
    Ok(line.and_then(|line| line.split_whitespace().next()).ok_or("no such field")?.parse()?)
}

/// The peak of resident memory in bytes, the threads, and the open descriptors.
fn usage() -> Result<[f64; 3], Failure> {
    let descriptors = fs::read_dir("/proc/self/fd")?.count() as f64;
    Ok([status("VmHWM:")? * 1024.0, status("Threads:")?, descriptors])
}

fn processor_time() -> Result<Duration, Failure> {
    Ok(clock_gettime(ClockId::ProcessCPUTime).try_into()?)
}

/// Prints the guards lost, and what the rest cost beyond what one guard does.
pub fn hold((count, lease): Guards) -> Result<(), Failure> {
    let client = Client::from_env()?;
    let _first = client.mutex("first").lease(lease).lock()?;
    thread::sleep(Duration::from_millis(500));
    let before = usage()?;

    let take = |caller| {
        let names = (caller..count).step_by(CALLERS).map(|number| format!("guard-{number}"));
        Ok(names
            .map(|name| client.mutex(name).lease(lease).lock())
            .collect::<Result<Vec<_>, _>>()?)
    };
    let guards = on_threads(CALLERS, take)?;
    let began = processor_time()?;
    thread::sleep(TIME);
    let (spent, after) = (processor_time()? - began, usage()?);

    let lost = guards.iter().flatten().filter(|guard| guard.check().is_err()).count();
    let renewals = count as f64 * TIME.div_duration_f64(lease / 3);
    let [bytes, threads, sockets] = std::array::from_fn(|at| after[at] - before[at]);
    let micros = spent.as_secs_f64() * 1e6 / renewals;
    println!("{lost} {} {micros} {threads} {sockets}", bytes / count as f64);
    // Releasing them one by one would only take time.
    std::mem::forget(guards);
    Ok(())
}

/// Prints the peak of memory early in the load and at its end, and the cycles that it did.
pub fn load() -> Result<(), Failure> {
    let urls: Vec<_> = env::var("QLOCK_NODES")?.split(',').map(str::to_owned).collect();
    let (mut client, began) = (clients::quorumlock(&urls)?, Instant::now());
    let mut cycles = 0;
    for until in [began + TIME / 6, began + TIME] {
        cycles += client(CALLERS, until)?;
        println!("{}", usage()?[0]);
    }
    println!("{cycles}");
    Ok(())
}
