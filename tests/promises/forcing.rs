//! Taking a lock away.

use crate::support::*;

#[test]
fn by_default_the_holder_learns_at_its_renewal_and_exclusion_holds() {
    let servers = start(3);
    let client = connect(&servers);
    let stuck = connect(&servers).mutex("job").lease(secs(3)).label("stuck").lock().unwrap();
    let ended = client.force_release("job").run().unwrap();
    assert_eq!(ended.iter().map(|holder| holder.label()).collect::<Vec<_>>(), [Some("stuck")]);

    let next = client.mutex("job").try_lock_for(AMPLE).unwrap();
    mentions(stuck.check().unwrap_err(), "someone forced its release");
    next.verify().unwrap();
}

#[test]
fn now_frees_the_lock_at_once_and_the_old_holder_cannot_take_it_back() {
    let servers = start(3);
    let client = connect(&servers);
    let stuck = client.mutex("job").lease(HOUR).lock().unwrap();
    held_on(&servers, "job");
    assert_eq!(client.force_release("job").now().run().unwrap().len(), 1);
    assert!(client.mutex("job").try_lock().unwrap().fencing_token() > stuck.fencing_token());
    stuck.check().unwrap();
    mentions(stuck.verify().unwrap_err(), "someone forced its release");
}

#[test]
fn if_holder_ends_that_holder_alone() {
    let servers = start(3);
    let client = connect(&servers);
    let [doomed, spared] =
        ["doomed", "spared"].map(|label| client.semaphore("pool", 2).label(label).lock().unwrap());
    let status = client.status("pool").unwrap();
    let id = status
        .holders()
        .iter()
        .find(|holder| holder.label() == Some("doomed"))
        .unwrap()
        .id()
        .unwrap();

    assert_eq!(client.force_release("pool").if_holder("0".repeat(32)).run().unwrap(), []);
    assert!(client.force_release("pool").if_holder("pid 7").run().unwrap_err().is_config());
    assert_eq!(
        client.force_release("pool").if_holder(id.to_uppercase()).now().run().unwrap().len(),
        1
    );
    let _next = client.semaphore("pool", 2).try_lock().unwrap();
    assert!(doomed.verify().unwrap_err().is_lost() && spared.verify().is_ok());
}

#[test]
fn a_foreign_key_is_deleted_only_now_and_only_if_it_would_expire() {
    let servers = start(1);
    let client = connect(&servers);
    assert_eq!(client.force_release("free").now().run().unwrap(), []);
    servers[0].run(&["SET", "data", "precious"]);
    servers[0].run(&["SET", "theirs", "token", "PX", "60000"]);
    mentions(client.force_release("data").now().run().unwrap_err(), "it may be data");
    assert!(client.force_release("theirs").run().unwrap_err().is_config());
    assert_eq!(servers[0].keys(), [COUNTERS, "data", "theirs"]);
    assert!(client.force_release("theirs").now().run().unwrap()[0].is_foreign());
    assert_eq!(servers[0].keys(), [COUNTERS, "data"]);
}

#[test]
fn a_lost_guard_can_keep_others_out_until_its_work_has_stopped() {
    let servers = start(1);
    let client = connect(&servers);
    let guard = client.mutex("job").lease(HOUR).release_when_lost(false).lock().unwrap();
    client.force_release("job").run().unwrap();
    assert!(guard.verify().unwrap_err().is_lost());
    assert!(client.mutex("job").try_lock().unwrap_err().is_busy());
    drop(guard);
    client.mutex("job").try_lock().unwrap().release().unwrap();
}

#[test]
fn now_deletes_a_key_that_was_left_on_a_minority() {
    let servers = start(3);
    leave_over(&servers, "job");
    let client = connect(&servers);
    client.force_release("job").run().unwrap();
    assert!(servers[2].has("job"));
    client.force_release("job").now().run().unwrap();
    assert!(!servers[2].has("job"));
}

#[test]
fn if_holder_deletes_a_leftover_and_spares_the_holder() {
    let servers = start(3);
    let id = leave_over(&servers, "job");
    let client = connect(&servers);
    let holder = client.mutex("job").lease(HOUR).lock().unwrap();
    voting(&client, &servers);
    client.force_release("job").if_holder("0".repeat(32)).now().run().unwrap();
    assert!(servers[2].has("job"));
    client.force_release("job").if_holder(id).now().run().unwrap();
    assert!(!servers[2].has("job"));
    holder.verify().unwrap();
}
