//! Servers whose clocks are stepped.

use std::thread;
use std::time::Instant;

use super::*;
use crate::support::clock::Clock;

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
