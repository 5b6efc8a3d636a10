//! A client's settings.

use std::borrow::Borrow;
use std::error::Error as StdError;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{fmt, process};

use super::client::Client;
use super::credentials::{Credentials, Password};
use super::handle::Handle;
use super::nodes::Nodes;
use super::retry::{Exponential, RetryPolicy};
use crate::format::holder::Signature;
use crate::format::keys::Keys;
use crate::protocol::error::Error;
use crate::protocol::init;
use crate::protocol::node::memory::RestartPolicy;
use crate::protocol::quarantine;
use crate::protocol::settings::Settings;
use crate::protocol::time::WINDOW;
use crate::protocol::validity::{Drift, check_span};
use crate::random;
use crate::runtime::cancel::CancelToken;
use crate::runtime::engine::{Endpoint, Running};
use crate::runtime::observer::Observer;
use crate::runtime::park::block_on;
use crate::text::printable;
use crate::transport::url::list::split_list;
use crate::transport::url::login::Secret;
use crate::transport::url::parse::Given;

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
pub(super) const LONGEST_TIMEOUT: Duration = Duration::from_secs(60 * 60);

/// Sets up a [`Client`]. Settings are checked by [`connect`](ClientBuilder::connect).
///
/// ```no_run
/// use std::time::Duration;
///
/// let client = quorumlock::Client::builder(["redis://a", "redis://b", "redis://c"])
///     .prefix("billing:")
///     .password("p@ss/w#rd")
///     .node_timeout(Duration::from_secs(1))
///     .connect()?;
/// # Ok::<(), quorumlock::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "a builder does nothing until `connect` is called"]
pub struct ClientBuilder {
    pub(super) nodes: Nodes,
    prefix: Vec<u8>,
    connect_timeout: Duration,
    node_timeout: Duration,
    outage_timeout: Duration,
    drift_factor: f64,
    restart_policy: RestartPolicy,
    quarantine: Duration,
    retry: Arc<dyn RetryPolicy>,
    observer: Option<Arc<dyn Observer>>,
    lazy: bool,
    waits_out_quarantine: bool,
    background_release: bool,
}

impl Client {
    /// Connects to 1 to 15 nodes with the default settings. Use an odd number.
    ///
    /// A URL is `redis://[user:password@]host[:port][/database]`, the same with `rediss://` for
    /// TLS, `unix:///path[?db=…&user=…&pass=…]`, or a bare `host:port`. A Sentinel group is one node,
    /// as `redis+sentinel://host:port+host:port/service`. So is a Redis Cluster, as
    /// `redis+cluster://host:port+host:port`, and a primary with its replicas, as
    /// `redis://host:port+host:port`: see `docs/servers.md`.
    ///
    /// # Errors
    /// As for [`ClientBuilder::connect`].
    pub fn connect(urls: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Client, Error> {
        Client::builder(urls).connect()
    }

    /// Starts a builder for the nodes at `urls`.
    pub fn builder(urls: impl IntoIterator<Item = impl AsRef<str>>) -> ClientBuilder {
        ClientBuilder::new(urls.into_iter().map(|url| Given::Url(Secret(url.as_ref().into()))))
    }
}

impl ClientBuilder {
    fn new(nodes: impl Iterator<Item = Given>) -> ClientBuilder {
        ClientBuilder {
            nodes: Nodes { given: nodes.collect(), ..Nodes::default() },
            prefix: Vec::new(),
            connect_timeout: CONNECT_TIMEOUT,
            node_timeout: Duration::from_millis(500),
            outage_timeout: Duration::from_secs(10),
            drift_factor: 0.01,
            restart_policy: RestartPolicy::default(),
            quarantine: Duration::from_secs(30),
            retry: Arc::new(Exponential::default()),
            observer: None,
            lazy: false,
            waits_out_quarantine: true,
            background_release: false,
        }
    }

    /// Starts from a list of URLs, such as the text of a file.
    ///
    /// Commas, spaces or line ends separate them, and a `#` that starts a word starts a comment. They
    /// may be in quotes, and a line may start with `QLOCK_NODES=` or `export QLOCK_NODES=`.
    pub fn from_list(list: &str) -> ClientBuilder {
        Client::builder(split_list(list))
    }

    /// Starts from the application's own clients of the `redis` crate, one for each node.
    ///
    /// Each gives its address, login, database and TLS settings. The connections are our own.
    pub fn from_redis(
        clients: impl IntoIterator<Item = impl Borrow<redis::Client>>,
    ) -> ClientBuilder {
        let given =
            |client: &redis::Client| Given::Client(client.get_connection_info().clone().into());
        ClientBuilder::new(clients.into_iter().map(|client| given(client.borrow())))
    }

    /// The ACL user for nodes whose URL names none. Default: the server's default user.
    pub fn username(mut self, username: impl Into<String>) -> ClientBuilder {
        self.nodes.username = Some(Secret(username.into()));
        self
    }

    /// The password, not percent-encoded, for nodes whose URL has none. Default: none.
    pub fn password(mut self, password: impl Into<String>) -> ClientBuilder {
        self.nodes.password = Some(Password::Fixed(Secret(password.into())));
        self
    }

    /// In place of a [`password`](ClientBuilder::password): a file that holds it on one line, and is
    /// read again for each new connection. A pipe is read once.
    pub fn password_file(mut self, path: impl Into<PathBuf>) -> ClientBuilder {
        self.nodes.password = Some(Password::File(path.into()));
        self
    }

    /// In place of a [`password`](ClientBuilder::password): a shell command that prints it, and is run
    /// for each new connection, with the node's name in `QLOCK_NODE`. It is killed after 30 s, and
    /// nothing that it prints is ever shown.
    pub fn password_command(mut self, command: impl Into<String>) -> ClientBuilder {
        self.nodes.password = Some(Password::Command(Secret(command.into())));
        self
    }

    /// In place of a [`password`](ClientBuilder::password): a function that is given a node's name,
    /// such as `host:6379`, and is called for each new connection to it.
    ///
    /// It runs on a thread of that connection, within the connect timeout, and may run on several
    /// at once. While it blocks, fails or panics, only that node is down. The text of its error
    /// becomes the node's cause, so keep secrets out of it.
    pub fn credentials(
        mut self,
        source: impl Fn(&str) -> Result<Credentials, Box<dyn StdError + Send + Sync>>
        + Send
        + Sync
        + 'static,
    ) -> ClientBuilder {
        self.nodes.password = Some(Password::Function(Arc::new(source)));
        self
    }

    /// Connects to `reachable` whenever a Sentinel or a cluster member points to `announced`, as behind
    /// NAT or Docker. Each is `host:port`, or a host alone for any port. Call it once for each pair.
    pub fn map_address(
        mut self,
        announced: impl Into<String>,
        reachable: impl Into<String>,
    ) -> ClientBuilder {
        self.nodes.address_map.push((announced.into(), reachable.into()));
        self
    }

    /// The certificate authorities to trust, or the servers' own certificates, as PEM text.
    /// Default: the system's authorities.
    #[cfg(feature = "tls")]
    pub fn tls_ca(mut self, pem: impl Into<Vec<u8>>) -> ClientBuilder {
        self.nodes.tls.ca = Some(pem.into());
        self
    }

    /// The client's certificate chain and private key, as PEM text. Default: none.
    #[cfg(feature = "tls")]
    pub fn tls_identity(
        mut self,
        certificate: impl Into<Vec<u8>>,
        key: impl Into<Vec<u8>>,
    ) -> ClientBuilder {
        self.nodes.tls.identity = Some((certificate.into(), Secret(key.into())));
        self
    }

    /// The name that a certificate must have, for nodes whose URL has no `?tls_server_name=`, as
    /// through a tunnel. Default: the URL's host.
    #[cfg(feature = "tls")]
    pub fn tls_server_name(mut self, name: impl Into<String>) -> ClientBuilder {
        self.nodes.tls.server_name = Some(name.into());
        self
    }

    /// Whether to accept any certificate. Whoever is on the way to a server can then read the
    /// password and grant any lock, so connecting logs a warning. Default: `false`.
    #[cfg(feature = "tls")]
    pub fn tls_insecure(mut self, is_insecure: bool) -> ClientBuilder {
        self.nodes.tls.is_insecure = is_insecure;
        self
    }

    /// Up to 256 bytes to put before every key. All clients of a lock must use the same prefix,
    /// because the fencing counters live under it. Default: none.
    pub fn prefix(mut self, prefix: impl AsRef<[u8]>) -> ClientBuilder {
        self.prefix = prefix.as_ref().to_vec();
        self
    }

    /// How long one node may take to connect and sign in, up to an hour. Default: 2 s.
    pub fn connect_timeout(mut self, timeout: Duration) -> ClientBuilder {
        self.connect_timeout = timeout;
        self
    }

    /// How long one node may take to answer before it counts as down, up to an hour. A call that
    /// has its majority does not wait for the other nodes. Default: 500 ms.
    pub fn node_timeout(mut self, timeout: Duration) -> ClientBuilder {
        self.node_timeout = timeout;
        self
    }

    /// How long a blocking call goes on trying while no majority can vote. A wait for the end of a
    /// [quarantine](ClientBuilder::quarantine) does not count. Default: 10 s.
    pub fn outage_timeout(mut self, timeout: Duration) -> ClientBuilder {
        self.outage_timeout = timeout;
        self
    }

    /// Whether dropping a [`LockGuard`](crate::LockGuard) posts its release to every node and returns
    /// at once, which saves a round trip. Default: it waits for a majority.
    ///
    /// This client's next call comes after the release, and closing the client delivers it. Another
    /// process may still find the lock held for a moment, or for the rest of its lease if this one
    /// ends with the client open. [`release`](crate::LockGuard::release) and `with_lock` always wait.
    pub fn background_release(mut self, is_on: bool) -> ClientBuilder {
        self.background_release = is_on;
        self
    }

    /// How much faster than ours a server's clock may run, from 0 to 0.5. A guard gives up this
    /// part of each lease, and 2 ms more. Default: 0.01.
    pub fn drift_factor(mut self, factor: f64) -> ClientBuilder {
        self.drift_factor = factor;
        self
    }

    /// What to do about servers that may have forgotten locks. Default: [`RestartPolicy::Standard`].
    pub fn restart_policy(mut self, policy: RestartPolicy) -> ClientBuilder {
        self.restart_policy = policy;
        self
    }

    /// How long a server that may have forgotten locks keeps newcomers out, up to 30 days. All clients
    /// of a lock should have the same. A holder that is running puts its lock back meanwhile. Default: 30 s.
    pub fn quarantine(mut self, quarantine: Duration) -> ClientBuilder {
        self.quarantine = quarantine;
        self
    }

    /// How many of a node's replicas must have a grant or a renewal before it counts, for nodes
    /// whose URL has no `?min_replicas=`. They get half the node timeout. Default: 0.
    ///
    /// `docs/servers.md` says what this can and cannot promise.
    pub fn min_replicas(mut self, count: u8) -> ClientBuilder {
        self.nodes.min_replicas = count;
        self
    }

    /// What to tell of locks and nodes, for metrics. Default: nothing.
    pub fn observer(mut self, observer: impl Observer) -> ClientBuilder {
        self.observer = Some(Arc::new(observer));
        self
    }

    /// The policy for locks that set none of their own. Default: [`Exponential::default`].
    pub fn retry(mut self, policy: impl RetryPolicy) -> ClientBuilder {
        self.retry = Arc::new(policy);
        self
    }

    /// Whether to leave connecting to the first lock call. Then `connect` waits for no quarantine, and
    /// a `try_lock` during one fails with [`Error::resumes_in`]. Default: `false`.
    pub fn lazy(mut self, lazy: bool) -> ClientBuilder {
        self.lazy = lazy;
        self
    }

    /// Whether connecting waits for servers that are in [quarantine](ClientBuilder::quarantine), for as
    /// long as that setting at most. A lazy client does so in its first call, unless that has a time
    /// limit. Without the wait, a call that does not wait fails with [`Error::resumes_in`]. Default: `true`.
    pub fn wait_out_quarantine(mut self, waits: bool) -> ClientBuilder {
        self.waits_out_quarantine = waits;
        self
    }

    /// Makes the client and, unless it is lazy, connects to a majority. The other nodes join when they can.
    ///
    /// If too many servers have just started or lost their data, it logs a warning and waits out their
    /// [quarantine](ClientBuilder::quarantine). [`init`](ClientBuilder::init) spares new servers that wait.
    ///
    /// # Errors
    /// [`Config`](crate::ErrorKind::Config) for a bad setting or URL, or a server that is listed
    /// twice; [`Unavailable`](crate::ErrorKind::Unavailable) without a majority, or if
    /// [the system refuses](Error::is_system_refusal) threads or random numbers.
    pub fn connect(self) -> Result<Client, Error> {
        // Without random numbers even reading a URL would panic, because that makes a hash map.
        random::new_id().map_err(Error::system)?;
        let nodes = self.nodes.endpoints()?;
        self.connect_to(nodes)
    }

    /// Says that the servers are new and have never had a lock, and connects. They can be used at once,
    /// under every key prefix of this database that the ACL allows, until they restart, flush or evict.
    ///
    /// It is for a program that has just started its own servers. Do not call it at every start: after a
    /// restart, a server that has lost a live lock looks new too.
    ///
    /// # Errors
    /// As for [`connect`](ClientBuilder::connect), and every node must answer.
    /// [`Config`](crate::ErrorKind::Config) if a node has a live lock, or shows that another has lost data.
    pub fn init(self) -> Result<Client, Error> {
        let client = self.lazy(true).connect()?;
        // A lock that has no witness is found only by its key. An ACL may deny that search.
        let held = client.scan_with_limit("*", 0, |_| ()).map(|it| it.locks).unwrap_or_default();
        if let Some(status) =
            held.iter().find(|status| status.holders().iter().any(|it| !it.is_foreign()))
        {
            return Err(init::refusal_for_lock("a majority", &printable(status.name())));
        }
        block_on(init::init(client.0.quorum(), false)).map(|()| client)
    }

    /// As [`init`](ClientBuilder::init), whatever the nodes show, for those of them that answer. A lock
    /// that they have forgotten can then be taken beside its holder, and a job can run again.
    ///
    /// # Errors
    /// As for [`connect`](ClientBuilder::connect).
    pub fn force_init(self) -> Result<Client, Error> {
        let client = self.lazy(true).connect()?;
        block_on(init::init(client.0.quorum(), true)).map(|()| client)
    }

    pub(crate) fn connect_to(self, nodes: Vec<Endpoint>) -> Result<Client, Error> {
        let keys = Keys::new(self.prefix.clone())?;
        match nodes.iter().any(|node| node.is_vote) {
            true => self.start(keys.with_votes(nodes.len())?, nodes),
            false => self.start(keys, nodes),
        }
    }

    pub(super) fn start(self, keys: Keys, nodes: Vec<Endpoint>) -> Result<Client, Error> {
        let settings = Settings {
            keys,
            signature: Signature::new(process::id(), gethostname::gethostname().as_encoded_bytes()),
            connect_timeout: check_timeout("connect_timeout", self.connect_timeout)?,
            node_timeout: check_timeout("node_timeout", self.node_timeout)?,
            outage_timeout: self.outage_timeout,
            drift: Drift::new(self.drift_factor)?,
            restart_policy: self.restart_policy,
            quarantine: self.quarantine,
            renewals_at_once: WINDOW,
            background_release: self.background_release,
        };
        check_span("the quarantine", self.quarantine)?;

        let count = nodes.len();
        if count.is_multiple_of(2) {
            log::warn!(
                "{count} nodes survive no more failures than {} would: use an odd number",
                count - 1
            );
        }
        let running = Running::start(settings, nodes, self.observer)?;
        let handle = Handle { running, retry: self.retry, shutdown: CancelToken::new() };
        if self.lazy {
            handle.quorum().first_use.owes_wait.store(self.waits_out_quarantine, Relaxed);
        } else {
            block_on(handle.quorum().connect())?;
            if self.waits_out_quarantine {
                block_on(quarantine::wait_out(handle.quorum(), &|| None));
            }
        }
        Ok(Client(Arc::new(handle)))
    }
}

pub(super) fn check_timeout(what: &str, timeout: Duration) -> Result<Duration, Error> {
    match (Duration::from_millis(1)..=LONGEST_TIMEOUT).contains(&timeout) {
        true => Ok(timeout),
        false => Err(Error::config(format!(
            "{what} is {timeout:?}, and it must be from 1 ms to an hour"
        ))),
    }
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder")
            .field("nodes", &self.nodes.given.len())
            .field("prefix", &String::from_utf8_lossy(&self.prefix))
            .field("restart_policy", &self.restart_policy)
            .field("lazy", &self.lazy)
            .finish_non_exhaustive()
    }
}
