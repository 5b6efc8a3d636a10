//! Passwords, ACL users, databases and sockets.

use std::thread;

use log::Level;
use quorumlock::testing::{Server, Servers};
use quorumlock::{ClientBuilder, NodeErrorKind};

use crate::support::*;

const PASSWORD: &str = "hunter@/#%2";
const ENCODED: &str = "hunter%40%2F%23%252";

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
        let lock = move || client.mutex("job").lock().unwrap_err();
        let error = promptly(move || fails_with(&[NodeErrorKind::Auth; 3], lock));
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
    let client =
        patient(servers.urls()).username("locker").password("word").prefix("app:").init().unwrap();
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

#[test]
fn the_applications_own_clients_give_the_nodes_with_their_logins_and_databases() {
    let servers = Servers::start_with(3, &["--requirepass", PASSWORD]).unwrap();
    let url = |server| with_login(server, &format!(":{ENCODED}")) + "/2";
    let clients: Vec<_> =
        servers.iter().map(|server| redis::Client::open(url(server)).unwrap()).collect();
    let client = ClientBuilder::from_redis(&clients).node_timeout(AMPLE).connect().unwrap();
    works(&client);
    let _guard = client.mutex("job").try_lock().unwrap();
    eventually("each has the key", || servers.iter().all(|server| url(server).has("job")));

    let twice = ClientBuilder::from_redis([&clients[0], &clients[0]]).connect().unwrap_err();
    mentions(twice, "listed twice");
}

#[test]
fn an_address_written_for_another_client_gets_our_form_and_shows_no_password() {
    for (list, form) in [
        ("host:6380,password=hunter,ssl=True,abortConnect=False", "redis://:password@host:port"),
        ("host:6380,password=hunter:22", "redis://:password@host:port"),
        ("redis://host:6380,password=hunter", "redis://:password@host:port"),
        ("rediss://:hunter@host?ssl_cert_reqs=CERT_NONE", "--tls-insecure"),
        ("rediss://:hunter@host/#insecure", "--tls-ca"),
        ("redis://:hunter@host?ssl=true", "rediss://host:port"),
        ("rediss://:hunter@host?ssl_ca_certs=/ca.pem", "--tls-ca"),
        ("redis://host?password=hunter", "redis://user:password@host:port"),
        ("redis://:hunter@host?db=2", "redis://host:port/2"),
        ("redis://:hunter@host?socket_timeout=5", "node_timeout"),
        ("redis-sentinel://hunter@host:26379/0#main", "redis+sentinel://"),
        ("redis-socket://hunter@/run/redis.sock", "unix:///path"),
        ("https://hunter@host", "redis://[user:password@]host"),
    ] {
        let whole = quorumlock::Client::builder([list]);
        for builder in [ClientBuilder::from_list(list), whole] {
            let error = builder.lazy(true).connect().unwrap_err();
            assert!(error.is_config() && !error.to_string().contains("hunter"), "{error}");
            mentions(error, form);
        }
    }
}

#[test]
fn a_login_that_the_url_spells_otherwise_than_was_meant_is_refused_with_the_spelling() {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("redis.sock").display().to_string();
    let server = Server::start_with(&["--unixsocket", &socket, "--requirepass", "a+b"]).unwrap();
    let refusal = |url: String| patient([url]).connect().unwrap_err();
    mentions(refusal(format!("unix://{socket}?pass=a+b")), "write a + as %2B");
    mentions(refusal(with_login(&server, "a+b")), "redis://:password@host");
    works(&patient([format!("unix://{socket}?pass=a%2Bb")]).connect().unwrap());
    works(&patient([with_login(&server, ":a+b")]).connect().unwrap());
}
