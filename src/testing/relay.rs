//! A network link that a test controls.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, Weak};
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded};

use crate::clock::{self, wait};
use crate::moment::Moment;
use crate::sync::lock;

/// A loopback port that passes bytes to and from one server, and can delay them or hold them back.
///
/// As on a real network, bytes that are held back are not lost: they arrive after
/// [`heal`](Relay::heal), even if their sender has given up and closed the connection.
#[derive(Debug)]
pub struct Relay {
    scheme: &'static str,
    port: u16,
    shared: Arc<Shared>,
}

/// What a relay shares with the threads that pass its bytes on.
#[derive(Debug, Default)]
struct Shared {
    state: Mutex<RelayState>,
    changed: Condvar,
}

/// The faults that the test has set, and the connections that they apply to.
#[derive(Debug, Default)]
struct RelayState {
    round_trip: Duration,
    holds_requests: bool,
    holds_replies: bool,
    /// Connections are numbered as they arrive, and those below this number are held.
    stalled_below: usize,
    accepted: usize,
    /// This many bytes are held back on their way to the server.
    held: usize,
    open: Vec<Weak<Connection>>,
    is_dropped: bool,
}

/// One client's socket, and the relay's own socket to the server for it.
#[derive(Debug)]
struct Connection {
    number: usize,
    client: TcpStream,
    server: TcpStream,
}

/// Which way bytes travel: requests go to the server, and replies come from it.
#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Requests,
    Replies,
}

impl Relay {
    pub(super) fn start(scheme: &'static str, server_port: u16) -> io::Result<Relay> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let relay = Relay { scheme, port: listener.local_addr()?.port(), shared: Arc::default() };
        let shared = Arc::clone(&relay.shared);
        thread::Builder::new().spawn(move || {
            for client in listener.incoming().take_while(|_| !lock(&shared.state).is_dropped) {
                // When the server is dead, the client sees its connection close.
                let _ = client.and_then(|client| shared.join(client, server_port));
            }
        })?;
        Ok(relay)
    }

    /// Returns the URL that reaches the server through this relay.
    pub fn url(&self) -> String {
        format!("{}://127.0.0.1:{}", self.scheme, self.port)
    }

    /// Adds `round_trip` to each exchange, half in each direction.
    pub fn delay(&self, round_trip: Duration) {
        self.change(|state| state.round_trip = round_trip);
    }

    /// Holds back everything, in both directions.
    pub fn cut(&self) {
        self.change(|state| (state.holds_requests, state.holds_replies) = (true, true));
    }

    /// Holds back what the server sends. The server still runs the requests that it gets.
    pub fn cut_replies(&self) {
        self.change(|state| state.holds_replies = true);
    }

    /// Holds back everything on the connections that are open now. New connections work, so their
    /// requests overtake the held ones.
    pub fn stall(&self) {
        self.change(|state| state.stalled_below = state.accepted);
    }

    /// Ends every delay, cut and stall, and delivers what was held back.
    pub fn heal(&self) {
        self.change(|state| {
            (state.holds_requests, state.holds_replies) = (false, false);
            (state.round_trip, state.stalled_below) = (Duration::ZERO, 0);
        });
    }

    /// Closes the connections that are open now. What they hold back is lost.
    pub fn disconnect(&self) {
        for connection in lock(&self.shared.state).open.drain(..).filter_map(|open| open.upgrade())
        {
            let _ = connection.server.shutdown(Shutdown::Both);
            let _ = connection.client.shutdown(Shutdown::Both);
        }
    }

    /// Returns how many bytes have left clients and not yet reached the server.
    pub fn undelivered(&self) -> usize {
        lock(&self.shared.state).held
    }

    fn change(&self, change: impl FnOnce(&mut RelayState)) {
        change(&mut lock(&self.shared.state));
        self.shared.changed.notify_all();
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.disconnect();
        self.change(|state| state.is_dropped = true);
        // This wakes the thread that accepts connections.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

/// Some bytes, and the moment at which to deliver them. An empty chunk means that the sender has
/// closed its socket.
type Chunk = (Vec<u8>, Moment);

impl Shared {
    fn join(self: &Arc<Shared>, client: TcpStream, server_port: u16) -> io::Result<()> {
        let server = TcpStream::connect((Ipv4Addr::LOCALHOST, server_port))?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let mut state = lock(&self.state);
        let connection = Arc::new(Connection { number: state.accepted, client, server });
        state.accepted += 1;
        state.open.retain(|open| open.strong_count() > 0);
        state.open.push(Arc::downgrade(&connection));
        drop(state);

        for direction in [Direction::Requests, Direction::Replies] {
            let (sender, receiver) = bounded(1024);
            let (shared, link) = (Arc::clone(self), Arc::clone(&connection));
            thread::Builder::new().spawn(move || shared.read(&link, direction, &sender))?;
            let (shared, link) = (Arc::clone(self), Arc::clone(&connection));
            thread::Builder::new().spawn(move || shared.write(&link, direction, &receiver))?;
        }
        Ok(())
    }

    fn read(&self, connection: &Connection, direction: Direction, chunks: &Sender<Chunk>) {
        let mut source =
            if direction == Direction::Requests { &connection.client } else { &connection.server };
        let mut buffer = vec![0; 64 * 1024];
        loop {
            let count = match source.read(&mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                read => read.unwrap_or(0),
            };
            let mut state = lock(&self.state);
            state.held += if direction == Direction::Requests { count } else { 0 };
            let due = clock::now() + state.round_trip / 2;
            drop(state);
            if chunks.send((buffer[..count].to_vec(), due)).is_err() || count == 0 {
                return;
            }
        }
    }

    fn write(&self, connection: &Connection, direction: Direction, chunks: &Receiver<Chunk>) {
        let mut sink =
            if direction == Direction::Requests { &connection.server } else { &connection.client };
        for (bytes, due) in chunks {
            let mut state = lock(&self.state);
            while !state.is_dropped {
                let is_cut = if direction == Direction::Requests {
                    state.holds_requests
                } else {
                    state.holds_replies
                };
                let until = if is_cut || connection.number < state.stalled_below {
                    Moment::NEVER
                } else if clock::has_passed(due) || state.round_trip.is_zero() {
                    break;
                } else {
                    due
                };
                state = wait(&self.changed, state, until);
            }
            drop(state);
            // An error is ignored, because a receiver that has gone is no reason to stop the other
            // direction.
            let _ = sink.write_all(&bytes);
            if direction == Direction::Requests {
                lock(&self.state).held -= bytes.len();
            }
        }
        let _ = sink.shutdown(Shutdown::Write);
    }
}
