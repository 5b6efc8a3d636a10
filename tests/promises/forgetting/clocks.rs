//! Servers whose clocks are stepped.

use std::fs::{self, File};
use std::io::Write;
use std::process::Command;
use std::thread;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use tempfile::TempDir;

use super::*;

/// The one wall clock of the servers that it starts.
struct Clock(TempDir);

impl Clock {
    fn new() -> Clock {
        let folder = TempDir::new().unwrap();
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/promises/support/server_clock.c");
        let mut compiler = Command::new("cc");
        compiler.args(["-shared", "-fPIC", source, "-o"]).arg(folder.path().join("clock.so"));
        assert!(compiler.status().unwrap().success());
        fs::write(folder.path().join("shift"), [0; 8]).unwrap();
        Clock(folder)
    }

    fn start(&self) -> Server {
        let [library, shift] = ["clock.so", "shift"].map(|name| self.0.path().join(name));
        let variables = [("LD_PRELOAD", library.as_ref()), ("TEST_SERVER_CLOCK", shift.as_ref())];
        Server::start_with_env(&[], &variables).unwrap()
    }

    /// Puts the clock this far ahead of ours, and checks that `server` shows it.
    fn set(&self, seconds: i64, server: &Server) {
        let mut file = File::options().write(true).open(self.0.path().join("shift")).unwrap();
        file.write_all(&seconds.to_ne_bytes()).unwrap();
        let (theirs, _): (i64, i64) = server.query(&["TIME"]);
        let ours = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() as i64;
        assert!((theirs - ours - seconds).abs() < 30);
    }
}

#[test]
fn a_step_of_a_majoritys_clocks_costs_no_lock_of_any_kind_and_no_record() {
    for (count, step) in [(1, 100_000), (3, 100_000), (3, -100_000)] {
        let clock = Clock::new();
        let start = |node| if node < 2 { clock.start() } else { Server::start().unwrap() };
        let servers: Vec<_> = (0..count).map(start).collect();
        let (holder, rival) = (client(&servers), client(&servers));
        let holders = Holders::new(&holder, HOUR);
        leave_the_unattended(&holder);
        held_on(&servers, &record("done"));
        clock.set(step, &servers[0]);
        assert_eq!(servers[0].has("mutex"), step < 0);
        for rival in [&rival, &client(&servers)] {
            Holders::are_in_the_way_of(rival);
            finds_the_unattended(rival);
            assert!(!is_in_quarantine(rival));
        }
        holders.finish_before(&rival);
    }
}

#[test]
fn a_holder_renews_through_a_step_and_a_dead_one_is_not_kept_longer_for_it() {
    let clock = Clock::new();
    let servers = [clock.start()];
    let (holder, rival, began) = (client(&servers), client(&servers), Instant::now());
    let holders = Holders::new(&holder, secs(3));
    abandon(&holder, "dead", secs(3));
    let end = Instant::now() + secs(3) + ms(500);
    clock.set(3600, &servers[0]);
    assert!(rival.mutex("dead").try_lock().is_err() || began.elapsed() >= secs(3));
    thread::sleep(end - Instant::now());
    rival.mutex("dead").try_lock().unwrap().release().unwrap();
    Holders::are_in_the_way_of(&rival);
    holders.finish_before(&rival);
}

#[test]
fn a_step_after_a_restart_neither_ends_the_quarantine_nor_makes_it_endless() {
    for step in [3600, -3600] {
        let clock = Clock::new();
        let (mut servers, began) = ([clock.start()], Instant::now());
        servers[0].restart().unwrap();
        let early = client(&servers);
        assert!(is_in_quarantine(&early) || began.elapsed() >= QUARANTINE);
        clock.set(step, &servers[0]);
        eventually("the quarantine ends", || {
            !is_in_quarantine(&client(&servers)) || !is_in_quarantine(&early)
        });
        assert!(began.elapsed() >= QUARANTINE);
        eventually("it ends for every client", || !is_in_quarantine(&client(&servers)));
    }
}
