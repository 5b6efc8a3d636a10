//! Nodes that get back what they have lost, without `repair`.

use super::*;

/// The highest fencing counter.
fn counter(server: &Server) -> u64 {
    let fields: Vec<(String, String)> = server.query(&["HGETALL", COUNTERS]);
    let counters = fields.iter().filter(|(field, _)| field.parse::<u32>().is_ok());
    counters.map(|(_, value)| value.parse().unwrap()).max().unwrap_or(0)
}

#[test]
fn a_rolling_restart_loses_no_long_lock_counter_or_record_while_a_client_is_at_work() {
    let mut servers = start(3);
    let (gone, ahead) = (client(&servers), 1 << 52);
    abandon(&gone, "long", HOUR);
    gone.rwlock("read").lease(HOUR).try_read().unwrap().into_string().unwrap();
    gone.semaphore("permit", 1).lease(HOUR).try_lock().unwrap().into_string().unwrap();
    leave_the_unattended(&gone);
    drop(gone.mutex("counted").try_lock().unwrap());
    gone.close();
    // No clock gives a token as high as this.
    servers.iter().for_each(|server| server.set_counters(&u64::to_string(&ahead)));

    let worker = client(&servers);
    for node in 0..3 {
        servers[node].restart().unwrap();
        eventually("the node is filled", || {
            drop(worker.mutex("other").try_lock());
            is_filled(&servers[node])
        });
    }
    let rival = builder(&servers).lazy(false).connect().unwrap();
    for name in ["long", "read", "permit"] {
        assert!(rival.mutex(name).try_lock().unwrap_err().is_busy());
    }
    assert!(rival.semaphore("permit", 1).try_lock().unwrap_err().is_busy());
    finds_the_unattended(&rival);
    assert!(rival.mutex("counted").try_lock().unwrap().fencing_token() > ahead);
    assert!(servers.iter().all(|server| counter(server) >= ahead));
}

#[test]
fn a_long_lock_on_a_bare_majority_outlasts_the_quarantine_of_one_of_its_nodes() {
    let mut servers = start(3);
    voting(&client(&servers), &servers);
    let (holder, _links) = partitioned(&servers, &[0, 1]);
    abandon(&holder, "long", 4 * HOUR);
    holder.close();
    servers[1].restart().unwrap();
    eventually("it is old", || servers[1].stat("uptime_in_seconds") > QUARANTINE.as_secs() + 1);
    assert!(client(&servers).mutex("long").try_lock().is_err());
    let rival = client(&servers);
    voting(&rival, &servers);
    filled(&servers[1]);
    servers[0].kill().unwrap();
    assert!(rival.mutex("long").try_lock().unwrap_err().is_busy());
}

#[test]
fn a_long_lock_that_was_released_is_not_copied_back_from_a_node_that_missed_the_release() {
    let mut servers = start(3);
    let links = servers.relays().unwrap();
    let holder = hasty(urls(&links)).quarantine(QUARANTINE).connect().unwrap();
    voting(&holder, &servers);
    let guard = holder.mutex("long").lease(HOUR).try_lock().unwrap();
    held_on(&servers, "long");
    links[0].cut();
    guard.release().unwrap();
    holder.close();
    assert!(servers[0].has("long"));

    servers[1].restart().unwrap();
    let rival = client(&servers);
    voting(&rival, &servers);
    filled(&servers[1]);
    rival.mutex("long").try_lock_for(AMPLE).unwrap().release().unwrap();
}

#[test]
fn a_node_that_is_not_filled_cannot_say_that_a_job_is_not_done() {
    let mut servers = start(3);
    voting(&client(&servers), &servers);
    let (worker, _links) = partitioned(&servers, &[0, 1]);
    worker.once("done").try_begin().unwrap().unwrap().succeed().unwrap();
    worker.close();
    servers[0].kill().unwrap();
    servers[1].restart().unwrap();

    let rival = client(&servers);
    rival.mutex("free").lease(QUARANTINE).try_lock_for(AMPLE).unwrap().release().unwrap();
    mentions(rival.once("done").lease(QUARANTINE).try_begin().unwrap_err(), "init --force");
    let forced = builder(&servers).force_init().unwrap();
    assert!(forced.once("done").try_begin().unwrap().is_some());
}
