//! An error says which case it is, and names its cause.

use std::io::{self, Read, Write};
use std::net::TcpListener;
use std::time::SystemTime;
use std::{fs, process, thread};

use quorumlock::testing::Server;
use quorumlock::{Client, Error, ErrorKind, LockGuard, Mutex, NodeErrorKind, Watch};

use crate::support::*;

#[test]
fn busy_names_the_holder() {
    let servers = start(3);
    let client = connect(&servers);
    let before = SystemTime::now() - ms(1);
    let _guard = client.mutex("job\n").label("nightly \x1b[31m run").try_lock().unwrap();

    let error = client.mutex("job\n").try_lock().unwrap_err();
    let holder = error.holder().unwrap();
    assert_eq!(error.kind(), ErrorKind::Busy);
    assert_eq!((holder.pid(), holder.label()), (Some(process::id()), Some("nightly \x1b[31m run")));
    assert_eq!(holder.host(), gethostname::gethostname().to_str());
    assert!((before..SystemTime::now()).contains(&holder.since().unwrap()));
    assert!(holder.expires_in().unwrap() <= secs(30) && !holder.is_foreign());
    mentions(&error, &format!(r#"lock "job\n" is busy: held by pid {}"#, process::id()));
    assert!(!format!("{error} {error:?}").contains(char::is_control));
}

#[test]
fn dead_servers_are_each_named_and_are_not_busy() {
    let mut servers = start(3);
    let client = connect(&servers);
    servers.iter_mut().for_each(|server| server.kill().unwrap());
    let causes = [NodeErrorKind::Unreachable; 3];
    for error in [
        fails_with(&causes, || client.mutex("job").try_lock().unwrap_err()),
        fails_with(&causes, || patient(servers.urls()).connect().unwrap_err()),
    ] {
        assert!(error.is_unavailable() && !error.is_busy() && error.holder().is_none());
        for (server, node) in servers.iter().zip(error.node_errors()) {
            assert_eq!(node.node(), format!("127.0.0.1:{}", server.port()));
            mentions(&error, &format!("{}: Connection refused", node.node()));
        }
    }
}

/// Checks that the server's error is reported as that node's, for a client that is connected and for a new one.
#[track_caller]
fn reports(client: &Client, server: &Server, word: &str) {
    let newcomer = patient([server.url()]).lazy(true).wait_out_quarantine(false).connect().unwrap();
    let error = client.mutex("job").try_lock().unwrap_err();
    assert_eq!(
        (error.kind(), kinds(&error)),
        (ErrorKind::Unavailable, vec![NodeErrorKind::Server])
    );
    mentions(error, word);
    assert!(newcomer.mutex("job").try_lock().unwrap_err().is_unavailable());
}

#[test]
fn a_server_out_of_memory_says_so() {
    let servers = start(1);
    let client = connect(&servers);
    let guard = client.mutex("held").try_lock().unwrap();
    servers[0].run(&["CONFIG", "SET", "maxmemory", "1"]);
    reports(&client, &servers[0], "OOM");
    guard.extend(secs(40)).unwrap();
    guard.release().unwrap();
}

#[test]
fn a_server_that_cannot_save_says_so_and_gets_its_releases_later() {
    let servers = start(1);
    let client = connect(&servers);
    let guard = client.mutex("held").lease(HOUR).try_lock().unwrap();
    let (_, folder): (String, String) = servers[0].query(&["CONFIG", "GET", "dir"]);
    fs::create_dir(format!("{folder}/dump.rdb")).unwrap();
    servers[0].run(&["CONFIG", "SET", "save", "3600 1"]);
    servers[0].run(&["BGSAVE"]);
    eventually("the save fails", || {
        servers[0].query::<String>(&["INFO"]).contains("rdb_last_bgsave_status:err")
    });
    reports(&client, &servers[0], "MISCONF");

    mentions(guard.release().unwrap_err(), "MISCONF");
    servers[0].run(&["CONFIG", "SET", "save", ""]);
    free_on(&servers, "held");
}

#[test]
fn a_server_that_became_read_only_says_so() {
    let servers = start(2);
    let client = patient([servers[0].url()]).connect().unwrap();
    servers[0].run(&["REPLICAOF", "127.0.0.1", &servers[1].port().to_string()]);
    reports(&client, &servers[0], "READONLY");
}

#[test]
fn a_server_that_is_busy_with_a_script_says_so() {
    let server = Server::start_with(&["--lua-time-limit", "10"]).unwrap();
    let client = patient([server.url()]).connect().unwrap();
    let (mut looping, mut asking) = (server.connection(), server.connection());
    let endless = redis::cmd("EVAL").arg("for i = 1, 1e11 do end").arg(0).get_packed_command();
    looping.send_packed_command(&endless).unwrap();
    eventually("the script runs", || redis::cmd("PING").exec(&mut asking).is_err());
    reports(&client, &server, "BUSY");

    server.run(&["SCRIPT", "KILL"]);
    client.mutex("job").lock().unwrap().release().unwrap();
}

#[test]
fn a_server_that_is_loading_says_so() {
    let server =
        Server::start_with(&["--key-load-delay", "400000", "--rdbcompression", "no"]).unwrap();
    let client = patient([server.url()]).connect().unwrap();
    // A server that is loading answers its clients once for each 2 MiB.
    server.run(&["EVAL", "for i = 1, 60 do redis.call('SETRANGE', i, 2 ^ 20, 'x') end", "0"]);
    server.run(&["SAVE"]);

    // `restart` returns once the data is loaded, so the server is killed from the side to end it.
    let (url, mut server) = (server.url(), server);
    server.kill().unwrap();
    thread::scope(|scope| {
        scope.spawn(|| server.restart().unwrap_err());
        eventually("the server is loading", || {
            let error = client.mutex("job").try_lock().unwrap_err();
            assert!(error.is_unavailable());
            error.to_string().contains("LOADING") && kinds(&error) == [NodeErrorKind::Server]
        });
        let _ = redis::cmd("SHUTDOWN").arg("NOSAVE").exec(&mut url.connection());
    });
}

#[test]
fn a_port_that_is_not_redis_is_named_as_such() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let web_server = thread::spawn(move || {
        let mut visitor = listener.accept().unwrap().0;
        visitor.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").unwrap();
        let _ = visitor.read_to_end(&mut Vec::new());
    });
    assert_eq!(kinds(&patient([address]).connect().unwrap_err()), [NodeErrorKind::Protocol]);
    web_server.join().unwrap();
}

#[test]
fn an_error_converts_to_an_io_error_that_keeps_it() {
    let servers = start(1);
    let mutex = connect(&servers).mutex("job");
    let _guard = mutex.try_lock().unwrap();
    let error = io::Error::from(mutex.try_lock().unwrap_err());
    assert_eq!(error.kind(), io::ErrorKind::WouldBlock);
    assert!(error.downcast::<Error>().unwrap().is_busy());
}

/// Handles and errors can go to other threads.
const _: () = {
    const fn shareable<T: Send + Sync + 'static>() {}
    shareable::<(Client, Mutex, LockGuard, Watch, Error)>();
};
