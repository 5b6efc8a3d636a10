//! A proxy that can change servers under its clients' connections, and scripts on their way.

use std::collections::HashMap;
use std::io::{self, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use quorumlock::testing::Server;
use redis::{Cmd, Parser, Script};

pub struct Front {
    port: u16,
    state: Arc<Mutex<State>>,
}

struct State {
    /// `None` once the proxy is dropped.
    server_port: Option<u16>,
    prelude: &'static str,
    /// For each script's hash, the hash that it has with the prelude.
    hashes: HashMap<Vec<u8>, String>,
}

impl Front {
    /// The Lua in `prelude` is put before every script.
    pub fn to(server: &Server, prelude: &'static str) -> Front {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let state = State { server_port: Some(server.port()), prelude, hashes: HashMap::new() };
        let (port, state) = (listener.local_addr().unwrap().port(), Arc::new(Mutex::new(state)));
        let shared = Arc::clone(&state);
        thread::spawn(move || {
            let is_wanted = |_: &_| shared.lock().unwrap().server_port.is_some();
            for client in listener.incoming().take_while(is_wanted) {
                let shared = Arc::clone(&shared);
                thread::spawn(move || serve(&shared, client?));
            }
        });
        Front { port, state }
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Every later command goes to `server`, also on the connections that are open.
    pub fn move_to(&self, server: &Server) {
        self.state.lock().unwrap().server_port = Some(server.port());
    }
}

impl Drop for Front {
    fn drop(&mut self) {
        self.state.lock().unwrap().server_port = None;
        // This wakes the thread that accepts connections.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

impl State {
    fn rewrite(&mut self, words: &mut [Vec<u8>]) {
        if words[0] == b"EVAL" {
            let hash = |script: &str| Script::new(script).get_hash().to_owned();
            let old = String::from_utf8_lossy(&words[1]).into_owned();
            let new = format!("{}{old}", self.prelude);
            self.hashes.insert(hash(&old).into(), hash(&new));
            words[1] = new.into();
        } else if let Some(hash) = words.get(1).and_then(|word| self.hashes.get(word)) {
            words[1] = hash.clone().into();
        }
    }
}

fn serve(state: &Mutex<State>, mut client: TcpStream) -> io::Result<()> {
    client.set_nodelay(true)?;
    let (mut parser, mut servers) = (Parser::new(), HashMap::new());
    while let Ok(command) = parser.parse_value(&mut client) {
        let mut words: Vec<Vec<u8>> = redis::from_redis_value(command).unwrap();
        state.lock().unwrap().rewrite(&mut words);
        let Some(port) = state.lock().unwrap().server_port else { break };
        let server = servers.entry(port).or_insert_with(|| join(&client, port));
        let Ok(server) = server else { break };
        server.write_all(&Cmd::new().arg(words).get_packed_command())?;
    }
    servers.values().flatten().try_for_each(|server| server.shutdown(Shutdown::Both))
}

/// Connects to a server, and passes its replies on to `client`.
fn join(client: &TcpStream, port: u16) -> io::Result<TcpStream> {
    let server = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    server.set_nodelay(true)?;
    let (mut replies, mut back) = (server.try_clone()?, client.try_clone()?);
    thread::spawn(move || io::copy(&mut replies, &mut back));
    Ok(server)
}
