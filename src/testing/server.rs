//! One `redis-server`.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fmt, io, thread};

use rustix::process::Signal;

use super::process::{Folder, Process};
use super::relay::Relay;
use super::voucher;

const PROGRAM_VARIABLE: &str = "QLOCK_REDIS_SERVER";
/// This socket in the server's folder lets us reach a server whose port speaks only TLS.
const SOCKET: &str = "plain.sock";
const START_TIMEOUT: Duration = Duration::from_secs(30);

/// A Redis server on a free loopback port. It saves nothing unless its options say so.
pub struct Server {
    process: Option<Process>,
    folder: Folder,
    options: Vec<String>,
    variables: Vec<(String, OsString)>,
    port: u16,
    kind: Kind,
    /// This UDP socket has the same port number. It keeps other tests off the port while this
    /// server is dead.
    _reservation: UdpSocket,
}

/// The ways in which a server can be started.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Plain,
    Tls,
    Sentinel,
}

impl Server {
    /// Starts a server, and waits until it accepts connections.
    ///
    /// # Errors
    /// It fails if the program is missing or does not start. The message holds the server's log.
    pub fn start() -> io::Result<Server> {
        Server::start_with(&[])
    }

    /// Starts a server with more options, such as `["--requirepass", "secret"]`.
    ///
    /// # Errors
    /// It fails as [`start`](Server::start) does.
    pub fn start_with(options: &[&str]) -> io::Result<Server> {
        Server::new(options, &[], Kind::Plain)
    }

    /// Starts a server as [`start_with`](Server::start_with) does, with more variables in its
    /// environment, such as an `LD_PRELOAD` that gives it a clock of its own.
    ///
    /// # Errors
    /// It fails as [`start`](Server::start) does.
    pub fn start_with_env(options: &[&str], variables: &[(&str, &OsStr)]) -> io::Result<Server> {
        Server::new(options, variables, Kind::Plain)
    }

    /// Starts a server that speaks only TLS. The options must name its certificate files.
    ///
    /// # Errors
    /// It fails as [`start`](Server::start) does.
    pub fn start_tls(options: &[&str]) -> io::Result<Server> {
        Server::new(options, &[], Kind::Tls)
    }

    /// Starts a Sentinel that monitors nothing yet: send it `SENTINEL MONITOR`.
    ///
    /// # Errors
    /// It fails as [`start`](Server::start) does.
    pub fn start_sentinel(options: &[&str]) -> io::Result<Server> {
        Server::new(options, &[], Kind::Sentinel)
    }

    fn new(options: &[&str], variables: &[(&str, &OsStr)], kind: Kind) -> io::Result<Server> {
        let (port, reservation) = reserve_port()?;
        let options = options.iter().map(|option| (*option).to_owned()).collect();
        let mut server = Server {
            process: None,
            folder: Folder::new()?,
            options,
            variables: variables.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
            port,
            kind,
            _reservation: reservation,
        };
        server.restart()?;
        let address = match kind {
            Kind::Plain => server.url(),
            Kind::Tls => format!("unix://{}", server.folder.path().join(SOCKET).display()),
            Kind::Sentinel => return Ok(server),
        };
        // An error is ignored, because a replica, a member of a cluster or a server with an ACL may
        // refuse. Clients then wait out one quarantine.
        let _ = voucher::leave(address, &server.options);
        Ok(server)
    }

    /// Returns `redis://127.0.0.1:PORT`, or `rediss://…` for a server with TLS.
    pub fn url(&self) -> String {
        format!("{}://127.0.0.1:{}", self.scheme(), self.port)
    }

    /// Returns the server's port, which a restart does not change.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Returns the server's process id, unless it was killed.
    pub fn pid(&self) -> Option<u32> {
        self.process.as_ref().map(Process::id)
    }

    /// Starts a new link to this server that can be delayed or cut.
    ///
    /// # Errors
    /// It fails if a port cannot be opened.
    pub fn relay(&self) -> io::Result<Relay> {
        Relay::start(self.scheme(), self.port)
    }

    /// Kills the server without warning.
    ///
    /// # Errors
    /// It fails if the server is not running.
    pub fn kill(&mut self) -> io::Result<()> {
        self.process.take().map(drop).ok_or_else(not_running)
    }

    /// Kills the server if it is running, and starts it again on the same port.
    ///
    /// # Errors
    /// It fails as [`start`](Server::start) does.
    pub fn restart(&mut self) -> io::Result<()> {
        self.process = None;
        let log = self.folder.path().join("log");
        let mut process = self.spawn(File::create(&log)?)?;
        let began = Instant::now();
        loop {
            let has_failed = process.has_exited()? || began.elapsed() > START_TIMEOUT;
            let text = String::from_utf8_lossy(&fs::read(&log)?).into_owned();
            if has_failed {
                return Err(io::Error::other(format!("the Redis server did not start:\n{text}")));
            }
            if text.contains("Ready to accept connections") || text.contains("Sentinel ID is") {
                self.process = Some(process);
                return Ok(());
            }
            thread::sleep(Duration::from_millis(2));
        }
    }

    /// Stops the process (`SIGSTOP`). Connections stay open and new ones are accepted, but nothing is answered.
    ///
    /// # Errors
    /// It fails if the server is not running.
    pub fn freeze(&self) -> io::Result<()> {
        self.process.as_ref().ok_or_else(not_running)?.signal(Signal::STOP)
    }

    /// Lets a frozen server go on. It then runs what it was sent meanwhile.
    ///
    /// # Errors
    /// It fails if the server is not running.
    pub fn thaw(&self) -> io::Result<()> {
        self.process.as_ref().ok_or_else(not_running)?.signal(Signal::CONT)
    }

    fn scheme(&self) -> &'static str {
        if self.kind == Kind::Tls { "rediss" } else { "redis" }
    }

    fn spawn(&self, log: File) -> io::Result<Process> {
        let program = env::var_os(PROGRAM_VARIABLE).unwrap_or_else(|| "redis-server".into());
        let port_options: &[&str] = if self.kind == Kind::Tls {
            &["--unixsocket", SOCKET, "--port", "0", "--tls-port"]
        } else {
            &["--port"]
        };
        let mut command = Command::new(&program);
        if self.kind == Kind::Sentinel {
            // A Sentinel keeps what it learns in its configuration file, which must exist.
            let file = self.folder.path().join("sentinel.conf");
            File::options().create(true).append(true).open(&file)?;
            command.arg(file).arg("--sentinel");
        }
        command
            .args(["--bind", "127.0.0.1", "--appendonly", "no", "--save", "", "--dir"])
            .arg(self.folder.path())
            .args(port_options)
            .arg(self.port.to_string())
            .args(&self.options)
            .envs(self.variables.iter().cloned())
            .stdin(Stdio::null())
            .stderr(log.try_clone()?)
            .stdout(log);
        Process::spawn(&mut command).map_err(|error| {
            let advice = format!("install Redis, or set {PROGRAM_VARIABLE} to a server program");
            io::Error::new(
                error.kind(),
                format!("cannot run {}: {error}; {advice}", program.display()),
            )
        })
    }
}

fn not_running() -> io::Error {
    io::Error::other("the server is not running")
}

/// Reserves a free port. It lies below the range that the system gives to outgoing connections, so
/// that none of those takes it during a restart.
fn reserve_port() -> io::Result<(u16, UdpSocket)> {
    let reserve = |port| {
        let reservation = UdpSocket::bind((Ipv4Addr::LOCALHOST, port)).ok()?;
        TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok().map(|_| (port, reservation))
    };
    let found = (0..1000).find_map(|_| reserve(fastrand::u16(12_000..32_000)));
    found.ok_or_else(|| io::Error::other("no free loopback port was found"))
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server")
            .field("port", &self.port)
            .field("pid", &self.pid())
            .finish_non_exhaustive()
    }
}
