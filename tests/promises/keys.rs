//! What we write to the servers, and how we get on with others' keys.

use std::thread;
use std::time::SystemTime;

use quorumlock::NodeErrorKind;

use crate::support::*;

#[test]
fn the_keys_are_as_documented() {
    let servers = start(1);
    let client = patient(servers.urls()).prefix("foo").connect().unwrap();
    let guard = client.mutex("bar").label("a label").try_lock().unwrap();
    assert_eq!(servers[0].keys(), [COUNTERS, "foo__quorumlock__:fence", "foobar"]);
    assert_eq!(servers[0].fields(), ["new", "new:foo"], "the prefix has used the server's voucher");
    assert!((1..=30_000).contains(&servers[0].pttl("foobar")));

    let value = servers[0].get("foobar").unwrap();
    let [format, id, since, pid, host, label] = value.splitn(6, ' ').collect::<Vec<_>>()[..] else {
        panic!("{value}");
    };
    assert_eq!((format, id.len(), label), ("ql1", 32, "a label"));
    assert!(SystemTime::UNIX_EPOCH.elapsed().unwrap() - ms(since.parse().unwrap()) < AMPLE);
    assert_eq!(
        (pid.parse(), Some(host)),
        (Ok(std::process::id()), gethostname::gethostname().to_str())
    );

    let witness: String = servers[0].query(&["HGET", "foo__quorumlock__:fence", "held:foobar"]);
    let [on_node, on_wall, lease, list, holder] = witness.splitn(5, ' ').collect::<Vec<_>>()[..]
    else {
        panic!("{witness}");
    };
    assert_eq!((lease, list.len(), holder), ("30000", 8, &*value));
    for end in [on_node, on_wall] {
        assert!(ms(end.parse().unwrap()).abs_diff(ms(since.parse().unwrap()) + secs(30)) < AMPLE);
    }

    // The field follows from FNV-1a("foobar") = 0xbf9cf968.
    let counter: String = servers[0].query(&["HGET", "foo__quorumlock__:fence", "1780"]);
    assert_eq!(counter, guard.fencing_token().to_string());
    assert_eq!(
        servers[0].query::<String>(&["OBJECT", "ENCODING", "foo__quorumlock__:fence"]),
        "hashtable"
    );
}

#[test]
fn names_that_were_locked_once_leave_no_keys() {
    let servers = start(1);
    let client = connect(&servers);
    // This many of these names use every fencing counter.
    in_a_crowd(32_000, |n| drop(client.mutex(format!("name-{n}")).try_lock().unwrap()));
    assert_eq!(servers[0].keys(), [COUNTERS]);
    let (counters, mut others): (Vec<_>, Vec<_>) =
        servers[0].fields().into_iter().partition(|field| field.parse::<u32>().is_ok());
    // The cursor of the sweep is there only once a sweep has stopped halfway.
    others.retain(|field| field != "swept");
    assert_eq!(counters.len(), 4096);
    assert_eq!(others, ["lists", "new", "new:", "origin", "stamp", "state"]);
}

#[test]
fn any_bytes_are_a_name_and_stay_that_name() {
    let servers = start(1);
    let client = connect(&servers);
    let names: [&[u8]; 6] =
        [b"a b", b"A b", b"'); redis.call('FLUSHALL') --", b"\r\nDEL x\r\n", b"\xff\0", b"{*}"];
    let _guards = names.map(|name| client.mutex(name).try_lock().unwrap());
    let keys: Vec<Vec<u8>> = servers[0].query(&["KEYS", "*"]);
    assert!(keys.len() == 7 && names.iter().all(|name| keys.contains(&name.to_vec())));
}

#[test]
fn another_programs_key_is_never_overwritten_and_is_named() {
    let servers = start(1);
    let client = connect(&servers);
    for (setup, key_type) in [
        (&["SET", "k", "private"][..], "string"),
        (&["HSET", "k", "private", "1"], "hash"),
        (&["RPUSH", "k", "private"], "list"),
    ] {
        servers[0].run(&["DEL", "k"]);
        servers[0].run(setup);
        let before: Vec<u8> = servers[0].query(&["DUMP", "k"]);

        let error = client.mutex("k").try_lock_for(ms(50)).unwrap_err();
        let holder = error.holder().unwrap();
        assert!(holder.is_foreign() && holder.expires_in().is_none() && holder.pid().is_none());
        mentions(&error, &format!("another program's {key_type} key, which has no expiry"));
        assert!(!format!("{error} {holder:?}").contains("private"));
        assert_eq!((servers[0].query(&["DUMP", "k"]), servers[0].pttl("k")), (before, -1));
    }
}

#[test]
fn a_key_that_took_our_place_is_left_alone() {
    let servers = start(1);
    let client = connect(&servers);
    for name in ["extended", "released"] {
        let guard = client.mutex(name).try_lock().unwrap();
        servers[0].run(&["DEL", name]);
        servers[0].run(&["HSET", name, "field", "1"]);
        let outcome = if name == "extended" { guard.extend(secs(40)) } else { guard.release() };
        assert!(outcome.unwrap_err().is_lost());
        assert_eq!(servers[0].pttl(name), -1);
    }
}

#[test]
fn one_items_error_stays_that_items() {
    let servers = start(1);
    let client = connect(&servers);
    drop(client.mutex("damaged").try_lock().unwrap());
    servers[0].set_counters("rubbish");
    thread::scope(|scope| {
        for caller in 0..4 {
            let mutex = client.mutex(format!("sound-{caller}"));
            scope
                .spawn(move || (0..300).for_each(|_| mutex.try_lock().unwrap().release().unwrap()));
        }
        for _ in 0..300 {
            let error = client.mutex("damaged").try_lock().unwrap_err();
            assert_eq!(kinds(&error), [NodeErrorKind::Server]);
            mentions(error, "is not a number below 2^53");
        }
    });
    free_on(&servers, "damaged");
}
