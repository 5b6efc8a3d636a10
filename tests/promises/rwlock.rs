//! Many readers or one writer.

use std::thread;

use crate::support::*;

#[test]
fn readers_share_and_keep_out_writers_and_other_libraries() {
    let servers = start(3);
    let client = connect(&servers);
    let lock = client.rwlock("data");
    let (first, second) = (lock.try_read().unwrap(), lock.try_read().unwrap());
    assert!(second.fencing_token() > first.fencing_token());
    mentions(lock.try_write().unwrap_err(), "held by a group of readers");
    held_on(&servers, "data");
    assert_eq!(servers[0].query::<Option<String>>(&["SET", "data", "theirs", "NX"]), None);

    first.release().unwrap();
    assert!(client.mutex("data").try_lock().unwrap_err().is_busy());
    let token = second.fencing_token();
    second.release().unwrap();

    let writer = lock.try_write().unwrap();
    assert!(writer.fencing_token() > token && lock.try_read().unwrap_err().is_busy());
    drop(writer);
    eventually("nothing is left", || servers.iter().all(|server| server.keys() == [COUNTERS]));
}

#[test]
fn a_reader_waits_for_the_writers_ahead_of_it_and_for_no_reader() {
    let servers = start(3);
    let client = connect(&servers);
    let lock = client.rwlock("data");
    let early = lock.read().unwrap();
    let mut waiting = Vec::new();
    for writes in [true, false, false, true] {
        let lock = lock.clone();
        waiting
            .push(thread::spawn(move || if writes { lock.write() } else { lock.read() }.unwrap()));
        queued(&client, "data", waiting.len());
    }
    assert!(lock.try_read().unwrap_err().is_busy());

    drop(early);
    drop(joined(waiting.remove(0)));
    let readers = [joined(waiting.remove(0)), joined(waiting.remove(0))];
    assert!(!waiting[0].is_finished());
    drop(readers);
    drop(joined(waiting.remove(0)));

    servers.iter().for_each(|server| server.add_place("data", "aa:1 readers 1 host", 1, false));
    lock.try_read().unwrap().release().unwrap();
}

#[test]
fn a_dead_reader_does_not_outlive_its_lease_because_others_renew() {
    let servers = start(3);
    let client = connect(&servers);
    let doomed = connect(&servers);
    let _dead = doomed.rwlock("data").lease(secs(1)).read().unwrap();
    doomed.close();
    let alive = client.rwlock("data").lease(ms(1500)).read().unwrap();
    eventually("the dead reader is gone", || client.status("data").unwrap().holders().len() == 1);
    assert!(!alive.watch().wait_lost(secs(1)));
    alive.release().unwrap();
    client.rwlock("data").try_write().unwrap().release().unwrap();
}

#[test]
fn the_key_expires_with_the_latest_reader() {
    let servers = start(1);
    let lock = connect(&servers).rwlock("data");
    let long = lock.clone().lease(HOUR).read().unwrap();
    let short = lock.lease(secs(60)).read().unwrap();
    short.extend(secs(70)).unwrap();
    assert!(servers[0].pttl("data") > 3_500_000);
    drop(long);
    assert!((1..72_000).contains(&servers[0].pttl("data")));
}

#[test]
fn a_readers_renewal_checks_both_its_share_and_the_key() {
    let servers = start(1);
    let lock = connect(&servers).rwlock("data");
    for key in ["data", "__quorumlock__:shares:data"] {
        let (reader, other) = (lock.read().unwrap(), lock.read().unwrap());
        servers[0].run(&["DEL", key]);
        assert!(reader.verify().is_ok() && other.verify().is_ok() && servers[0].has(key));
        // Without its witnesses, nothing puts it back.
        servers[0].erase_witnesses("data");
        servers[0].run(&["DEL", key]);
        assert!(reader.verify().unwrap_err().is_lost() && other.verify().unwrap_err().is_lost());
    }
    let reader = lock.read().unwrap();
    servers[0].run(&["SET", "data", "a writer's", "PX", "5000"]);
    assert!(reader.extend(HOUR).unwrap_err().is_lost() && servers[0].pttl("data") <= 5000);
}

#[test]
fn a_downgrade_lets_readers_in_and_no_writer_between() {
    let servers = start(3);
    let client = connect(&servers);
    let (lock, reader, writer) = (client.rwlock("doc"), client.rwlock("doc"), client.rwlock("doc"));
    let mut guard = lock.clone().lease(HOUR).write().unwrap();
    let reader = thread::spawn(move || reader.read().unwrap());
    queued(&client, "doc", 1);
    let writer = thread::spawn(move || writer.write().unwrap());
    queued(&client, "doc", 2);

    guard.downgrade().unwrap();
    drop(joined(reader));
    let guard = client.resume(&guard.into_string().unwrap()).unwrap();
    assert!(guard.mode() == quorumlock::Mode::Read && !writer.is_finished());
    guard.release().unwrap();
    drop(joined(writer));

    assert!(client.mutex_all(["a", "b"]).lock().unwrap().downgrade().unwrap_err().is_config());
    assert!(client.semaphore("c", 2).lock().unwrap().downgrade().unwrap_err().is_config());
}
