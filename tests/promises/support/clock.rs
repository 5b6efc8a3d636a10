//! Servers whose wall clock a test can set.

use std::fs::{self, File};
use std::io::Write;
use std::process::Command;
use std::time::{SystemTime, UNIX_EPOCH};

use quorumlock::testing::Server;
use tempfile::TempDir;

use super::Inspect;

/// The one wall clock of the servers that it starts.
pub struct Clock(TempDir);

impl Clock {
    pub fn new() -> Clock {
        let folder = TempDir::new().unwrap();
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/promises/support/server_clock.c");
        let mut compiler = Command::new("cc");
        compiler.args(["-shared", "-fPIC", source, "-o"]).arg(folder.path().join("clock.so"));
        assert!(compiler.status().unwrap().success());
        fs::write(folder.path().join("shift"), [0; 8]).unwrap();
        Clock(folder)
    }

    pub fn start(&self) -> Server {
        let [library, shift] = ["clock.so", "shift"].map(|name| self.0.path().join(name));
        let variables = [("LD_PRELOAD", library.as_ref()), ("TEST_SERVER_CLOCK", shift.as_ref())];
        Server::start_with_env(&[], &variables).unwrap()
    }

    /// Puts the clock this far ahead of ours, and waits until `server` shows it.
    pub fn set(&self, seconds: i64, server: &Server) {
        let mut file = File::options().write(true).open(self.0.path().join("shift")).unwrap();
        file.write_all(&seconds.to_ne_bytes()).unwrap();
        // A server may go on using its last reading for a moment.
        super::eventually("the server shows the step", || {
            let (theirs, _): (i64, i64) = server.query(&["TIME"]);
            let ours = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() as i64;
            (theirs - ours - seconds).abs() < 30
        });
    }
}
