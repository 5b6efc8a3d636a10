//! A PostgreSQL server in a temporary folder, which listens only on a socket there.

use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use super::eventually;

/// PostgreSQL refuses to run as root, and then runs as this user.
const NOBODY: u32 = 65534;

pub struct Postgres {
    server: Child,
    folder: TempDir,
}

/// The folder with the server's programs, which Debian keeps off the path.
fn programs() -> PathBuf {
    let path = env::var_os("PATH").unwrap();
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let mut folders = env::split_paths(&path).chain(versions.map(|entry| entry.path().join("bin")));
    let found = folders.find(|folder| folder.join("initdb").exists());
    found.expect("PostgreSQL is missing: run scripts/install-redis --with-redis-py")
}

fn program(name: &str, folder: &Path) -> Command {
    let mut command = Command::new(programs().join(name));
    command.env_clear().current_dir(folder).args(["-D", "data"]);
    if geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

impl Postgres {
    pub fn start() -> Postgres {
        let folder = TempDir::new().unwrap();
        if geteuid().is_root() {
            chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let options = ["--auth=trust", "--username=test", "--no-sync", "--no-locale"];
        let made = program("initdb", folder.path()).args(options).output().unwrap();
        assert!(made.status.success(), "{made:?}");
        let mut server = program("postgres", folder.path());
        server.args(["-F", "-c", "listen_addresses=", "-k"]).arg(folder.path());
        let postgres = Postgres { server: server.stderr(Stdio::null()).spawn().unwrap(), folder };
        eventually("PostgreSQL answers", || postgres.psql("").output().unwrap().status.success());
        postgres
    }

    /// Has `psql` in this command use this server, whatever the environment names.
    pub fn apply<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        for (name, _) in
            env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"PG"))
        {
            command.env_remove(name);
        }
        command
            .env("PGHOST", self.folder.path())
            .env("PGUSER", "test")
            .env("PGDATABASE", "postgres")
    }

    fn psql(&self, sql: &str) -> Command {
        let mut command = Command::new("psql");
        self.apply(&mut command).args(["-XAtqc", sql]);
        command
    }

    #[track_caller]
    pub fn query(&self, sql: &str) -> String {
        let output = self.psql(sql).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.server), Signal::INT);
        let _ = self.server.wait();
    }
}
