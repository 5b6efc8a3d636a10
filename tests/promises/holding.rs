//! A guard renews itself, never claims time that it lacks, and says when it is lost.

use std::sync::mpsc;
use std::thread;
use std::time::Instant;

use quorumlock::NodeErrorKind;
use quorumlock::testing::Servers;

use crate::support::*;

#[test]
fn a_guard_renews_itself_and_never_has_more_than_its_lease() {
    let servers = start(3);
    let client = connect(&servers);
    let mutex = client.mutex("job").lease(ms(1500));
    let guard = mutex.try_lock().unwrap();
    held_on(&servers, "job");
    eventually("it has been renewed many times", || {
        assert!(guard.remaining() < ms(1500) && (1..=1500).contains(&servers[0].pttl("job")));
        assert!(mutex.try_lock().unwrap_err().is_busy());
        servers[0].calls("pexpire") >= 7
    });
    guard.release().unwrap();
}

#[test]
fn extend_leaves_at_least_what_was_asked_and_never_shortens() {
    let servers = start(1);
    let link = servers[0].relay().unwrap();
    let guard =
        patient([link.url()]).connect().unwrap().mutex("job").lease(secs(3)).try_lock().unwrap();
    link.delay(ms(100));
    guard.extend(HOUR).unwrap();
    let returned = Instant::now();
    assert!(guard.remaining() + returned.elapsed() >= HOUR);

    guard.extend(ms(1)).unwrap();
    let reads = servers[0].calls("pttl");
    eventually("it renews for its short lease", || servers[0].calls("pttl") > reads);
    guard.verify().unwrap();
    assert!(
        guard.remaining() > HOUR - AMPLE && ms(servers[0].pttl("job") as u64) > guard.remaining()
    );
}

#[test]
fn a_lease_that_ran_out_stays_lost() {
    let servers = start(3);
    let guard = connect(&servers).mutex("job").lease(ms(500)).auto_renew(false).lock().unwrap();
    // The servers would still agree to an extend.
    servers.iter().for_each(|server| server.run(&["PERSIST", "job"]));
    assert!(guard.watch().wait_lost(AMPLE));
    for outcome in [guard.extend(HOUR), guard.verify(), guard.check()] {
        mentions(outcome.unwrap_err(), "its lease ran out");
    }
    assert!(guard.remaining().is_zero());
    free_on(&servers, "job");
    assert!(guard.release().unwrap_err().is_lost());
}

#[test]
fn an_extend_that_is_answered_after_the_lease_does_not_revive_it() {
    let servers = start(1);
    let link = servers[0].relay().unwrap();
    let client = patient([link.url()]).connect().unwrap();
    let guard = client.mutex("job").lease(secs(1)).auto_renew(false).lock().unwrap();
    link.cut_replies();
    assert!(guard.extend(HOUR).unwrap_err().is_lost());
    assert!(servers[0].pttl("job") > 60_000);
    link.heal();
    free_on(&servers, "job");
    assert!(guard.check().unwrap_err().is_lost());
}

#[test]
fn a_failed_renewal_is_tried_again_while_validity_remains() {
    let servers = start(3);
    let client = connect(&servers);
    voting(&client, &servers);
    let guard = client.mutex("job").lease(secs(6)).try_lock().unwrap();
    let first_end = Instant::now() + guard.remaining();

    // Nothing but a retry falls between the renewal at 4 s and the end at 6 s.
    servers
        .iter()
        .for_each(|server| server.run(&["ACL", "SETUSER", "default", "-pexpire", "-set"]));
    eventually("two renewals have failed", || guard.remaining() < ms(1700));
    servers
        .iter()
        .for_each(|server| server.run(&["ACL", "SETUSER", "default", "+pexpire", "+set"]));
    assert!(!guard.watch().wait_lost(first_end - Instant::now() + ms(100)));
}

#[test]
fn a_lock_won_on_a_bare_majority_spreads_and_then_survives_two_deaths() {
    let mut servers = start(5);
    servers[3..].iter().for_each(|server| server.run(&["SET", "job", "a rival"]));
    let guard = connect(&servers).mutex("job").lease(secs(3)).try_lock().unwrap();
    servers[3..].iter().for_each(|server| server.erase("job"));
    held_on(&servers, "job");

    servers[..2].iter_mut().for_each(|server| server.kill().unwrap());
    assert!(!guard.watch().wait_lost(ms(3500)));
    guard.release().unwrap();
}

#[test]
fn a_holder_that_is_cut_off_knows_before_its_successor_starts() {
    let servers = start(3);
    let (client, links) = partitioned(&servers, &[0, 1, 2]);
    let guard = client.mutex("job").lease(secs(2)).try_lock().unwrap();
    let (sender, lost) = mpsc::channel();
    guard.on_lost(move |error| sender.send(error).unwrap());
    links.iter().for_each(|link| link.cut());

    let successor = connect(&servers).mutex("job").lock().unwrap();
    assert!(guard.check().unwrap_err().is_lost());
    assert!(successor.fencing_token() > guard.fencing_token());
    assert_eq!(kinds(&lost.recv_timeout(AMPLE).unwrap()), [NodeErrorKind::Timeout; 3]);
}

#[test]
fn a_loss_is_noticed_at_renewal_and_what_is_left_is_released() {
    let servers = start(3);
    let client = connect(&servers);
    voting(&client, &servers);
    let guard = client.mutex("job").lease(secs(6)).try_lock().unwrap();
    held_on(&servers, "job");
    servers[..2].iter().for_each(|server| server.erase("job"));
    assert!(guard.watch().wait_lost(AMPLE));
    mentions(guard.check().unwrap_err(), "a majority of nodes no longer had its key");
    client.close();
    assert!(!servers.iter().any(|server| server.has("job")));
}

#[test]
fn a_renewal_puts_back_a_key_that_was_evicted() {
    let servers = Servers::start_with(3, &["--maxmemory-policy", "volatile-random"]).unwrap();
    let client = connect(&servers);
    voting(&client, &servers);
    let guard = client.mutex("job").lease(secs(6)).try_lock().unwrap();
    held_on(&servers, "job");
    for server in &servers[..2] {
        server.run(&["CONFIG", "SET", "maxmemory", "1"]);
        eventually("the key is evicted", || server.stat("evicted_keys") >= 1);
        server.run(&["CONFIG", "SET", "maxmemory", "0"]);
    }
    held_on(&servers, "job");
    guard.release().unwrap();
}

#[test]
fn verify_asks_the_servers_and_check_does_not() {
    let servers = start(3);
    let client = connect(&servers);
    voting(&client, &servers);
    let guard = client.mutex("job").lease(HOUR).try_lock().unwrap();
    held_on(&servers, "job");
    let remaining = guard.remaining();
    servers[0].erase("job");
    guard.verify().unwrap();
    assert!(guard.remaining() < remaining);

    held_on(&servers, "job");
    servers[1..].iter().for_each(|server| server.erase("job"));
    guard.check().unwrap();
    assert!(guard.verify().unwrap_err().is_lost() && guard.check().unwrap_err().is_lost());
}

#[test]
fn max_hold_ends_a_job_that_hangs() {
    let servers = start(3);
    let client = connect(&servers);
    for lease in [secs(1), HOUR] {
        let began = Instant::now();
        let hung = client.mutex("job").lease(lease).max_hold(secs(2)).lock().unwrap();
        assert!(hung.remaining() <= secs(2));
        mentions(hung.extend(secs(3)).unwrap_err(), "would pass its max_hold");
        let _next = client.mutex("job").try_lock_for(AMPLE).unwrap();
        assert!(began.elapsed() >= secs(2));
        mentions(hung.check().unwrap_err(), "reached its max_hold");
    }
}

#[test]
fn a_watch_does_not_keep_the_lock_and_on_lost_ignores_a_release() {
    let servers = start(1);
    let guard = connect(&servers).mutex("job").try_lock().unwrap();
    let (watch, (sender, lost)) = (guard.watch(), mpsc::channel());
    guard.on_lost(move |error| sender.send(error).unwrap());
    assert!(watch.check().is_ok() && !watch.wait_lost(ms(10)) && !watch.remaining().is_zero());

    let waiting = watch.clone();
    let waiting = thread::spawn(move || waiting.wait_lost(HOUR));
    drop(guard);
    assert!(joined(waiting) && !servers[0].has("job"));
    mentions(watch.check().unwrap_err(), "it was released");
    assert_eq!(lost.recv().unwrap_err(), mpsc::RecvError);
}

#[test]
fn a_callback_that_panics_or_blocks_stops_no_renewal_and_no_other_callback() {
    let servers = start(1);
    let client = connect(&servers);
    let doomed = client.mutex("doomed").lease(ms(300)).auto_renew(false).lock().unwrap();
    let ((unblock, blocked), (sender, lost)) = (mpsc::channel::<()>(), mpsc::channel());
    doomed.on_lost(|_| panic!("on purpose"));
    doomed.on_lost(move |_| blocked.recv().unwrap());

    let renewing = client.mutex("renewing").lease(ms(1500)).try_lock().unwrap();
    assert!(!renewing.watch().wait_lost(ms(2500)));
    unblock.send(()).unwrap();
    doomed.on_lost(move |error| sender.send(error).unwrap());
    assert!(lost.recv_timeout(AMPLE).unwrap().is_lost());
}
