//! Passwords, ACL users, databases and sockets.

use std::thread;

use log::Level;
use quorumlock::testing::{Server, Servers};
use quorumlock::{Client, NodeErrorKind};

use crate::support::*;

const PASSWORD: &str = "hunter@/#%2";
const ENCODED: &str = "hunter%40%2F%23%252";

#[track_caller]
fn works(client: &Client) {
    let guard = client.mutex("job").try_lock().unwrap();
    assert!(client.mutex("job").try_lock().unwrap_err().is_busy());
    guard.extend(secs(40)).unwrap();
    guard.verify().unwrap();
    guard.release().unwrap();
}

fn with_login(server: &Server, login: &str) -> String {
    format!("redis://{login}@127.0.0.1:{}", server.port())
}

#[test]
fn a_password_with_any_characters_works_encoded_or_given_apart() {
    let server = Server::start_with(&["--requirepass", PASSWORD]).unwrap();
    works(
        &patient([with_login(&server, &format!(":{ENCODED}"))])
            .password("ignored")
            .connect()
            .unwrap(),
    );
    works(&patient([server.url()]).password(PASSWORD).connect().unwrap());
}

#[test]
fn a_wrong_or_missing_password_names_each_node_and_ends_a_wait_at_once() {
    let servers = Servers::start_with(3, &["--requirepass", "right"]).unwrap();
    for (builder, word) in [
        (patient(servers.urls()).password("wrong"), "WRONGPASS"),
        (patient(servers.urls()), "NOAUTH"),
    ] {
        assert!(builder.clone().connect().unwrap_err().is_unavailable());
        let client = builder.outage_timeout(HOUR).lazy(true).connect().unwrap();
        let error = promptly(move || client.mutex("job").lock().unwrap_err());
        assert_eq!(kinds(&error), [NodeErrorKind::Auth; 3]);
        mentions(error, word);
    }
}

#[test]
fn a_password_is_never_shown() {
    logs::record();
    let guarded = Server::start_with(&["--requirepass", "other"]).unwrap();
    let open = Server::start().unwrap();
    // This one quotes the arguments of a command that it does not know.
    let quoting = Server::start_with(&["--rename-command", "AUTH", "SIGNIN"]).unwrap();

    let mut shown = String::new();
    for server in [&guarded, &open, &quoting] {
        for login in [
            format!(":{ENCODED}"),
            format!("user:{ENCODED}"),
            format!(":{PASSWORD}"),
            "hunter".into(),
        ] {
            let builder = patient([with_login(server, &login)]).password(PASSWORD).lazy(true);
            shown += &format!("{builder:?}");
            let error = builder.connect().and_then(|client| {
                shown += &format!("{client:?} {:?}", client.mutex("job"));
                client.mutex("job").try_lock()
            });
            let error = error.unwrap_err();
            shown += &format!("{error} {error:?} {:?}", error.node_errors());
        }
    }
    assert!(!shown.contains("hunter"), "{shown}");
    logs::written(&guarded.port().to_string(), Level::Trace);
    assert_eq!(logs::about("hunter", Level::Trace), [""; 0]);
}

#[test]
fn a_user_limited_to_a_prefix_with_no_info_script_or_channels_works() {
    let servers = start(3);
    for server in servers.iter() {
        let rights = [
            "on",
            ">word",
            "~app:*",
            "resetchannels",
            "+@all",
            "-@dangerous",
            "-@pubsub",
            "-script",
        ];
        server.run(&[&["ACL", "SETUSER", "locker"], &rights[..]].concat());
    }
    let client = patient(servers.urls())
        .username("locker")
        .password("word")
        .prefix("app:")
        .connect()
        .unwrap();
    works(&client);
    let guard = client.mutex("job").try_lock().unwrap();
    held_on(&servers, "app:job");
    assert_eq!(servers[0].keys(), ["app:__quorumlock__:fence", "app:job"]);
    drop(guard);

    let urls = servers.iter().map(|server| with_login(server, "locker:word"));
    assert_eq!(
        kinds(&patient(urls).prefix("other:").connect().unwrap_err()),
        [NodeErrorKind::Auth; 3]
    );
}

#[test]
fn a_missing_right_inside_the_script_ends_a_wait_at_once() {
    let server =
        Server::start_with(&["--user", "default", "on", "nopass", "~*", "+@all", "-set"]).unwrap();
    let client = patient([server.url()]).outage_timeout(HOUR).connect().unwrap();
    assert_eq!(
        kinds(&promptly(move || client.mutex("job").lock().unwrap_err())),
        [NodeErrorKind::Auth]
    );
}

#[test]
fn one_forbidden_name_does_not_fail_the_rest_of_its_batch() {
    let rights = ["--user", "default", "on", "nopass", "~ok-*", "~__quorumlock__*", "+@all"];
    let server = Server::start_with(&rights).unwrap();
    let client = patient([server.url()]).connect().unwrap();
    thread::scope(|scope| {
        for name in ["ok-1", "forbidden-1", "ok-2", "forbidden-2", "ok-3"] {
            let mutex = client.mutex(name);
            scope.spawn(move || {
                for _ in 0..200 {
                    let outcome = mutex.try_lock().and_then(|guard| guard.release());
                    let expected = if name.starts_with("ok") {
                        Ok(())
                    } else {
                        Err(vec![NodeErrorKind::Auth])
                    };
                    assert_eq!(outcome.map_err(|error| kinds(&error)), expected);
                }
            });
        }
    });
}

#[test]
fn a_database_number_is_used_and_a_missing_one_is_named() {
    let server = Server::start().unwrap();
    let url = format!("{}/3", server.url());
    let _guard = patient([&url]).connect().unwrap().mutex("job").try_lock().unwrap();
    assert!(url.has("job") && !server.has("job"));

    let error = patient([format!("{}/99", server.url())]).connect().unwrap_err();
    assert_eq!(kinds(&error), [NodeErrorKind::Unsuitable]);
    mentions(error, "DB index is out of range");
}

#[test]
fn a_unix_socket_works() {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("redis.sock").display().to_string();
    let _server =
        Server::start_with(&["--unixsocket", &socket, "--requirepass", PASSWORD]).unwrap();
    works(&patient([format!("unix://{socket}?db=2&pass={ENCODED}")]).connect().unwrap());
}
