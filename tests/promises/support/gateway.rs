//! A proxy that reads commands, as those of managed services do.

use std::io::{self, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use quorumlock::testing::Server;
use redis::{Parser, cmd};

/// A loopback port that gives each new connection to the next of its servers.
pub struct Gateway {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

/// What becomes of a command that a proxy does not know.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Refusal {
    #[default]
    Error,
    Close,
    ErrorAndClose,
    Silence,
}

#[derive(Default)]
struct State {
    ports: Vec<u16>,
    refused: (&'static [&'static str], Refusal),
    wants_one_slot: bool,
    /// The error that every script call gets.
    script_error: Option<&'static str>,
    /// The script calls that got it, and so have not reached the server.
    withheld: Vec<Vec<Vec<u8>>>,
    accepted: usize,
    /// The logins of this many connections have run out.
    expired: usize,
    is_dropped: bool,
}

impl Gateway {
    /// Every command that we send outside a script and can lock without.
    pub const OPTIONAL: &[&str] = &["HELLO", "INFO", "PING", "TIME", "CONFIG", "SCAN", "SUBSCRIBE"];

    pub fn to(servers: &[&Server]) -> Gateway {
        Gateway::at("127.0.0.1", 0, servers)
    }

    pub fn at(host: &str, port: u16, servers: &[&Server]) -> Gateway {
        let listener = TcpListener::bind((host, port)).unwrap();
        let gateway = Gateway { address: listener.local_addr().unwrap(), state: Arc::default() };
        gateway.move_to(servers);
        let shared = Arc::clone(&gateway.state);
        thread::spawn(move || {
            for client in listener.incoming().take_while(|_| !shared.lock().unwrap().is_dropped) {
                let shared = Arc::clone(&shared);
                thread::spawn(move || serve(&shared, client?));
            }
        });
        gateway
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn refusing(self, commands: &'static [&'static str], way: Refusal) -> Gateway {
        self.state().refused = (commands, way);
        self
    }

    /// Refuses a script whose keys do not share a hash tag.
    pub fn with_one_slot(self) -> Gateway {
        self.state().wants_one_slot = true;
        self
    }

    /// Connections that are open stay where they are.
    pub fn move_to(&self, servers: &[&Server]) {
        self.state().ports = servers.iter().map(|server| server.port()).collect();
    }

    /// Connections that are open get `NOAUTH` from now on.
    pub fn expire_logins(&self) {
        let mut state = self.state();
        state.expired = state.accepted;
    }

    /// Answers every script call with this error, and keeps the call from the server.
    pub fn fail_scripts(&self, error: &'static str) {
        self.state().script_error = Some(error);
    }

    /// Whether it has kept a call with this key from the server.
    pub fn has_withheld(&self, key: &str) -> bool {
        self.state().withheld.iter().flatten().any(|word| word == key.as_bytes())
    }

    /// Lets script calls through again, and returns those that it has kept from the server.
    pub fn pass_scripts(&self) -> Vec<redis::Cmd> {
        let mut state = self.state();
        state.script_error = None;
        state.withheld.drain(..).map(|words| redis::Cmd::new().arg(words).take()).collect()
    }

    pub fn connections(&self) -> usize {
        self.state().accepted
    }

    pub fn url(&self) -> String {
        format!("redis://{}", self.address)
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.state().is_dropped = true;
        // This wakes the thread that accepts connections.
        let _ = TcpStream::connect(self.address);
    }
}

fn serve(shared: &Mutex<State>, mut client: TcpStream) -> io::Result<()> {
    let mut state = shared.lock().unwrap();
    let (number, port) = (state.accepted, state.ports[state.accepted % state.ports.len()]);
    state.accepted += 1;
    drop(state);
    let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    [&client, &server].into_iter().try_for_each(|stream| stream.set_nodelay(true))?;
    let (mut replies, mut back) = (server.try_clone()?, client.try_clone()?);
    thread::spawn(move || {
        let _ = io::copy(&mut replies, &mut back);
        back.shutdown(Shutdown::Both)
    });

    // The server is made to say the error, which keeps the replies in order.
    let error = |text| cmd("EVAL").arg("return {err = ARGV[1]}").arg(0).arg(text).take();
    let mut parser = Parser::new();
    while let Ok(command) = parser.parse_value(&mut client) {
        let words: Vec<Vec<u8>> = redis::from_redis_value(command).unwrap();
        let mut state = shared.lock().unwrap();
        let script_error = state.script_error.filter(|_| words[0].starts_with(b"EVAL"));
        state.withheld.extend(script_error.map(|_| words.clone()));
        let (refused, way) = state.refused;
        let refusal = refused.iter().any(|name| name.as_bytes() == words[0]).then_some(way);
        let command = match refusal {
            _ if number < state.expired => error("NOAUTH Authentication required."),
            Some(Refusal::Error | Refusal::ErrorAndClose) => error("ERR not allowed here"),
            Some(Refusal::Close) => {
                return client.shutdown(Shutdown::Both).and(server.shutdown(Shutdown::Both));
            }
            Some(Refusal::Silence) => continue,
            None if state.wants_one_slot && crosses_slots(&words) => {
                error("CROSSSLOT Keys in request don't hash to the same slot")
            }
            None => script_error.map_or_else(|| redis::Cmd::new().arg(&words).take(), error),
        };
        drop(state);
        server.write_all(&command.get_packed_command())?;
        if refusal == Some(Refusal::ErrorAndClose) {
            break;
        }
    }
    server.shutdown(Shutdown::Write)
}

fn crosses_slots(words: &[Vec<u8>]) -> bool {
    let words: Vec<_> = words.iter().map(|word| String::from_utf8_lossy(word)).collect();
    let count = if words[0].starts_with("EVAL") { words[2].parse().unwrap() } else { 0 };
    let keys = words.iter().skip(3).take(count);
    let tags: Vec<_> = keys.map(|key| key.split(['{', '}']).nth(1).unwrap_or(key)).collect();
    tags.iter().any(|tag| *tag != tags[0])
}
