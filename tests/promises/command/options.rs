//! The options of `run` that choose a lock and how to wait for it.

use super::*;

#[test]
fn a_busy_lock_exits_75_or_as_asked_and_says_who_holds_it() {
    let servers = start(3);
    let host = Host::new(servers.urls());
    let _guard = connect(&servers).mutex("job").label("the first").lock().unwrap();
    for options in ["-n", "--nonblock", "-w 0", "--wait 200ms", "--timeout 0.2", "-xn"] {
        host.run(&format!("run {options} job -- echo ran")).fails(75, "the first");
    }
    host.run("run job -n -E 9 -- echo ran").fails(9, "busy");
    assert_eq!(host.run("run job -n --conflict-exit-code 0 -- echo ran").quiet(), "");
}

#[test]
fn without_a_majority_it_exits_69_and_names_the_nodes() {
    let mut servers = start(3);
    let host = Host::new(servers.urls());
    servers[..2].iter_mut().for_each(|server| server.kill().unwrap());
    for line in
        ["run -n -E 0 job -- echo ran", "run job --outage-timeout 0.2 -- echo ran", "status job"]
    {
        host.run(line).fails(69, &servers[1].port().to_string());
    }
}

#[test]
fn shared_permits_and_several_names_exclude_what_they_should() {
    let servers = start(1);
    let (host, client) = (Host::new(servers.urls()), connect(&servers));
    let _held =
        (client.rwlock("book").read().unwrap(), client.semaphore("pool", 2).lock().unwrap());
    host.run("run -n -s book -- true").quiet();
    host.run("run -n -s -x book -- true").fails(75, "busy");
    host.run("run -n free book -- true").fails(75, "busy");
    assert_eq!(host.run("run -n free other -- printenv QLOCK_NAME").quiet(), "free\nother\n");

    host.run("run -n --permits 2 pool -- true").quiet();
    host.run("run -n --permits 3 pool -- true").fails(64, "2 permits");
    let _last = client.semaphore("pool", 2).lock().unwrap();
    host.run("run -n --permits 2 pool -- true").fails(75, "busy");
}

#[test]
fn min_hold_makes_a_quick_job_run_once_and_lets_a_failed_one_run_again() {
    let servers = start(3);
    let host = Host::new(servers.urls());
    assert_eq!(host.run("run -n job --min-hold 1h -- false").code, Some(1));
    assert_eq!(host.run("run -n job --min-hold 1h -- echo ran").quiet(), "ran\n");
    host.run("run -n job --min-hold 1h -- echo ran").fails(75, "busy");

    assert_eq!(host.run("run -n other --min-hold 1h --min-hold-on always -- false").code, Some(1));
    host.run("run -n other -- true").fails(75, "busy");
}

#[test]
fn min_hold_holds_on_hosts_whose_clocks_differ() {
    let (servers, clocks) = (start(3), child::Clocks::new());
    let host = Host::new(servers.urls());
    for wall in [-5, 0, 5, 7200] {
        clocks.shift(wall, 0);
        let words = "run -n -E 0 job --min-hold 1h -c".split(' ').chain(["echo ran >>log"]);
        Running::start(clocks.apply(host.program(QLOCK).args(words))).end().quiet();
    }
    assert_eq!(host.read("log"), "ran\n");
}

#[test]
fn node_timeout_makes_distant_servers_usable() {
    let servers = start(1);
    let link = servers[0].relay().unwrap();
    link.delay(ms(700));
    let host = Host::new(vec![link.url()]);
    host.run("run -n near -- true").fails(69, "timed out");
    host.run("run -n far --node-timeout 10s -- true").quiet();
}

#[test]
fn bad_usage_exits_64_with_the_cause_and_takes_nothing() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    for (line, cause) in [
        ("run job", "no command"),
        ("run job echo ran", "put -- before it"),
        ("run -- true", "<NAME>"),
        ("run  -- true", "name is empty"),
        ("run job --lease 0 -- true", "too short"),
        ("run job --lease soon -- true", "such as 500ms"),
        ("run job --lease 5M -- true", "ambiguous"),
        ("run job -n --standby -- true", "--standby"),
        ("run job --lease 31d -- true", "30 days"),
        ("run job --lease 10s --grace 40s -- true", "needs --lease 1m20s"),
        ("run job --max-hold 0 -- true", "--max-hold is 0"),
        ("run job --permits 0 -- true", "1 to 1024"),
        ("run a b -s -- true", "one name"),
        ("run job -E 256 -- true", "256"),
        ("stats job", "'status'"),
    ] {
        host.run(line).fails(64, cause);
    }
    assert_eq!(servers[0].keys(), [""; 0]);
}
