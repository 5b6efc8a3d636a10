//! etcd's own lock service beside quorumlock: three members, asked through their JSON gateway.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{self, Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use crate::clients::{self, Cycles, repeat};
use crate::report::verdict;
use crate::stage::{Nodes, Stage};
use crate::throughput::alternate;
use crate::{Failure, on_threads};

const MEMBERS: usize = 3;
const LIMIT: Duration = Duration::from_secs(30);

/// Dropping it stops the members, and removes their data.
struct Cluster {
    members: Vec<Child>,
    folder: PathBuf,
    leader: u16,
}

impl Cluster {
    fn start(parent: &Path) -> Result<Cluster, Failure> {
        let listeners = (0..2 * MEMBERS).map(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
        let listeners = listeners.collect::<Result<Vec<_>, _>>()?;
        let ports = listeners.into_iter().map(|listener| Ok(listener.local_addr()?.port()));
        let ports = ports.collect::<Result<Vec<_>, Failure>>()?;
        let url = |at: usize| format!("http://127.0.0.1:{}", ports[at]);
        let peers: Vec<_> = (0..MEMBERS).map(|at| format!("m{at}={}", url(MEMBERS + at))).collect();

        let folder = parent.join(format!("quorumlock-etcd-{}", process::id()));
        let mut cluster = Cluster { members: Vec::new(), folder, leader: 0 };
        for at in 0..MEMBERS {
            let (client, peer, name) = (url(at), url(MEMBERS + at), format!("m{at}"));
            let member = Command::new("etcd")
                .args(["--name", &name, "--initial-cluster", &peers.join(",")])
                .args(["--listen-client-urls", &client, "--advertise-client-urls", &client])
                .args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &peer])
                .arg("--data-dir")
                .arg(cluster.folder.join(&name))
                .stderr(Stdio::null())
                .spawn();
            cluster.members.push(member.map_err(|error| format!("cannot start etcd: {error}"))?);
        }
        let leads = |port: &u16| {
            let status =
                Gateway::open(*port).and_then(|mut member| member.post("maintenance/status", "{}"));
            status.is_ok_and(|status| {
                field(&status, "leader").ok() == field(&status, "member_id").ok()
            })
        };
        for _ in 0..300 {
            if let Some(leader) = ports[..MEMBERS].iter().copied().find(leads) {
                cluster.leader = leader;
                return Ok(cluster);
            }
            thread::sleep(LIMIT / 300);
        }
        Err("etcd elected no leader".into())
    }

    /// Each caller keeps one connection to the leader, and one lease.
    fn cycles(&self, callers: usize) -> Result<Cycles, Failure> {
        let session = |_| {
            let mut gateway = Gateway::open(self.leader)?;
            let lease = field(&gateway.post("lease/grant", r#"{"TTL":3600}"#)?, "ID")?.to_owned();
            Ok(std::sync::Mutex::new((gateway, lease)))
        };
        let sessions = (0..callers).map(session).collect::<Result<Vec<_>, Failure>>()?;
        Ok(Box::new(move |callers, until: Instant| {
            let call = |caller: usize| {
                let (gateway, lease) =
                    &mut *sessions[caller].lock().map_err(|_| "a caller panicked")?;
                // Any four digits are base64, as a name must be.
                let lock = format!(r#"{{"name":"{caller:04}","lease":"{lease}"}}"#);
                repeat(until, || {
                    let held = gateway.post("lock/lock", &lock)?;
                    gateway
                        .post("lock/unlock", &format!(r#"{{"key":"{}"}}"#, field(&held, "key")?))
                        .map(drop)
                })
            };
            Ok(on_threads(callers, call)?.iter().sum())
        }))
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for member in &mut self.members {
            let _ = member.kill();
            let _ = member.wait();
        }
        let _ = fs::remove_dir_all(&self.folder);
    }
}

struct Gateway(BufReader<TcpStream>);

impl Gateway {
    fn open(port: u16) -> Result<Gateway, Failure> {
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(LIMIT))?;
        Ok(Gateway(BufReader::new(socket)))
    }

    fn post(&mut self, path: &str, body: &str) -> Result<String, Failure> {
        let length = body.len();
        let request = format!(
            "POST /v3/{path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {length}\r\n\r\n{body}"
        );
        self.0.get_mut().write_all(request.as_bytes())?;
        let mut head = String::new();
        while self.0.read_line(&mut head)? > 2 {}
        let length = head.lines().find_map(|line| line.strip_prefix("Content-Length: "));
        let mut reply = String::new();
        (&mut self.0)
            .take(length.ok_or("a reply has no length")?.parse()?)
            .read_to_string(&mut reply)?;
        if head.starts_with("HTTP/1.1 200") { Ok(reply) } else { Err(reply.into()) }
    }
}

/// The gateway gives every value as a string.
fn field<'a>(reply: &'a str, name: &str) -> Result<&'a str, Failure> {
    let mut strings = reply.split('"').skip(1).step_by(2).skip_while(|string| *string != name);
    Ok(strings.nth(1).ok_or_else(|| format!("no {name} in {reply}"))?)
}

pub fn run() -> Result<bool, Failure> {
    println!("\nLock and unlock beside etcd, in cycles a second");
    println!(
        "{:16}{:>13}{:>16}{:>8}{:>16}{:>8}",
        "", "quorumlock", "etcd on tmpfs", "ratio", "etcd on disk", "ratio"
    );
    let stage = Stage::new(Nodes::Local)?;
    let in_memory = Cluster::start(Path::new("/dev/shm"))?;
    let on_disk = Cluster::start(env::current_exe()?.parent().ok_or("no folder")?)?;
    let mut leads = true;
    for callers in [1, 16, 64] {
        let clients = [
            clients::quorumlock(&stage.urls)?,
            in_memory.cycles(callers)?,
            on_disk.cycles(callers)?,
        ];
        let [ours, tmpfs, disk] = alternate(&stage, clients, callers)?;
        let [to_tmpfs, to_disk] = [&tmpfs, &disk].map(|peer| ours.median() / peer.median());
        let (title, is_met) = (format!("{callers} callers"), to_tmpfs.min(to_disk) >= 1.0);
        println!(
            "{title:16}{ours:>13}{tmpfs:>16}{to_tmpfs:>8.1}{disk:>16}{to_disk:>8.1}  1 {}",
            verdict(is_met)
        );
        leads &= is_met;
    }
    Ok(leads)
}
