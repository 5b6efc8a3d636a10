//! With background release, dropping a guard waits for nobody, and nothing else changes.

use log::Level;
use quorumlock::Client;

use crate::support::*;

fn posting(urls: Vec<String>) -> Client {
    patient(urls).background_release(true).connect().unwrap()
}

#[test]
fn drop_returns_with_no_answer_and_closing_delivers_the_release() {
    let servers = start(3);
    let links = servers.relays().unwrap();
    let client = posting(urls(&links));
    voting(&client, &servers);
    let guard = client.mutex("job").lease(HOUR).lock().unwrap();
    held_on(&servers, "job");

    links.iter().for_each(|link| link.cut());
    let watch = guard.watch();
    drop(guard);
    assert!(watch.check().is_err() && servers.iter().all(|server| server.has("job")));
    links.iter().for_each(|link| link.heal());
    client.close();
    assert!(servers.iter().all(|server| server.keys() == [COUNTERS]));
}

#[test]
fn the_next_call_comes_after_the_release() {
    let servers = start(3);
    let client = posting(servers.urls());
    for _ in 0..300 {
        drop(client.mutex("job").lease(HOUR).try_lock().unwrap());
        drop(client.rwlock("job").lease(HOUR).try_read().unwrap());
        drop(client.semaphore("job", 1).lease(HOUR).try_lock().unwrap());
    }
}

#[test]
fn status_does_not_overtake_the_release() {
    let servers = start(1);
    let link = servers[0].relay().unwrap();
    let client = posting(vec![link.url()]);
    let guard = client.mutex("job").lease(HOUR).lock().unwrap();
    link.stall();
    drop(guard);
    let looking = std::thread::spawn(move || client.status("job").unwrap().is_held());
    std::thread::sleep(ms(300));
    link.heal();
    assert!(!joined(looking));
}

#[test]
fn it_keeps_min_hold_and_release_still_reports_a_loss() {
    let servers = start(1);
    let client = posting(servers.urls());
    drop(client.mutex("daily").min_hold(HOUR).lock().unwrap());
    assert!(client.mutex("daily").try_lock().unwrap_err().is_busy());
    assert!(servers[0].pttl("daily") > 3_000_000);

    let guard = client.mutex("job").lock().unwrap();
    servers[0].erase("job");
    assert!(guard.release().unwrap_err().is_lost());
}

#[test]
fn closing_delivers_more_releases_than_a_lane_has_room_for() {
    let servers = start(1);
    let link = servers[0].relay().unwrap();
    let client = posting(vec![link.url()]);
    let lock = |number| client.mutex(format!("job-{number}")).lease(HOUR).try_lock().unwrap();
    let guards = in_a_crowd(10_000, lock);

    link.delay(ms(200));
    drop(guards);
    client.close();
    assert_eq!(servers[0].keys().len(), 1, "only the counters stay");
}

#[test]
fn closing_logs_the_releases_that_it_could_not_deliver() {
    logs::record();
    let mut servers = start(1);
    let client = posting(servers.urls());
    let guards = ["a", "b", "c"].map(|name| client.mutex(name).lease(HOUR).try_lock().unwrap());
    servers[0].kill().unwrap();
    drop(guards);
    client.close();
    logs::written(&format!(":{} missed 3 of its releases", servers[0].port()), Level::Warn);
}
