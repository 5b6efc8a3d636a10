//! A proxy that hides its server's restarts, as those in front of hosted servers do.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use quorumlock::testing::Server;

use super::ms;

/// A loopback port whose clients stay connected while the server behind it is away. What they send
/// meanwhile waits for its return.
pub struct Proxy {
    port: u16,
    shared: Arc<Shared>,
}

struct Shared {
    server_port: u16,
    hides_run_id: bool,
    is_dropped: AtomicBool,
}

impl Proxy {
    pub fn to(server: &Server) -> Proxy {
        Proxy::start(server, false)
    }

    /// A proxy whose `INFO` has no `run_id`.
    pub fn without_run_id(server: &Server) -> Proxy {
        Proxy::start(server, true)
    }

    fn start(server: &Server, hides_run_id: bool) -> Proxy {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let shared =
            Arc::new(Shared { server_port: server.port(), hides_run_id, is_dropped: false.into() });
        let proxy = Proxy { port: listener.local_addr().unwrap().port(), shared: shared.clone() };
        thread::spawn(move || {
            for client in listener.incoming().take_while(|_| !shared.is_dropped.load(SeqCst)) {
                let shared = Arc::clone(&shared);
                thread::spawn(move || shared.serve(client?));
            }
        });
        proxy
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.is_dropped.store(true, SeqCst);
        // This wakes the thread that accepts connections.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

impl Shared {
    fn serve(&self, mut client: TcpStream) -> io::Result<()> {
        prepare(&client)?;
        let (mut server, mut requests) = (None::<TcpStream>, Vec::new());
        while !self.is_dropped.load(SeqCst) && receive(&mut client, &mut requests) {
            // The server is read before it is written to, so no request goes to one that has died.
            let mut replies = Vec::new();
            server.take_if(|server| !receive(server, &mut replies));
            if self.hides_run_id {
                rename_run_id(&mut replies);
            }
            client.write_all(&replies)?;

            if server.is_none() && !requests.is_empty() {
                server = TcpStream::connect((Ipv4Addr::LOCALHOST, self.server_port)).ok();
                server.iter().try_for_each(prepare)?;
            }
            if let Some(server) = &mut server {
                let _ = server.write_all(&std::mem::take(&mut requests));
            }
        }
        Ok(())
    }
}

fn prepare(stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(ms(1)))
}

/// Adds what has arrived to `bytes`, and tells whether the connection is still open.
fn receive(stream: &mut TcpStream, bytes: &mut Vec<u8>) -> bool {
    stream.read_to_end(bytes).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}

/// The new name is as long as the old, so the reply's length stays true.
fn rename_run_id(replies: &mut [u8]) {
    while let Some(at) = replies.windows(8).position(|part| part == b"\nrun_id:") {
        replies[at..at + 8].copy_from_slice(b"\nhidden:");
    }
}
