//! The `testing` module does what it says, and leaves nothing behind.

use std::net::TcpStream;
use std::path::Path;
use std::time::Instant;

use quorumlock::testing::Server;
use rustix::process::Signal;

use crate::support::*;

fn is_listening(port: u16) -> bool {
    TcpStream::connect(("127.0.0.1", port)).is_ok()
}

fn folder(server: &Server) -> String {
    server.query::<(String, String)>(&["CONFIG", "GET", "dir"]).1
}

#[test]
fn a_dropped_server_is_gone_even_if_it_was_frozen() {
    let server = Server::start().unwrap();
    let (pid, folder) = (server.pid().unwrap(), folder(&server));
    server.freeze().unwrap();
    drop(server);
    let pid = rustix::process::Pid::from_raw(pid as i32).unwrap();
    assert!(rustix::process::test_kill_process(pid).is_err() && !Path::new(&folder).exists());
}

#[test]
fn a_server_does_not_outlive_a_test_that_is_killed() {
    if child::is_child() {
        let server = Server::start().unwrap();
        let line = format!("{} {}", server.port(), folder(&server));
        server.freeze().unwrap();
        child::say(line);
        return child::await_parent();
    }
    let test = child::Child::spawn(&mut child::command(&[]));
    let line = test.hear();
    let (port, folder) = line.split_once(' ').unwrap();
    assert!(is_listening(port.parse().unwrap()));
    test.signal(Signal::KILL);
    eventually("the server is gone", || {
        !is_listening(port.parse().unwrap()) && !Path::new(folder).exists()
    });
}

#[test]
fn a_server_that_cannot_start_says_why() {
    if child::is_child() {
        return child::say(Server::start().unwrap_err());
    }
    mentions(Server::start_with(&["--no-such-option", "1"]).unwrap_err(), "no-such-option");
    let missing =
        child::Child::spawn(child::command(&[]).env("QLOCK_REDIS_SERVER", "no-such-program"));
    mentions(missing.hear(), "cannot run no-such-program");
}

#[test]
fn a_restart_loses_the_data_and_keeps_the_port() {
    let mut server = Server::start().unwrap();
    let url = server.url();
    url.run(&["SET", "key", "1"]);
    server.restart().unwrap();
    assert!(!url.has("key"));
    server.kill().unwrap();
    assert!(!is_listening(server.port()) && server.freeze().is_err());
}

#[test]
fn a_relay_delays_and_delivers_what_it_held_back() {
    let server = Server::start().unwrap();
    let link = server.relay().unwrap();
    let mut connection = link.url().connection();
    link.delay(ms(200));
    let began = Instant::now();
    redis::cmd("PING").exec(&mut connection).unwrap();
    assert!(began.elapsed() >= ms(200));

    link.cut();
    connection.send_packed_command(&redis::cmd("INCR").arg("key").get_packed_command()).unwrap();
    drop(connection);
    eventually("the relay has the request", || link.undelivered() > 0);
    assert!(!server.has("key"));
    link.heal();
    eventually("the request arrives", || server.has("key"));
}
