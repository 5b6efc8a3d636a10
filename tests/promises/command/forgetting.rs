//! What `qlock` does and says when servers forget, are new, or are listed differently.

use quorumlock::testing::Servers;

use super::*;
use crate::forgetting::is_filled;

fn restart(servers: &mut Servers) {
    servers.iter_mut().for_each(|server| server.restart().unwrap());
}

#[test]
fn a_job_goes_on_through_a_restart_of_every_node_and_a_second_is_kept_out() {
    for count in [1, 3] {
        let mut servers = start(count);
        let host = Host::new(servers.urls());
        let job = host.job("job --quarantine 3s --lease 1h", UNTIL_TOLD);
        host.line("started");
        restart(&mut servers);
        host.run("run -n --quarantine 3s job -- echo second").fails(75, "busy");
        // It is busy also for one whose quarantine has an hour to go.
        host.run("run -n --quarantine 1h job -- echo second").fails(75, "busy");
        host.write("end", "");
        assert_eq!(job.end().code, Some(0));
    }
}

#[test]
fn the_wait_for_a_young_server_is_announced_once() {
    for options in ["", " -n", " -w 25", " --once", " -n --once", " -n --permits 2"] {
        let mut servers = start(1);
        restart(&mut servers);
        let line = format!("run --quarantine 2s --outage-timeout 1ms{options} job -- echo ran");
        let ended = Host::new(servers.urls()).run(&line);
        assert_eq!((ended.code, &*ended.out), (Some(0), "ran\n"), "{options}: {ended:?}");
        assert_eq!(ended.err.matches("qlock init").count(), 1, "{options}: {ended:?}");
        mentions(ended.err, "restarted");
    }
}

#[test]
fn a_wait_that_runs_out_exits_69_and_init_ends_one_that_does_not() {
    let mut servers = start(3);
    restart(&mut servers);
    let host = Host::new(servers.urls());
    host.run("run -w 0.3 --quarantine 1h job -- echo ran").fails(69, "qlock init");
    let waiter = host.job("job -n --quarantine 1h", "echo ran");
    eventually("the wait is announced", || waiter.written("err").contains("waiting"));
    host.run("init --node-timeout 10s").quiet();
    assert_eq!(waiter.end().out, "ran\n");

    host.run("acquire --lease 1h --quarantine 1h job").quiet();
    host.run("init --node-timeout 10s").fails(64, "live lock job");
    host.run("init --force").quiet();
    host.run("run -n job -- echo ran").fails(75, "busy");
}

#[test]
fn short_lived_commands_carry_a_long_lock_and_a_record_through_a_rolling_restart() {
    let mut servers = start(3);
    let host = Host::new(servers.urls());
    let run = |line: &str| host.run(&format!("--quarantine 1s --node-timeout 10s {line}"));
    let guard = run("acquire --lease 4h long").quiet();
    assert_eq!(run("run --once done -- echo ran").quiet(), "ran\n");
    for node in 0..3 {
        servers[node].restart().unwrap();
        eventually("the node is filled", || {
            assert_eq!(run("run other -- true").code, Some(0));
            is_filled(&servers[node])
        });
    }
    assert_eq!(run("run other -- true").code, Some(0));
    run("run -n long -- echo ran").fails(75, "busy");
    assert_eq!(run("run --once done -- echo ran").quiet(), "");
    run(&format!("release {}", guard.trim())).quiet();
    assert_eq!(run("run -w 20 long -- echo ran").out, "ran\n");
}

#[test]
fn a_list_that_need_not_overlap_exits_64_and_shows_both() {
    let servers = start(3);
    let (old, new) = (Host::new(vec![servers[0].url()]), Host::new(servers.urls()));
    let job = old.job("job", UNTIL_TOLD);
    old.line("started");
    let names: Vec<_> = servers.iter().map(|it| format!("127.0.0.1:{}", it.port())).collect();
    for options in ["-n", "-w 20", "--once"] {
        let ended = new.run(&format!("run {options} --node-timeout 10s job -- echo ran"));
        let ended = ended.fails(64, &format!("({})", names[0]));
        mentions(ended.err, &format!("({})", names.join(", ")));
    }
    old.write("end", "");
    job.end().quiet();
    assert_eq!(new.run("run -n --node-timeout 10s job -- echo ran").quiet(), "ran\n");
}
