//! Passwords that change.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use quorumlock::testing::{Server, Servers};
use quorumlock::{Client, ClientBuilder, Credentials, NodeErrorKind};

use crate::support::*;

fn signed_in(server: &Server, password: &str) -> String {
    format!("redis://:{password}@127.0.0.1:{}", server.port())
}

/// Changes the password from `first` to `second`, and closes the connections, as a cloud does.
fn rotate(server: &Server) {
    signed_in(server, "first").run(&["CONFIG", "SET", "requirepass", "second"]);
    signed_in(server, "second").run(&["CLIENT", "KILL", "TYPE", "normal"]);
}

#[test]
fn a_lock_and_its_waiter_outlive_a_rotation_though_the_source_is_late() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("password");
    let read = file.clone();
    let sources: [&dyn Fn(ClientBuilder) -> ClientBuilder; 3] = [
        &|builder| builder.password_file(&file),
        &|builder| builder.password_command(format!("cat '{}'", file.display())),
        &|builder| {
            let read = read.clone();
            builder.credentials(move |_| Ok(Credentials::new(fs::read_to_string(&read)?.trim())))
        },
    ];
    for source in sources {
        let server = Server::start_with(&["--requirepass", "first"]).unwrap();
        fs::write(&file, "first\n").unwrap();
        let client = source(patient([server.url()])).outage_timeout(HOUR).connect().unwrap();
        let (guard, mutex) = (client.mutex("job").lease(HOUR).lock().unwrap(), client.mutex("job"));

        rotate(&server);
        assert_eq!(kinds(&guard.verify().unwrap_err()), [NodeErrorKind::Auth]);
        let refusals = || {
            let stats: String = signed_in(&server, "second").query(&["INFO", "errorstats"]);
            stats
                .split_once("WRONGPASS:count=")
                .unwrap()
                .1
                .lines()
                .next()
                .unwrap()
                .parse::<u64>()
                .unwrap()
        };
        let (waiter, before) = (thread::spawn(move || mutex.lock().unwrap()), refusals());
        eventually("the waiter has been refused", || refusals() > before + 8);
        fs::write(&file, "second\n").unwrap();
        eventually("the holder signs in again", || guard.verify().is_ok());
        guard.release().unwrap();
        joined(waiter).release().unwrap();
    }
}

#[test]
fn a_login_that_runs_out_on_an_open_connection_is_renewed() {
    let server = Server::start_with(&["--user", "token", "on", ">word", "~*", "+@all"]).unwrap();
    let (proxy, asked) = (Gateway::to(&[&server]), Arc::new(Mutex::new(Vec::new())));
    let names = Arc::clone(&asked);
    let builder = patient([proxy.url()]).username("other").credentials(move |node| {
        names.lock().unwrap().push(format!("redis://{node}"));
        Ok(Credentials::new("word").username("token"))
    });
    let guard = builder.connect().unwrap().mutex("job").try_lock().unwrap();
    proxy.expire_logins();
    guard.extend(secs(40)).unwrap();
    assert_eq!(*asked.lock().unwrap(), [proxy.url(), proxy.url()]);
}

#[test]
fn a_source_that_hangs_fails_or_panics_costs_only_that_node() {
    type Trouble = fn() -> &'static str;
    let troubles: [(Trouble, &str); 3] = [
        (
            || loop {
                thread::park()
            },
            "the password source: timed out",
        ),
        (|| "the vault is sealed", "the password source: the vault is sealed"),
        (|| panic!("on purpose"), "the password source: it panicked"),
    ];
    for (trouble, cause) in troubles {
        let servers = Servers::start_with(3, &["--requirepass", "first"]).unwrap();
        let (unlucky, has_begun) = (servers[0].url(), Arc::new(AtomicBool::new(false)));
        let is_troubled = Arc::clone(&has_begun);
        let builder =
            Client::builder(servers.urls()).node_timeout(AMPLE).credentials(move |node| {
                match is_troubled.load(SeqCst) && unlucky.ends_with(node) {
                    true => Err(trouble().into()),
                    false => Ok(Credentials::new("first")),
                }
            });
        let client = builder.connect().unwrap();
        let guard = client.mutex("job").lease(secs(3)).lock().unwrap();
        // A node whose connection closes before it has answered the acquire never votes on this lock.
        eventually("each server has the key", || {
            servers.iter().all(|server| signed_in(server, "first").has("job"))
        });
        has_begun.store(true, SeqCst);
        for server in servers.iter() {
            signed_in(server, "first").run(&["CLIENT", "KILL", "TYPE", "normal"]);
        }
        assert!(!guard.watch().wait_lost(secs(4)));
        mentions(client.status("job").unwrap().nodes()[0].error().unwrap(), cause);
        guard.release().unwrap();
    }
}

#[test]
fn a_source_is_not_asked_for_a_node_that_is_dead_or_has_a_password_in_its_url() {
    let mut servers = Servers::start_with(2, &["--requirepass", "first"]).unwrap();
    servers[1].kill().unwrap();
    let builder = patient([signed_in(&servers[0], "first"), servers[1].url()]).lazy(true);
    let client = builder.credentials(|_| Err("it was asked".into())).connect().unwrap();
    fails_with(&[NodeErrorKind::Unreachable], || client.mutex("job").try_lock().unwrap_err());
}

#[test]
fn a_source_that_was_never_right_ends_a_wait_at_once_and_shows_nothing() {
    let server = Server::start_with(&["--requirepass", "first"]).unwrap();
    let builder = patient([server.url()]).password_command("echo hunter").outage_timeout(HOUR);
    let shown = format!("{builder:?} {:?}", Credentials::new("hunter").username("hunter"));
    let client = builder.lazy(true).connect().unwrap();
    let error = promptly(move || client.mutex("job").lock().unwrap_err());
    assert!(!format!("{shown} {error:?}").contains("hunter"));
    mentions(error, "WRONGPASS");
}

#[test]
fn a_command_is_told_its_node_and_one_that_prints_without_end_is_stopped() {
    let server = Server::start().unwrap();
    server.run(&["CONFIG", "SET", "requirepass", &format!("127.0.0.1:{}", server.port())]);
    works(&patient([server.url()]).password_command("echo $QLOCK_NODE").connect().unwrap());
    let endless = patient([server.url()]).password_command("yes; sleep 1000");
    mentions(promptly(move || endless.connect().unwrap_err()), "over 1 MiB");
}

#[test]
fn a_password_file_is_read_as_people_save_it_or_refused_with_the_cause() {
    let server = Server::start_with(&["--requirepass", "two words #"]).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    let with = |bytes: &[u8]| {
        fs::write(&file, bytes).unwrap();
        patient([server.url()]).password_file(file.path()).connect()
    };
    for text in ["two words #", "two words #\n", "\u{feff}two words #\r\n", "\n \ntwo words #\r\r"]
    {
        works(&with(text.as_bytes()).unwrap());
    }
    mentions(with(b"two words # \n").unwrap_err(), "ends with a space");
    for (bytes, cause) in [
        (&b"\r\n"[..], "it is empty"),
        (b"user\nhunter\n", "more than one line"),
        (b"\xff\xfeh\0u\0", "UTF-8"),
        (b"h\0u\0", "UTF-8"),
    ] {
        let error = with(bytes).unwrap_err();
        assert!(error.is_config() && !error.to_string().contains("hunter"), "{error}");
        mentions(error, cause);
    }
}
