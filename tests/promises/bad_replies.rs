//! Whatever one node sends, it costs no more than that node's vote.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use quorumlock::testing::Server;
use quorumlock::{NodeError, NodeErrorKind};

use crate::support::*;

const PASSWORD: &str = "correct horse battery staple";

/// A loopback port that gives each connection the same reply, whatever it is asked.
struct BadNode {
    address: SocketAddr,
    is_dropped: Arc<AtomicBool>,
}

impl BadNode {
    fn saying(reply: &str) -> BadNode {
        BadNode::streaming(reply, "", 0)
    }

    /// It sends `start`, and then `filler` again and again for about that many MiB. The stream ends
    /// so that a client with no limit fails its test, and does not take the machine's memory.
    fn streaming(start: &str, filler: &str, mebibytes: usize) -> BadNode {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let node = BadNode { address: listener.local_addr().unwrap(), is_dropped: Arc::default() };
        let (start, block) = (start.to_owned(), filler.repeat((1 << 20) / filler.len().max(1)));
        let serve = move |mut client: TcpStream| {
            client.read_exact(&mut [0])?;
            client.write_all(start.as_bytes())?;
            (0..mebibytes).try_for_each(|_| client.write_all(block.as_bytes()))?;
            io::copy(&mut client, &mut io::sink())
        };
        let is_dropped = Arc::clone(&node.is_dropped);
        thread::spawn(move || {
            for client in listener.incoming().take_while(|_| !is_dropped.load(SeqCst)) {
                let serve = serve.clone();
                thread::spawn(move || serve(client?));
            }
        });
        node
    }

    /// What a client makes of it as its only node.
    #[track_caller]
    fn error(&self, password: Option<&str>) -> NodeError {
        let builder = patient([self.address.to_string()]);
        let builder = password.into_iter().fold(builder, |builder, word| builder.password(word));
        builder.connect().unwrap_err().node_errors()[0].clone()
    }
}

impl Drop for BadNode {
    fn drop(&mut self) {
        self.is_dropped.store(true, SeqCst);
        // This wakes the thread that accepts connections.
        let _ = TcpStream::connect(self.address);
    }
}

#[test]
fn a_reply_that_is_too_large_is_that_nodes_failure() {
    let long_string = format!("$60000\r\n{}\r\n", "x".repeat(60_000));
    for (start, filler, mebibytes, limit) in [
        ("$4000000000\r\n", "x", 3, "2 MiB in one line"),
        ("-ERR ", "x\n", 3, "2 MiB in one line"),
        ("$4000000000\r\n", "\r\n", 5, "2000000 lines"),
        ("*4000000000\r\n", &long_string, 80, "64 MiB"),
    ] {
        let error = BadNode::streaming(start, filler, mebibytes).error(None);
        assert_eq!(error.kind(), NodeErrorKind::Protocol, "{start:?}: {error}");
        mentions(error, &format!("its reply has more than {limit}"));
    }
}

#[test]
fn a_reply_that_is_nested_without_end_is_that_nodes_failure() {
    for level in ["*1\r\n", "*4000000000\r\n", "%1\r\n", "|1\r\n"] {
        let error = BadNode::streaming("", level, 1).error(None);
        assert_eq!(error.kind(), NodeErrorKind::Protocol, "{level:?}: {error}");
    }
}

#[test]
fn the_other_nodes_go_on_beside_one_that_streams() {
    let (servers, bad) = (start(2), BadNode::streaming("$4000000000\r\n", "x", 3));
    let urls = [servers.urls(), vec![bad.address.to_string()]].concat();
    let client = patient(urls).connect().unwrap();
    works(&client);
    let status = client.status("job").unwrap();
    mentions(status.nodes()[2].error().unwrap(), "its reply has more than");
}

#[test]
fn the_limit_is_for_each_reply_and_not_for_a_connection() {
    let servers = start(1);
    // One listing reads the keys in several replies, which are over the limit together.
    let fill = "for i = 1, 20000 do redis.call('SET', i .. string.rep('x', 4000), 1) end";
    servers[0].run(&["EVAL", fill, "0"]);
    let client = connect(&servers);
    let _guard = client.mutex("job").try_lock().unwrap();
    assert_eq!(client.list("*").unwrap().len(), 1);
}

#[test]
fn a_long_error_is_cut_short() {
    let reply = format!("-ERR {}\r\n", "€".repeat(350_000));
    let error = BadNode::saying(&reply).error(Some(PASSWORD));
    assert!(error.cause().len() < 600, "it has {} bytes", error.cause().len());
    assert!(error.cause().starts_with("ERR €") && error.cause().ends_with("€…"), "{error}");
}

#[test]
fn an_error_that_repeats_the_password_does_not_show_it() {
    for reply in [
        format!("-ERR {PASSWORD} is wrong\r\n"),
        format!("-{PASSWORD}\r\n"),
        // This one accepts the password, and repeats it to later commands.
        format!("+OK\r\n{}", format!("-ERR not with '{PASSWORD}'\r\n").repeat(3)),
        // Here the error is cut short in the middle of the password.
        format!("-ERR {} {PASSWORD}\r\n", "x".repeat(495)),
    ] {
        let error = BadNode::saying(&reply).error(Some(PASSWORD));
        assert!(!format!("{error} {error:?}").contains("correct"), "{error}");
        mentions(error, "<password>");
    }
}

#[test]
fn a_command_that_a_script_cannot_find_makes_the_node_unsuitable() {
    let server = Server::start_with(&["--rename-command", "HGET", ""]).unwrap();
    let client = patient([server.url()]).lazy(true).connect().unwrap();
    let error = client.mutex("job").try_lock().unwrap_err();
    assert_eq!(kinds(&error), [NodeErrorKind::Unsuitable], "{error}");

    // These are Valkey's words, whichever server the tests run on.
    let valkey = BadNode::saying(&"-ERR Unknown command called from script\r\n".repeat(3));
    assert_eq!(valkey.error(None).kind(), NodeErrorKind::Unsuitable);
}
