//! `run` under an interactive shell, on a pseudo-terminal.

use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, Mutex};
use std::thread;

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use super::*;

/// Bash, and a user who types at it and reads the screen.
struct Session {
    keyboard: File,
    screen: Arc<Mutex<Vec<u8>>>,
    shell: Child,
}

impl Session {
    fn open(host: &Host) -> Session {
        let master =
            openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let device = ptsname(&master, Vec::new()).unwrap();
        // A session leader gains the first terminal that it opens.
        let script =
            r#"exec env --default-signal bash --norc --noprofile --noediting -i <>"$0" >&0 2>&0"#;
        let mut shell = host.program("setsid");
        shell.args(["sh", "-c", script]).arg(OsStr::from_bytes(device.as_bytes()));
        let shell =
            shell.env("PS1", "ready> ").env("HISTFILE", "").env("LC_ALL", "C").spawn().unwrap();

        let (keyboard, screen) = (File::from(master), Arc::new(Mutex::new(Vec::new())));
        let (mut reader, shown) = (keyboard.try_clone().unwrap(), Arc::clone(&screen));
        thread::spawn(move || {
            let mut bytes = [0; 1024];
            while let Ok(count @ 1..) = reader.read(&mut bytes) {
                shown.lock().unwrap().extend(&bytes[..count]);
            }
        });
        let mut session = Session { keyboard, screen, shell };
        session.sees("ready> ").types("stty -echo\n").sees("ready> ");
        session
    }

    fn types(&mut self, keys: &str) -> &mut Session {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Waits for `text`, and forgets the screen up to its end.
    #[track_caller]
    fn sees(&mut self, text: &str) -> &mut Session {
        eventually(&format!("{text:?} is on the screen"), || {
            let mut screen = self.screen.lock().unwrap();
            let at = screen.windows(text.len()).position(|part| part == text.as_bytes());
            at.map(|at| screen.drain(..at + text.len())).is_some()
        });
        self
    }

    #[track_caller]
    fn ends_with(&mut self, code: u8) -> &mut Session {
        self.sees("ready> ")
            .types("echo status $?.\n")
            .sees(&format!("status {code}."))
            .sees("ready> ")
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("the screen: {}", String::from_utf8_lossy(&self.screen.lock().unwrap()));
        }
        let _ = self.shell.kill();
        let _ = self.shell.wait();
    }
}

const ASK: &str = "echo $$ >started; echo name? >&2; read name </dev/tty; echo hello $name";

#[test]
fn a_job_reads_the_terminal_alone_in_a_pipeline_and_in_a_script() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    host.write("ask", ASK);
    host.write("script", "qlock run job -- sh ask; sh ask");
    let mut user = Session::open(&host);
    for line in [
        "qlock run job -- sh ask",
        "qlock run job -- sh ask | cat",
        "echo | qlock run job -- sh ask",
    ] {
        user.types(line).types("\n").sees("name?").types("one\n").sees("hello one").ends_with(0);
    }
    user.types("sh script\n").sees("name?").types("two\n").sees("hello two");
    user.sees("name?").types("three\n").sees("hello three").ends_with(0);
}

#[test]
fn a_neighbour_in_the_pipeline_keeps_the_terminal() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    host.write("ask", format!("read _; {ASK}; touch end"));
    host.write("job", format!("echo; {UNTIL_TOLD}"));
    let mut user = Session::open(&host);
    user.types("qlock run job -- sh job | sh ask\n").sees("name?").types("one\n");
    user.sees("hello one").ends_with(0);
}

#[test]
fn ctrl_c_ends_the_job_and_the_script_around_it_and_frees_the_lock() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    host.write("job", "echo working >&2; exec sleep 60");
    host.write("script", "qlock run -n job -- sh job; touch went-on");
    let mut user = Session::open(&host);
    for line in
        ["qlock run -n job -- sh job", "qlock run -n job -- sh job >/dev/null", "bash script"]
    {
        user.types(line).types("\n").sees("working").types("\x03").ends_with(130);
    }
    assert!(!host.file("went-on").exists() && !servers[0].has("job"));
}

#[test]
fn a_job_that_handles_ctrl_c_gets_it_once_and_goes_on() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    host.write(
        "job",
        "trap 'echo caught | tee -a log' INT; echo working; until read line; do :; done",
    );
    let mut user = Session::open(&host);
    user.types("qlock run job -- sh job\n").sees("working").types("\x03").sees("caught");
    user.types("\n").ends_with(0);
    assert_eq!(host.read("log"), "caught\n");
}

#[test]
fn a_job_that_exits_0_on_ctrl_c_is_recorded_as_interrupted() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    host.write("job", "trap 'exit 0' INT; echo $$ >started; read line");
    let mut user = Session::open(&host);
    user.types("qlock run --once job -- sh job\n");
    let group = host.line("started");
    eventually("the sentry has joined the job", || {
        let pids =
            fs::read_dir("/proc").unwrap().flatten().flat_map(|it| it.file_name().into_string());
        pids.filter(|pid| about(pid, "NSpgid") == group).count() == 2
    });
    user.types("\x03").sees("recorded as interrupted").ends_with(0);
    user.types("qlock run --once job -- sh job\nline\n").ends_with(0);
    assert_eq!(host.history("job"), ["succeeded 0", "interrupted 130"]);
}

#[test]
fn each_shows_its_progress_and_ctrl_z_and_ctrl_c_reach_its_items() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    host.write("job", "case $1 in 1|2) ;; 3) exit 1;; *) echo $$ >started; exec sleep 60; esac");
    let mut user = Session::open(&host);
    user.types("seq 5 | TERM=xterm qlock each list -- sh job\n").sees("2 done, 1 failed, 2 left");
    let item = host.line("started");
    user.types("\x1a").sees("Stopped").sees("ready> ");
    eventually("the item is suspended", || state(&item) == "T");
    user.types("fg\n");
    eventually("the item goes on", || state(&item) == "S");
    user.types("\x03").sees("2 succeeded here").ends_with(130);
    assert_eq!(host.history("list:4"), ["interrupted 130"]);
}

#[test]
fn an_item_that_wants_the_terminal_fails_and_does_not_hang() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    host.write("ask", ASK);
    let mut user = Session::open(&host);
    user.types("echo a | qlock each list -- sh ask\n")
        .sees("tried to use the terminal")
        .ends_with(1);
}

#[test]
fn ctrl_z_stops_the_job_and_fg_or_bg_resumes_it() {
    let servers = start(1);
    for line in ["qlock run job -- sh ask", "qlock run job -- sh ask | cat"] {
        let host = Host::new(servers.urls());
        // The system drops a Ctrl-Z that comes while a job is being woken to take the terminal.
        host.write("ask", format!("read _ </dev/tty; {ASK}"));
        let mut user = Session::open(&host);
        user.types(line).types("\n\n").sees("name?").types("\x1a").sees("Stopped").sees("ready> ");
        assert!(state(&host.line("started")) == "T" && servers[0].has("job"));
        // In the background it stops again, because it wants the terminal.
        user.types("set -b; bg\n").sees("Stopped").types("fg\n").sees("qlock run");
        user.types("one\n").sees("hello one").ends_with(0);
    }
}

#[test]
fn ctrl_z_stops_what_outlives_the_first_process() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    host.write("job", "sleep 60 & echo $! >started");
    let mut user = Session::open(&host);
    user.types("qlock run job -- sh job\n").sees("keeping the lock").types("\x1a").sees("Stopped");
    assert_eq!(state(&host.line("started")), "T");
    user.types("kill %1\n");
    free_on(&servers, "job");
}

#[test]
fn a_job_that_was_suspended_past_its_lease_never_runs_again() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    host.write("ask", format!("trap '' TERM; {ASK}"));
    let mut user = Session::open(&host);
    user.types("qlock run job --lease 3s -- sh ask\n").sees("name?").types("\x1a").sees("ready> ");
    let _next = connect(&servers).mutex("job").try_lock_for(AMPLE).unwrap();
    assert_eq!(state(&host.line("started")), "");
    user.types("fg\n").sees("the job was stopped").ends_with(76);
}

#[test]
fn a_wait_shows_who_holds_the_lock_and_ctrl_c_ends_it() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    let _guard = connect(&servers).mutex("job").label("the first").lock().unwrap();
    let mut user = Session::open(&host);
    user.types("qlock run job -- true\n")
        .sees("waiting for \"job\": held by pid")
        .sees("(the first) for ");
    user.types("\x03").ends_with(130);
}

#[test]
fn ctrl_c_reaches_what_is_left_of_the_job_in_another_group() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    host.write("job", "env --default-signal timeout 60 sleep 60 &");
    let mut user = Session::open(&host);
    user.types("qlock run job -- sh job\n").sees("keeping the lock").types("\x03").ends_with(0);
    assert!(!servers[0].has("job"));
}

/// Looks for `sh ask` by its folder, because its pid in a namespace is not the one that we see.
fn is_ask_suspended(host: &Host) -> bool {
    let folder = host.file("").canonicalize().unwrap();
    fs::read_dir("/proc").unwrap().flatten().any(|process| {
        fs::read(process.path().join("cmdline")).is_ok_and(|words| words == b"sh\0ask\0")
            && fs::read_link(process.path().join("cwd")).is_ok_and(|cwd| cwd == folder)
            && state(&process.file_name().to_string_lossy()) == "T"
    })
}

#[test]
fn in_a_pid_namespace_the_job_and_the_script_around_it_have_the_terminal() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    host.write("ask", ASK);
    let mut user = Session::open(&host);
    for namespace in NAMESPACES {
        host.write("script", format!("{namespace} qlock run job -- sh ask; sh ask"));
        user.types("sh script\n").sees("name?").types("\x1a").sees("Stopped").sees("ready> ");
        // The shell waits only for the script. Until the job is suspended too, it could read a key.
        eventually("the job is suspended", || is_ask_suspended(&host));
        user.types("fg\n").sees("sh script").types("one\n").sees("hello one");
        user.sees("name?").types("two\n").sees("hello two").ends_with(0);
        user.types(&format!("{namespace} qlock run job -- sh ask\n")).sees("name?");
        user.types("\x03").ends_with(130);
        free_on(&servers, "job");
    }
}

#[test]
fn break_now_shows_what_will_go_and_asks_when_it_is_more_than_one_holders_lock() {
    let servers = start(1);
    let (host, client) = (Host::new(servers.urls()), connect(&servers));
    let permit = |label| client.semaphore("pool", 3).label(label).lease(HOUR).lock().unwrap();
    let _first = permit("the first");
    let mut user = Session::open(&host);
    user.types("qlock break pool --now\n")
        .sees("the first")
        .sees("[y/N]")
        .types("\n")
        .ends_with(75);
    user.types("qlock break pool --now\n").sees("[y/N]");
    let _second = permit("the second");
    user.types("y\n").sees("the second").sees("all 2 holders");
    assert!(servers[0].has("pool"));
    user.types("y\n").ends_with(0);
    assert!(!servers[0].has("pool"));

    servers[0].run(&["SET", "cache", "theirs", "EX", "3600"]);
    user.types("qlock break cache --now\n")
        .sees("another program's key")
        .types("no\n")
        .ends_with(75);
    assert!(servers[0].has("cache"));
    let _mutex = client.mutex("job").lock().unwrap();
    user.types("qlock break cache --now --yes && qlock break job --now\n").ends_with(0);
    assert!(!servers[0].has("cache") && !servers[0].has("job"));
}

#[test]
fn a_slow_list_shows_its_progress_on_a_terminal_only() {
    let servers = start(1);
    servers[0].run(&["EVAL", "for i = 1, 3000 do redis.call('SET', i, '') end", "0"]);
    let _guard = connect(&servers).mutex("the-lock").lock().unwrap();
    let link = servers[0].relay().unwrap();
    link.delay(ms(300));
    let host = Host::new(vec![link.url()]);
    mentions(host.run("list --node-timeout 20s").quiet(), "the-lock");
    let mut user = Session::open(&host);
    user.types("qlock list --node-timeout 20s\n")
        .sees("reading keys: ")
        .sees(" \rNAME")
        .ends_with(0);
}
