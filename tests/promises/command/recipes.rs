//! The manual's recipes, run as they are printed.

use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;

const MANUAL: &str = include_str!("../../../docs/qlock.md");

/// A host whose folder stands for the system's, with these jobs in it.
fn host_with(urls: Vec<String>, jobs: &[(&str, &str)]) -> Host {
    let host = Host::new(urls);
    host.write("nodes", host.nodes.replace(',', "\n"));
    symlink(QLOCK, host.file("qlock")).unwrap();
    for (name, script) in jobs {
        // A child writes it, because a file that another thread's child has open cannot be run.
        host.write("source", format!("#!/bin/sh\n{script}\n"));
        host.shell(&format!("cp source {name}")).quiet();
        fs::set_permissions(host.file(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    host
}

fn local(command: &str) -> String {
    // A day could end in the middle of a test.
    let command = command.replace("--once-per 1d", "--once-per 3000d");
    command.replace("/usr/local/bin/", "./").replace("/etc/qlock/", "./")
}

#[test]
fn each_crontab_line_runs_its_job_until_it_has_succeeded_once() {
    let servers = start(3);
    let lines = blocks(MANUAL, "crontab");
    assert_eq!(lines.len(), 2);
    for line in lines {
        let job = "echo ran >>log; [ $(wc -l <log) -gt 1 ]";
        let host = host_with(servers.urls(), &[("sync-orders", job), ("send-digest", job)]);
        assert!(!line.replace(r"\%", "").contains('%'), "cron ends a command at a bare %");
        let command = local(line.splitn(6, ' ').last().unwrap()).replace(r"\%", "%");
        let command = format!("unset QLOCK_NODES; {command}");
        assert_eq!(host.shell(&command).code, Some(1));
        (0..3).for_each(|_| assert_eq!(host.shell(&command).quiet(), ""));
        assert_eq!(host.read("log"), "ran\nran\n");
    }
}

#[test]
fn the_services_standby_takes_over_when_the_first_is_stopped() {
    let servers = start(3);
    let unit = blocks(MANUAL, "ini")[0];
    mentions(unit, "KillMode=mixed");
    let command = local(unit.lines().find_map(|line| line.strip_prefix("ExecStart=")).unwrap());
    let hosts = [(); 2].map(|()| host_with(servers.urls(), &[("scheduler", UNTIL_TOLD)]));
    let start = |host: &Host| host.qlock(&command.split(' ').skip(1).collect::<Vec<_>>());

    let first = start(&hosts[0]);
    hosts[0].line("started");
    let standby = start(&hosts[1]);
    queued(&connect(&servers), "scheduler", 1);
    assert_eq!(hosts[1].read("started"), "");
    first.signal(Signal::TERM);
    // systemd takes a death by TERM for a clean stop, and the status 143 for a failure.
    first.end().died_by(Signal::TERM);
    hosts[1].line("started");
    hosts[1].write("end", "");
    standby.end().quiet();
}

#[test]
fn the_services_standby_outlasts_an_outage_and_stops_cleanly_in_one() {
    let servers = start(1);
    let link = servers[0].relay().unwrap();
    let unit = blocks(MANUAL, "ini")[0];
    let command = local(unit.lines().find_map(|line| line.strip_prefix("ExecStart=")).unwrap());
    let host = host_with(vec![link.url()], &[("scheduler", "echo ran")]);
    let words = ["--outage-timeout", "0.2"].into_iter().chain(command.split(' ').skip(1));
    let words: Vec<_> = words.collect();
    link.cut();
    let [stopped, standby] = [(); 2].map(|()| host.qlock(&words));
    for job in [&stopped, &standby] {
        eventually("the outage has timed out", || job.written("err").contains("standing by"));
    }
    stopped.signal(Signal::TERM);
    stopped.end().died_by(Signal::TERM);
    host.run("run job --standby -w 1 --outage-timeout 0.2 -- true").fails(69, "job");
    link.heal();
    let ended = standby.end();
    assert_eq!((ended.code, &*ended.out), (Some(0), "ran\n"));
}

#[test]
fn the_export_goes_on_from_its_checkpoint_and_the_list_encodes_each_video_once() {
    let servers = start(1);
    let recipe =
        |word| blocks(MANUAL, "sh").into_iter().find(|block| block.contains(word)).unwrap();
    let page = "echo $1 >>log; [ $(wc -l <log) != 3 ]";
    let host =
        host_with(servers.urls(), &[("export-page", page), ("encode", r#"cat "$1" >>"$2""#)]);
    let export = recipe("qlock checkpoint").replace("500", "4");
    assert_eq!([(); 3].map(|()| host.shell(&export).code.unwrap()), [1, 0, 0]);
    assert_eq!(host.read("log"), "1\n2\n3\n3\n4\n");

    host.write("a b.mov", "film");
    for _ in 0..2 {
        host.shell(&recipe("qlock each").replace("/mnt/videos", ".")).exits(0);
    }
    assert_eq!(host.read("a b.mov.mp4"), "film");
}

#[test]
fn the_deploy_script_holds_the_lock_in_each_step_and_frees_it_after_a_failure() {
    let servers = start(3);
    let script = blocks(MANUAL, "sh").into_iter().find(|block| block.starts_with("#!")).unwrap();
    let step = "qlock run -n deploy -- true 2>/dev/null; echo $? >>log";
    for (last, code) in [(step.to_owned(), 0), (format!("{step}; exit 3"), 3)] {
        let host = host_with(servers.urls(), &[("migrate.sh", step), ("restart.sh", &last)]);
        assert_eq!(host.shell(&format!("USER=deployer\n{script}")).code, Some(code));
        assert_eq!(host.read("log"), "75\n75\n");
        free_on(&servers, "deploy");
    }
}

#[test]
fn the_cron_jobs_container_runs_its_job_until_it_has_succeeded_as_the_first_process() {
    let servers = start(3);
    let manifest = blocks(MANUAL, "yaml")[0];
    mentions(manifest, "name: QLOCK_NODES");
    let words = manifest.lines().find_map(|line| line.trim().strip_prefix("command: ")).unwrap();
    let command = local(&serde_json::from_str::<Vec<String>>(words).unwrap().join(" "));
    let host =
        host_with(servers.urls(), &[("send-digest", "echo ran >>log; [ $(wc -l <log) -gt 1 ]")]);
    let run = || host.shell(&format!("{} {command}", NAMESPACES[1])).code.unwrap();
    assert_eq!([run(), run(), run()], [1, 0, 0]);
    assert_eq!(host.read("log"), "ran\nran\n");
}
