//! When another program has overwritten one key, the error names it, and the other names go on.

use crate::support::*;

const SHARES: &str = "__quorumlock__:shares:spoilt";

#[test]
fn a_shares_key_of_the_wrong_type_is_named_and_costs_only_its_own_name() {
    let servers = start(3);
    let client = connect(&servers);
    let _reader = client.rwlock("spoilt").lease(HOUR).read().unwrap();
    let _guard = client.mutex("well").lease(HOUR).lock().unwrap();
    ["spoilt", "well"].iter().for_each(|name| held_on(&servers, name));

    servers[0].run(&["SET", SHARES, "theirs"]);
    let listed = client.list("*").unwrap();
    assert_eq!(listed[1].nodes_of(&listed[1].holders()[0]).len(), 3);
    assert!(listed[0].is_held() && listed[1].overwritten_key().is_none());
    mentions(listed[0].overwritten_key().unwrap(), SHARES);

    servers[1..].iter().for_each(|server| server.run(&["SET", SHARES, "theirs"]));
    assert_eq!(client.list("*").unwrap()[0].name(), b"well");
    mentions(client.scan("*", |_| ()).unwrap()[0].overwritten_key().unwrap(), SHARES);
    let errors =
        [client.status("spoilt").unwrap_err(), client.rwlock("spoilt").try_read().unwrap_err()];
    for error in errors {
        mentions(&error, SHARES);
        mentions(&error, "delete that key");
    }

    servers[2].erase("well");
    let repair = client.repair().unwrap();
    assert!(servers[2].has("well") && !repair.is_complete());
    mentions(repair.nodes()[0].error().unwrap(), SHARES);

    // The cure works, and the reader has lost nothing by it.
    servers.iter().for_each(|server| server.run(&["DEL", SHARES]));
    assert!(client.status("spoilt").unwrap().holders()[0].id().is_some());
}

#[test]
fn a_foreign_lock_is_listed_with_its_type_and_its_waiters() {
    let servers = start(1);
    for (name, value) in [("short", "x"), ("wanted", "another library's value")] {
        servers[0].run(&["SET", name, value, "EX", "3600"]);
    }
    servers[0].run(&["SET", "lasting", "a value that is no lock"]);
    servers[0].run(&["HSET", "hash", "holder", "1"]);
    servers[0].run(&["EXPIRE", "hash", "3600"]);
    servers[0].add_place("wanted", "0:1 exclusive 7 web-1", 1, false);
    let listed = connect(&servers).list("*").unwrap();
    let seen: Vec<_> = listed.iter().map(|lock| (lock.name(), lock.waiters().len())).collect();
    assert_eq!(seen, [(&b"hash"[..], 0), (b"short", 0), (b"wanted", 1)]);
    mentions(&listed[0].holders()[0], "hash key");
}

#[test]
fn a_huge_foreign_value_makes_its_name_busy_and_is_never_read() {
    let servers = start(1);
    let client = connect(&servers);
    servers[0].run(&["SETRANGE", "job", "50000000", "x"]);
    assert!(client.mutex("job").try_lock().unwrap_err().holder().unwrap().is_foreign());
    assert!(client.status("job").unwrap().is_held());
    assert_eq!(servers[0].calls("get"), 0);
}
