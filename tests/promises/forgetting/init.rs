//! Saying that servers are new.

use quorumlock::testing::Servers;

use super::*;

/// Servers that nobody has vouched for.
fn young(count: usize) -> Servers {
    let mut servers = start(count);
    servers.iter_mut().for_each(|server| server.restart().unwrap());
    servers
}

/// Its quarantine does not end by itself during a test.
fn wary(servers: &[Server]) -> ClientBuilder {
    builder(servers).quarantine(HOUR)
}

fn waits(builder: ClientBuilder) -> bool {
    is_in_quarantine(&builder.connect().unwrap())
}

#[test]
fn init_ends_the_quarantine_for_every_prefix_and_for_a_call_that_waits() {
    let servers = young(3);
    let early = wary(&servers).prefix("early:").connect().unwrap();
    assert!(is_in_quarantine(&early) && waits(wary(&servers)));
    let waiter = std::thread::spawn(move || early.mutex("job").lock().map(drop));
    works(&wary(&servers).prefix("own:").init().unwrap());
    joined(waiter).unwrap();
    assert!(!waits(wary(&servers)) && !waits(wary(&servers).prefix("later:")));
    assert!(wary(&servers).connect().unwrap().once("job").try_begin().unwrap().is_some());
    // It has recorded no list of nodes, and may be repeated.
    works(&wary(&servers[..1]).prefix("own:").init().unwrap());
}

#[test]
fn init_holds_until_a_restart_a_flush_or_an_eviction() {
    let endings: [fn(&mut Server); 4] = [
        |server| {
            server.run(&["SAVE"]);
            server.restart().unwrap();
        },
        |server| server.run(&["FLUSHALL"]),
        |server| evict(server, "volatile-lru", || server.stat("evicted_keys") > 0),
        |server| evict(server, "allkeys-lru", || has_only(server, "")),
    ];
    for (number, end) in endings.into_iter().enumerate() {
        let mut servers = young(1);
        works(&wary(&servers).prefix("used:").init().unwrap());
        end(&mut servers[0]);
        assert!(waits(wary(&servers).prefix("other:")), "{number}");
        // A prefix whose hash the eviction has spared still has its witnesses.
        assert_eq!(waits(wary(&servers).prefix("used:")), number != 2, "{number}");
    }
}

#[test]
fn a_prefix_that_loses_its_data_is_not_taken_for_new_again() {
    let servers = young(1);
    works(&wary(&servers).prefix("used:").init().unwrap());
    servers[0].run(&["DEL", &format!("used:{COUNTERS}")]);
    assert!(waits(wary(&servers).prefix("used:")));
}

#[test]
fn under_an_acl_init_covers_its_own_prefix() {
    let servers = young(1);
    servers[0].run(&["ACL", "SETUSER", "locker", "on", ">word", "~own:*", "+@all"]);
    let confined = || wary(&servers).username("locker").password("word").prefix("own:");
    works(&confined().init().unwrap());
    assert!(!waits(confined()) && waits(wary(&servers).prefix("other:")));
}

#[test]
fn init_refuses_servers_that_have_a_live_lock_or_show_a_loss_unless_it_is_forced() {
    let mut servers = start(3);
    let refusal = |servers: &[Server]| wary(servers).init().unwrap_err();
    let user = client(&servers);
    let guard = user.mutex("nightly").lease(HOUR).try_lock().unwrap();
    held_on(&servers, "nightly");
    assert!(refusal(&servers).is_config());
    mentions(refusal(&servers), "live lock nightly");
    servers.iter().for_each(|server| server.run(&["DEL", "nightly"]));
    mentions(refusal(&servers), "live lock nightly");
    guard.release().unwrap();
    user.close();

    servers[1].restart().unwrap();
    servers[2].restart().unwrap();
    let error = refusal(&servers);
    assert!(error.is_config() && waits(wary(&servers)));
    mentions(&error, "has lost its data");
    mentions(&error, "init --force");

    servers[0].kill().unwrap();
    mentions(refusal(&servers), "every node must answer");
    assert!(waits(wary(&servers)));
    works(&wary(&servers).force_init().unwrap());
}

#[test]
fn init_refuses_a_node_in_quarantine_also_after_it_has_been_filled() {
    let mut servers = start(3);
    works(&client(&servers));
    servers[1].restart().unwrap();
    servers[2].restart().unwrap();
    let _healer = builder(&servers).quarantine(ms(100)).lazy(false).connect().unwrap();
    servers[1..].iter().for_each(filled);
    mentions(wary(&servers).init().unwrap_err(), "has lost its data");
}
