//! One simulated server: the memory server, and all that can go wrong with it.

use std::rc::Weak;
use std::time::Duration;

use redis::Value;

use crate::clocks::{Clock, EPOCH};
use crate::executor::now;
use crate::format::call::Call;
use crate::format::holder;
use crate::format::keys::Keys;
use crate::format::papers::{self, Papers};
use crate::format::reply::{Contents, Reply};
use crate::format::runs::Runs;
use crate::pipe::Connection;
use crate::scene;
use crate::server::{Server, Snapshot};

pub const HASH: &str = "__quorumlock__:fence";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Up,
    Frozen,
    Dead,
}

pub struct Node {
    pub server: Server,
    pub clock: Clock,
    pub state: State,
    /// Its clients' connections outlive it, and hold their requests until it is back.
    pub is_proxied: bool,
    pub tells_info: bool,
    /// Its scripts outlive a restart or a failover, as they can before Redis 7.
    pub keeps_scripts: bool,
    /// Whether its policy lets it evict the hash too.
    pub evicts_any_key: bool,
    /// What it replies to everything. It runs nothing then, unless that is [`GAVE_UP`](crate::network::GAVE_UP).
    pub error: Option<&'static str>,
    pub run_id: u64,
    /// When it last started, on its own clock.
    pub started: Duration,
    /// The replication id that it followed, if it has been a replica.
    pub followed: u64,
    /// What its replica has confirmed.
    pub replica: Option<Snapshot>,
    /// Whether its replica has stopped following it.
    pub is_replica_stuck: bool,
    pub flushes: u32,
    pub evictions: u32,
    /// When it last lost data, and when its clock was last stepped.
    pub wiped: Option<Duration>,
    pub stepped: Option<Duration>,
    pub connections: Vec<Weak<Connection>>,
}

impl Node {
    pub fn new(clock: Clock, uptime: Duration) -> Node {
        Node {
            server: Server::new().expect("Lua starts"),
            clock,
            state: State::Up,
            is_proxied: false,
            tells_info: true,
            keeps_scripts: false,
            evicts_any_key: false,
            error: None,
            run_id: fastrand::u64(1..),
            started: clock.read() - uptime,
            followed: 0,
            replica: None,
            is_replica_stuck: false,
            flushes: 0,
            evictions: 0,
            wiped: None,
            stepped: None,
            connections: Vec::new(),
        }
    }

    /// Brings what `INFO` says up to date.
    pub fn update_info(&mut self) {
        let Node { run_id, followed, flushes, evictions, .. } = *self;
        let time = self.clock.read();
        let uptime = time.as_secs() as i64 - self.started.as_secs() as i64;
        let version = if self.keeps_scripts { "6.2.14" } else { "7.0.15" };
        let policy = if self.evicts_any_key { "allkeys-lru" } else { "volatile-lru" };
        let text = format!(
            "redis_version:{version}\nrun_id:{run_id:x}\nserver_time_usec:{}\nuptime_in_seconds:{uptime}\n\
             maxmemory:1000000\nmaxmemory_policy:{policy}\nevicted_keys:{evictions}\n\
             master_replid2:{followed:x}\ncmdstat_eval:calls=1,\ncmdstat_flushall:calls={flushes},\n",
            time.as_micros()
        );
        self.server.set_info(self.tells_info.then_some(text));
    }

    /// Starts it again with `data`.
    pub fn restart(&mut self, data: Snapshot) {
        self.replace(data, self.clock.read(), 0);
    }

    /// Puts a replica that has `data`, and has long been running, in its place.
    pub fn promote(&mut self, data: Snapshot) {
        self.replace(data, self.clock.read() - Duration::from_secs(3600), fastrand::u64(1..));
    }

    fn replace(&mut self, data: Snapshot, started: Duration, followed: u64) {
        self.server.restart(data, self.keeps_scripts);
        (self.state, self.run_id) = (State::Up, fastrand::u64(1..));
        (self.started, self.followed, self.flushes, self.evictions) = (started, followed, 0, 0);
        self.update_info();
        self.connections
            .iter()
            .filter_map(Weak::upgrade)
            .for_each(|connection| drop(connection.channel.take()));
    }

    /// Runs a command from the side, whatever state it is in.
    pub fn command(&mut self, words: &[&str]) -> Value {
        let words: Vec<_> = words.iter().map(|word| word.as_bytes()).collect();
        self.server.command(self.clock.read(), &words)
    }

    /// Runs a call of the script from the side, and then puts the data back as it was.
    fn look(&mut self, call: &Call) -> Option<Reply> {
        let before = self.server.snapshot();
        let reply = call.read(self.server.execute(self.clock.read(), &call.aside()));
        self.server.restore(before);
        reply.ok()
    }

    pub fn keys(&mut self) -> Vec<String> {
        redis::from_redis_value(self.command(&["KEYS", "*"])).expect("keys are text")
    }

    /// The fields of its hash that have witnesses.
    pub fn witnessed(&mut self) -> Vec<String> {
        let page = self.command(&["HSCAN", HASH, "0", "MATCH", "[henr]*:*", "COUNT", "1000000"]);
        let (_, pairs): (String, Vec<(String, Vec<u8>)>) =
            redis::from_redis_value(page).expect("fields are text");
        pairs.into_iter().map(|(field, _)| field).collect()
    }

    pub fn papers(&mut self) -> Papers {
        let reply = self.server.execute(self.clock.read(), &Papers::ask(&scene::keys()));
        Papers::read(reply).expect("the papers can be read")
    }

    /// Whether a client has met it since it last started or took over.
    pub fn is_met(&mut self) -> bool {
        let ours = self.tells_info.then(|| format!("{:x}", self.run_id));
        self.papers().origin().is_some_and(|origin| origin.incarnation.run_id == ours)
    }

    /// Whether it has lost no data, or has since been given what the others have.
    pub fn is_filled(&mut self) -> bool {
        self.is_met() && !matches!(self.papers().state(), papers::FillState::Filling(_))
    }

    /// Its record of the job `name`, as the hash and the copy have it between them.
    pub fn record(&mut self, name: &str) -> Runs {
        let key = String::from_utf8_lossy(&scene::keys().runs(name.as_bytes())).into_owned();
        let mut runs = Runs::default();
        for text in
            [self.command(&["GET", &key]), self.command(&["HGET", HASH, &format!("runs:{key}")])]
        {
            let text = redis::from_redis_value::<String>(text).unwrap_or_default();
            let record = text.find("qlr").and_then(|at| Runs::parse(&text.as_bytes()[at..]));
            runs.merge(record.unwrap_or_default());
        }
        runs
    }

    /// The ids that have `name` here.
    pub fn holders(&mut self, keys: &Keys, name: &str) -> Vec<uuid::Uuid> {
        self.values(keys, name).iter().map(|value| value.id).collect()
    }

    /// What the holders of `name` have written here.
    pub fn values(&mut self, keys: &Keys, name: &str) -> Vec<holder::Value> {
        let name = keys.lock(name.as_bytes()).expect("the name is good");
        let call = Call::inspect(keys, EPOCH + now(), &[name]);
        let Contents { key, shares, .. } =
            self.look(&call).and_then(|reply| reply.contents().ok()?.pop()).unwrap_or_default();
        let values =
            key.map(|key| key.value).into_iter().chain(shares.into_iter().map(|(value, _)| value));
        values.filter_map(|value| holder::Value::parse(&value)).collect()
    }
}
