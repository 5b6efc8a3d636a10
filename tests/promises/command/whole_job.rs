//! A job is the command and all its descendants, however it starts them, except for daemons.

use std::thread;

use quorumlock::testing::{Relay, Servers};

use super::*;

/// Ignores TERM, and writes for a minute.
const WORK: &str = "trap '' TERM; echo $$ >>workers
    for _ in $(seq 1200); do echo work >>log; sleep 0.05; done";
const MAKEFILE: &str = "all: a b\na b:\n\ttimeout 90 sh work\n";
/// A process that starts the next in a group of its own and exits at once, as fast as it can.
const HOP: &str = r#"$SIG{TERM} = 'IGNORE'; $end = time + 60; open LOG, '>>log';
    while (time < $end && !-e 'end' && -e 'hop') { syswrite LOG, "work\n"; exit if fork; setpgrp }"#;

/// Ways of starting work, and how many workers each starts.
const WAYS: [(&str, usize); 10] = [
    ("sh work | sh work", 2),
    ("sh work &", 1),
    ("timeout 90 sh work; true", 1),
    ("(timeout 90 sh work &)", 1),
    ("seq 2 | xargs -P 2 -n 1 timeout 90 sh work", 2),
    ("make -s -j 2", 2),
    ("qlock run --lease 2m inner-$QLOCK_NAME -c 'timeout 90 sh work; true'; true", 1),
    ("setsid -w sh work; true", 1),
    ("qlock run --lease 2m inner-$QLOCK_NAME -c 'setsid -w sh work; true'; true", 1),
    ("bash -c 'set -m; env -i sh work &'", 1),
];

/// A job behind relays of its own.
struct Scene {
    name: String,
    host: Host,
    links: Vec<Relay>,
    job: Running,
}

impl Scene {
    fn start(servers: &Servers, name: &str, options: &str, script: &str) -> Scene {
        let links = servers.relays().unwrap();
        let host = Host::new(urls(&links));
        host.write("work", WORK);
        host.write("Makefile", MAKEFILE);
        host.write("hop", HOP);
        let job = host.job(&format!("{name} --node-timeout 2s {options}"), script);
        Scene { name: name.into(), host, links, job }
    }

    fn has_workers(&self, count: usize) {
        eventually("the work has begun", || {
            self.host.read("workers").lines().count() >= count && self.host.file("log").exists()
        });
    }

    /// Takes the lock next, and checks that nothing of the job writes from then on.
    fn hand_on(self, servers: &Servers, what: &str) -> Ended {
        let _guard = connect(servers).mutex(&self.name).try_lock_for(AMPLE).unwrap();
        let written = self.host.read("log").len();
        thread::sleep(ms(300));
        assert_eq!(self.host.read("log").len(), written, "{what} wrote beside its successor");
        eventually(&format!("{what} is dead"), || {
            self.host.read("workers").lines().all(|pid| state(pid).is_empty())
        });
        // Only now, or a `qlock` that was stopped could do the watcher's work.
        self.job.signal(Signal::CONT);
        self.job.end()
    }
}

/// Has `mishap` befall a job of each way, and checks `qlock`'s exit status.
fn each_way(options: &str, code: Option<i32>, mishap: impl Fn(&Scene) + Sync) {
    let servers = start(1);
    let play = |number: usize| {
        let (script, workers) = WAYS[number];
        let scene = Scene::start(&servers, &format!("job-{number}"), options, script);
        scene.has_workers(workers);
        mishap(&scene);
        let ended = scene.hand_on(&servers, script);
        assert_eq!(ended.code, code, "{script}: {ended:?}");
    };
    thread::scope(|scope| {
        (0..WAYS.len()).for_each(|number| drop(scope.spawn(move || play(number))))
    });
}

fn replace_watcher(job: &Running) {
    let first = watcher_of(job).unwrap();
    kill_process(first, Signal::KILL).unwrap();
    eventually("there is another", || watcher_of(job).is_some_and(|next| next != first));
}

/// Waits until the watcher has been told of a renewal that began after this call.
fn is_renewed_twice(servers: &Servers, name: &str) {
    for _ in 0..2 {
        let mut left = servers[0].pttl(name);
        eventually("the lock is renewed", || {
            let before = std::mem::replace(&mut left, servers[0].pttl(name));
            left > before
        });
    }
}

#[test]
fn no_way_of_working_outlives_a_lock_that_is_cut_off() {
    each_way("--lease 6s", Some(76), |scene| scene.links.iter().for_each(Relay::cut));
}

#[test]
fn no_way_of_working_outlives_a_lock_that_is_broken() {
    each_way("--lease 6s", Some(76), |scene| {
        scene.host.run(&format!("break {} --node-timeout 10s", scene.name)).quiet();
    });
}

#[test]
fn no_way_of_working_outlives_max_hold() {
    each_way("--max-hold 6s --grace 200ms", Some(124), |_| {});
}

#[test]
fn no_way_of_working_outlives_a_wrapper_that_is_killed() {
    each_way("--lease 6s", None, |scene| scene.job.signal(Signal::KILL));
}

#[test]
fn no_way_of_working_outlives_a_wrapper_that_is_stopped() {
    each_way("--lease 6s", Some(76), |scene| scene.job.signal(Signal::STOP));
}

#[test]
fn no_way_of_working_outlives_a_wrapper_that_is_stopped_after_its_watcher_was_killed() {
    each_way("--lease 6s", Some(76), |scene| {
        replace_watcher(&scene.job);
        scene.job.signal(Signal::STOP);
    });
}

#[test]
fn a_job_does_not_outlive_a_wrapper_that_is_killed_after_its_watcher_was() {
    let servers = start(1);
    let scene = Scene::start(&servers, "job", "--lease 3s", "(timeout 90 sh work &); sh work");
    scene.has_workers(2);
    replace_watcher(&scene.job);
    is_renewed_twice(&servers, "job");
    scene.job.signal(Signal::KILL);
    scene.hand_on(&servers, "the job");
}

#[test]
fn a_job_whose_watcher_was_killed_ends_with_its_own_status() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    let job = host.job("job", &format!("({UNTIL_TOLD}); (sleep 0.2; echo >last) & exit 3"));
    host.line("started");
    replace_watcher(&job);
    host.write("end", "");
    assert_eq!((job.end().code, host.read("last")), (Some(3), "\n".into()));
}

#[test]
fn a_watcher_that_is_killed_during_the_wait_is_replaced() {
    let servers = start(1);
    let (host, client) = (Host::new(servers.urls()), connect(&servers));
    let guard = client.mutex("job").lock().unwrap();
    let job = host.job("job", "echo ran");
    eventually("there is a watcher", || watcher_of(&job).is_some());
    let watcher = watcher_of(&job).unwrap();
    kill_process(watcher, Signal::KILL).unwrap();
    eventually("it is dead", || state(&watcher.as_raw_pid().to_string()).is_empty());
    drop(guard);
    assert_eq!(job.end().quiet(), "ran\n");
}

#[test]
fn a_process_that_forks_while_it_is_being_killed_does_not_escape() {
    let servers = start(1);
    for (name, script) in [
        ("hopper", "perl hop"),
        ("brood", "trap '' TERM; for _ in $(seq 300); do (timeout 90 sh work &); sleep 0.1; done"),
        ("testament", "trap '(setsid sh work &); exit' TERM; echo >>log; sleep 60 & wait"),
    ] {
        let scene = Scene::start(&servers, name, "--lease 4s", script);
        scene.has_workers(0);
        scene.job.signal(Signal::KILL);
        scene.hand_on(&servers, name);
    }
}

#[test]
fn no_part_of_a_job_sees_another_killed() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    let parent = "trap '' TERM; setsid -w sleep 60; echo >saw";
    let script =
        format!("trap '' TERM; for _ in $(seq 20); do setsid -w sh -c \"{parent}\" & done; wait");
    host.job("job --max-hold 2s --grace 200ms", &script).end().fails(124, "--max-hold");
    assert!(!host.file("saw").exists());
}

#[test]
fn the_lock_is_kept_until_work_in_another_group_has_ended() {
    let servers = start(1);
    for script in ["timeout 90 sh told &", "perl hop & echo >started"] {
        let host = Host::new(servers.urls());
        host.write("told", UNTIL_TOLD);
        host.write("hop", HOP);
        let job = host.job("job", script);
        host.line("started");
        host.run("run -w 1 job -- true").fails(75, "busy");
        host.write("end", "");
        job.end().exits(0);
    }
}

#[test]
fn a_signal_reaches_each_part_of_the_job_and_the_lock_is_kept_until_it_has_tidied_up() {
    let servers = start(1);
    for way in ["setsid -w", "qlock run inner --", "perl -e 'setpgrp; exec @ARGV'"] {
        let host = Host::new(servers.urls());
        host.write("part", format!("exec 2>&-; trap 'echo caught >>log' TERM; {UNTIL_TOLD}"));
        let job = host.job("job", &format!("{way} sh part; true"));
        host.line("started");
        job.signal(Signal::TERM);
        host.line("log");
        host.run("run -w 0.5 job -- true").fails(75, "busy");
        host.write("end", "");
        job.end().died_by(Signal::TERM);
        assert_eq!(host.read("log"), "caught\n", "{way}");
    }
}

#[test]
fn a_daemon_is_neither_waited_for_nor_stopped() {
    let servers = start(1);
    let daemon = "(setsid sh told &); until [ -s started ]; do sleep 0.02; done";
    for (script, is_broken) in [
        // It leaves the session only after its parent has ended.
        ("(sleep 0.3; exec setsid sh told) &".to_owned(), false),
        (format!("{daemon}; echo >ready; exec sleep 60"), true),
        (format!("qlock run inner -c '{daemon}; echo >ready; exec sleep 60'"), true),
    ] {
        let host = Host::new(servers.urls());
        host.write("told", UNTIL_TOLD);
        let job = host.job("job --lease 3s", &script);
        if is_broken {
            host.line("ready");
            host.run("break job").quiet();
        }
        assert_eq!(job.end().code, Some(if is_broken { 76 } else { 0 }));
        let pid = host.line("started");
        assert!(!["", "T"].contains(&&*state(&pid)), "{script}");
        host.write("end", "");
        eventually("the daemon ends", || state(&pid).is_empty());
    }
}

#[test]
fn children_that_the_wrapper_had_before_the_job_are_not_part_of_it() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    host.write("told", UNTIL_TOLD);
    let script = "timeout 90 sh told & until [ -s started ]; do sleep 0.02; done; sleep 0.02
        exec qlock run job --max-hold 3s -c 'echo >ready; exec sleep 60'";
    let job = Running::start(host.program("sh").args(["-c", script]));
    host.line("ready");
    replace_watcher(&job);
    job.end().fails(124, "--max-hold");
    let pid = host.line("started");
    assert_ne!(state(&pid), "");
    host.write("end", "");
    eventually("it ends", || state(&pid).is_empty());
}

#[test]
fn the_whole_job_is_stopped_in_a_pid_namespace() {
    let servers = start(1);
    for namespace in NAMESPACES {
        let host = Host::new(servers.urls());
        host.write("work", WORK);
        // The shell stays, because the end of a namespace's first process kills all the others.
        let script = "qlock run job --max-hold 2s --grace 200ms -c 'timeout 90 sh work; true'
            echo $? >>log; sleep 0.3";
        host.write("script", script);
        host.shell(&format!("{namespace} sh script"));
        assert!(host.read("log").ends_with("work\n124\n"), "{namespace}: {}", host.read("log"));
    }
}
