//! Taking whichever of many locks are free.

use crate::support::*;

#[test]
fn those_that_are_free_are_won_with_a_guard_each() {
    let servers = start(3);
    let (client, rival) = (connect(&servers), connect(&servers));
    let _held = rival.mutex("b").lock().unwrap();
    let won = client.mutex_each(["c", "b", "a", "c"]).label("mine").try_lock().unwrap();
    assert_eq!(won.iter().map(|guard| guard.name()).collect::<Vec<_>>(), [b"c", b"a"]);
    assert_eq!(rival.mutex("a").try_lock().unwrap_err().holder().unwrap().label(), Some("mine"));

    let kept = won.into_iter().next().unwrap();
    free_on(&servers, "a");
    kept.verify().unwrap();
    assert_eq!(client.mutex_each([""; 0]).try_lock().unwrap().len(), 0);
}

#[test]
fn thousands_are_taken_and_released_in_a_few_calls() {
    let servers = start(1);
    let client = connect(&servers);
    let each = client.mutex_each((0..5000).map(|number| number.to_string())).lease(HOUR);
    let won = each.try_lock().unwrap();
    assert_eq!((won.len(), servers[0].keys().len()), (5000, 5001));
    drop(won);
    assert_eq!(servers[0].keys(), [COUNTERS]);
    assert!(servers[0].calls("evalsha") < 5000);

    let won = each.try_lock().unwrap();
    servers[0].erase("77");
    assert!(won.release().unwrap_err().is_lost());
    assert_eq!(servers[0].keys(), [COUNTERS]);
}

#[test]
fn after_an_error_none_is_held() {
    let servers = start(1);
    assert!(connect(&servers).mutex_each(["a", ""]).try_lock().unwrap_err().is_config());
    servers[0].run(&["ACL", "SETUSER", "default", "resetkeys", "~a", "~__quorumlock__*"]);
    assert!(
        connect(&servers).mutex_each(["a", "forbidden"]).try_lock().unwrap_err().is_unavailable()
    );
    assert!(!servers[0].has("a"));
}
