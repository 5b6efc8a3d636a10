//! `break`.

use super::*;

#[test]
fn break_ends_only_the_holder_that_was_named_and_frees_the_key_only_when_told() {
    let servers = start(3);
    let (host, client) = (Host::new(servers.urls()), connect(&servers));
    mentions(host.run("break job").quiet(), "not held");
    let guard = client.mutex("job").label("stuck").release_when_lost(false).lock().unwrap();
    host.run(&format!("break job --now --if-holder {:032}", 1)).fails(75, "left alone");
    guard.verify().unwrap();

    mentions(host.run(&format!("break job --if-holder {}", guard.id())).quiet(), "(stuck)");
    assert!(guard.verify().unwrap_err().is_lost());
    host.run("run -n job -- true").fails(75, "busy");
    mentions(host.run("break job --now").quiet(), "free now");
    host.run("run -n job -- true").quiet();
}

#[test]
fn break_now_deletes_a_key_that_was_left_on_a_minority() {
    let servers = start(3);
    let host = Host::new(servers.urls());
    leave_over(&servers, "job");
    host.run("break job --now").quiet();
    assert!(!servers[2].has("job"));

    let id = leave_over(&servers, "job");
    host.run(&format!("break job --now --if-holder {id}")).quiet();
    assert!(!servers[2].has("job"));
}

#[test]
fn the_reason_reaches_the_holder_and_wait_returns_when_the_job_is_dead() {
    let servers = start(3);
    let host = Host::new(servers.urls());
    let job = host.job("job --lease 6s", &format!("trap '' TERM; {UNTIL_TOLD}"));
    let pid = host.line("started");
    mentions(host.shell("qlock break job --wait --reason 'stuck on \"NFS\"'").quiet(), "broke");
    assert_eq!(state(&pid), "");
    host.run("run -n job -- true").quiet();
    job.end().fails(76, "stuck on \"NFS\"");
}

#[test]
fn with_the_key_deleted_wait_returns_when_the_holders_lease_is_over() {
    let servers = start(1);
    let guard = connect(&servers).mutex("job").lease(secs(3)).auto_renew(false).lock().unwrap();
    Host::new(servers.urls()).run("break job --now --wait").quiet();
    assert!(guard.check().is_err());
}

#[test]
fn a_break_that_changes_nothing_says_so() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    mentions(host.run("break job").quiet(), "nothing was broken");
    host.run("run job --min-hold 1h -- true").quiet();
    host.run("break job").fails(75, "only --now");
    mentions(host.run("break job --now").quiet(), "free now");

    let _guard = connect(&servers).mutex("job").lease(HOUR).try_lock().unwrap();
    host.run("break job").quiet();
    mentions(host.run("break job").quiet(), "broken already");
}

#[test]
fn a_name_with_the_prefix_in_it_is_broken_or_refused_with_the_prefix() {
    let servers = start(3);
    let host = Host::new(servers.urls());
    let client = patient(servers.urls()).prefix("billing:").connect().unwrap();
    let guard = client.mutex("inv").lock().unwrap();
    held_on(&servers, "billing:inv");
    host.run("--prefix billing: break billing:inv").fails(64, "the prefix \"billing:\"");
    guard.verify().unwrap();

    // Also where other clients have no prefix, or a shorter one.
    host.run("run other -- true").quiet();
    drop(guard);
    for line in ["break billing:inv", "--prefix bill break ing:inv"] {
        let guard = client.mutex("inv").lock().unwrap();
        mentions(host.run(line).quiet(), "broke");
        assert!(guard.verify().unwrap_err().is_lost(), "{line}");
    }
}
