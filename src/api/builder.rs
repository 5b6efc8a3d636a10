//! The builder that collects a client's settings and connects it.

use std::borrow::Borrow;
use std::error::Error as StdError;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{fmt, process};

use super::client::Client;
use super::credentials::{Credentials, Password};
use super::handle::ClientHandle;
use super::nodes::NodeSettings;
use super::retry::{Exponential, RetryPolicy};
use crate::format::holder::Signature;
use crate::format::keys::Keys;
use crate::protocol::error::Error;
use crate::protocol::settings::{RestartPolicy, Settings};
use crate::protocol::time::WINDOW;
use crate::protocol::validity::{Drift, check_span};
use crate::protocol::{init, quarantine};
use crate::random;
use crate::runtime::blocking::block_on;
use crate::runtime::cancel::CancelToken;
use crate::runtime::engine::{Endpoint, Running};
use crate::runtime::observer::Observer;
use crate::text::printable;
use crate::transport::url::list::split_list;
use crate::transport::url::login::Secret;
use crate::transport::url::parse::Given;

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
pub(super) const LONGEST_TIMEOUT: Duration = Duration::from_secs(60 * 60);

/// The settings for a new [`Client`]. They are checked when [`connect`](ClientBuilder::connect) is
/// called.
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
    pub(super) nodes: NodeSettings,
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
    /// Connects to 1 to 15 nodes with the default settings. Use an odd number, because four nodes,
    /// for example, survive no more failures than three do.
    ///
    /// Each URL is one node. `docs/servers.md` has the details.
    ///
    /// | URL | the node |
    /// |---|---|
    /// | `redis://[user:password@]host[:port][/database]` | One server |
    /// | the same with `rediss://` | One server, over TLS |
    /// | `host:port` | One server |
    /// | `unix:///path[?db=…&user=…&pass=…]` | One server, over a Unix socket |
    /// | `redis://host:port+host:port` | A primary with its replicas |
    /// | `redis+sentinel://host:port+host:port/service` | A Sentinel group |
    /// | `redis+cluster://host:port+host:port` | A Redis Cluster |
    ///
    /// # Errors
    /// It fails as [`ClientBuilder::connect`] does.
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
            nodes: NodeSettings { given: nodes.collect(), ..NodeSettings::default() },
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

    /// Starts a builder from a list of URLs, such as the text of a file.
    ///
    /// Commas, spaces or line ends separate the URLs, and a `#` at the start of a word begins a
    /// comment. The URLs may be in quotes, and a line may start with `QLOCK_NODES=` or
    /// `export QLOCK_NODES=`.
    pub fn from_list(list: &str) -> ClientBuilder {
        Client::builder(split_list(list))
    }

    /// Starts a builder from the application's own clients of the `redis` crate, one for each node.
    ///
    /// Only their address, login, database and TLS settings are used. Quorumlock opens connections
    /// of its own.
    pub fn from_redis(
        clients: impl IntoIterator<Item = impl Borrow<redis::Client>>,
    ) -> ClientBuilder {
        let given =
            |client: &redis::Client| Given::Client(client.get_connection_info().clone().into());
        ClientBuilder::new(clients.into_iter().map(|client| given(client.borrow())))
    }

    /// Sets the Redis (ACL) user for nodes whose URL names none. Default: the server's default
    /// user.
    pub fn username(mut self, username: impl Into<String>) -> ClientBuilder {
        self.nodes.username = Some(Secret(username.into()));
        self
    }

    /// Sets the password for nodes whose URL has none. Do not percent-encode it. Default: none.
    pub fn password(mut self, password: impl Into<String>) -> ClientBuilder {
        self.nodes.password = Some(Password::Fixed(Secret(password.into())));
        self
    }

    /// Takes the [`password`](ClientBuilder::password) from a file that holds it on one line.
    ///
    /// The file is read again for each new connection, so the password may change. A pipe is read
    /// only once.
    pub fn password_file(mut self, path: impl Into<PathBuf>) -> ClientBuilder {
        self.nodes.password = Some(Password::File(path.into()));
        self
    }

    /// Takes the [`password`](ClientBuilder::password) from a shell command that prints it.
    ///
    /// The command is run for each new connection, with the node's name in the variable
    /// `QLOCK_NODE`. It is killed after 30 s. Nothing that it prints is ever shown.
    pub fn password_command(mut self, command: impl Into<String>) -> ClientBuilder {
        self.nodes.password = Some(Password::Command(Secret(command.into())));
        self
    }

    /// Takes the [`password`](ClientBuilder::password) from a function, which is called for each
    /// new connection. It is given the node's name, such as `host:6379`.
    ///
    /// The function runs on a thread of that connection, and its time counts towards the connect
    /// timeout. It may run on several threads at once. While it blocks, fails or panics, only that
    /// node is down. The text of its error becomes the node's [cause](crate::NodeError::cause), so
    /// keep secrets out of it.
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

    /// Makes the client connect to `reachable` whenever a Sentinel or a cluster member points it to
    /// `announced`. Use this where servers announce addresses that you cannot reach, as behind NAT
    /// or Docker.
    ///
    /// Each address is `host:port`, or a host alone to stand for any port. Call this once for each
    /// pair.
    pub fn map_address(
        mut self,
        announced: impl Into<String>,
        reachable: impl Into<String>,
    ) -> ClientBuilder {
        self.nodes.address_map.push((announced.into(), reachable.into()));
        self
    }

    /// Sets the certificate authorities to trust, or the servers' own certificates, as PEM text.
    /// Default: the system's authorities.
    #[cfg(feature = "tls")]
    pub fn tls_ca(mut self, pem: impl Into<Vec<u8>>) -> ClientBuilder {
        self.nodes.tls.ca = Some(pem.into());
        self
    }

    /// Sets the client's certificate chain and private key, as PEM text. Default: none.
    #[cfg(feature = "tls")]
    pub fn tls_identity(
        mut self,
        certificate: impl Into<Vec<u8>>,
        key: impl Into<Vec<u8>>,
    ) -> ClientBuilder {
        self.nodes.tls.identity = Some((certificate.into(), Secret(key.into())));
        self
    }

    /// Sets the name that a server's certificate must have, for nodes whose URL has no
    /// `?tls_server_name=`. Use this when you connect through a tunnel. Default: the URL's host.
    #[cfg(feature = "tls")]
    pub fn tls_server_name(mut self, name: impl Into<String>) -> ClientBuilder {
        self.nodes.tls.server_name = Some(name.into());
        self
    }

    /// Sets whether to accept any certificate. Default: `false`.
    ///
    /// If this is on, anyone between you and a server can read the password and grant any lock, so
    /// connecting logs a warning.
    #[cfg(feature = "tls")]
    pub fn tls_insecure(mut self, is_insecure: bool) -> ClientBuilder {
        self.nodes.tls.is_insecure = is_insecure;
        self
    }

    /// Sets up to 256 bytes to put before every key. Default: none.
    ///
    /// All clients of a lock must use the same prefix, because the counters from which fencing
    /// tokens come are stored under it too.
    pub fn prefix(mut self, prefix: impl AsRef<[u8]>) -> ClientBuilder {
        self.prefix = prefix.as_ref().to_vec();
        self
    }

    /// Sets how long one node may take to connect and sign in, from 1 ms to an hour. Default: 2 s.
    pub fn connect_timeout(mut self, timeout: Duration) -> ClientBuilder {
        self.connect_timeout = timeout;
        self
    }

    /// Sets how long one node may take to answer before it counts as down, from 1 ms to an hour.
    /// Default: 500 ms.
    ///
    /// A call that has its majority does not usually wait for the other nodes. The exception is a
    /// node that may know of a conflicting list of nodes, which gets up to this long to say so.
    pub fn node_timeout(mut self, timeout: Duration) -> ClientBuilder {
        self.node_timeout = timeout;
        self
    }

    /// Sets how long a waiting call goes on trying during an outage, which is when fewer than a
    /// majority of the nodes can vote. Default: 10 s.
    ///
    /// A wait for the end of a [quarantine](ClientBuilder::quarantine) does not count as an outage.
    pub fn outage_timeout(mut self, timeout: Duration) -> ClientBuilder {
        self.outage_timeout = timeout;
        self
    }

    /// Sets whether dropping a [`LockGuard`](crate::LockGuard) returns without waiting for the
    /// nodes, which saves a round trip. Default: `false`, so a drop waits until a majority has
    /// released the lock.
    ///
    /// The release is still sent to every node, ahead of this client's next call, and closing the
    /// client delivers it. Another process may find the lock held for a moment longer. If this
    /// process ends without closing the client, the lock may stay held for the rest of its lease.
    /// [`release`](crate::LockGuard::release) and `with_lock` always wait.
    pub fn background_release(mut self, is_on: bool) -> ClientBuilder {
        self.background_release = is_on;
        self
    }

    /// Sets how much faster than ours a server's clock may run, as a fraction from 0 to 0.5.
    /// Default: 0.01.
    ///
    /// A fast server ends a lease early. To be safe, a guard therefore counts each lease as shorter
    /// by this fraction, and by 2 ms more.
    pub fn drift_factor(mut self, factor: f64) -> ClientBuilder {
        self.drift_factor = factor;
        self
    }

    /// Sets what to do about servers that may have forgotten locks. Default:
    /// [`RestartPolicy::Standard`].
    pub fn restart_policy(mut self, policy: RestartPolicy) -> ClientBuilder {
        self.restart_policy = policy;
        self
    }

    /// Sets how long the quarantine lasts, up to 30 days. Default: 30 s.
    ///
    /// A server that has restarted or lost its data may have forgotten a lock that is still held.
    /// During its quarantine its vote counts for no new lock, which gives a running holder time to
    /// put its lock back. All clients of a lock should use the same setting.
    pub fn quarantine(mut self, quarantine: Duration) -> ClientBuilder {
        self.quarantine = quarantine;
        self
    }

    /// Sets how many of a node's replicas must have a grant or a renewal before it counts, for
    /// nodes whose URL has no `?min_replicas=`. Default: 0.
    ///
    /// The replicas get half the node timeout to confirm it. `docs/servers.md` says what this can
    /// and cannot promise.
    pub fn min_replicas(mut self, count: u8) -> ClientBuilder {
        self.nodes.min_replicas = count;
        self
    }

    /// Sets an observer that is told what happens to locks and nodes, for example to collect
    /// metrics. Default: none.
    pub fn observer(mut self, observer: impl Observer) -> ClientBuilder {
        self.observer = Some(Arc::new(observer));
        self
    }

    /// Sets the retry policy for locks that have none of their own. Default:
    /// [`Exponential::default`].
    pub fn retry(mut self, policy: impl RetryPolicy) -> ClientBuilder {
        self.retry = Arc::new(policy);
        self
    }

    /// Sets whether to put off connecting until the first lock call. Default: `false`.
    ///
    /// If this is on, [`connect`](ClientBuilder::connect) waits neither for the nodes nor for a
    /// quarantine. The first lock call waits for them instead, even if it is a `try_lock`.
    /// [`wait_out_quarantine(false)`](ClientBuilder::wait_out_quarantine) turns off the wait for a
    /// quarantine.
    pub fn lazy(mut self, lazy: bool) -> ClientBuilder {
        self.lazy = lazy;
        self
    }

    /// Sets whether connecting waits until enough servers are out of
    /// [quarantine](ClientBuilder::quarantine). The wait lasts at most as long as that setting.
    /// Default: `true`.
    ///
    /// A [lazy](ClientBuilder::lazy) client waits in its first lock call instead, though a call
    /// with a timeout waits no longer than that timeout. If this is off, a `try_lock` during a
    /// quarantine fails, and [`Error::resumes_in`] says when to try again.
    pub fn wait_out_quarantine(mut self, waits: bool) -> ClientBuilder {
        self.waits_out_quarantine = waits;
        self
    }

    /// Makes the client and, unless it is lazy, connects to a majority of the nodes. The other
    /// nodes join when they can.
    ///
    /// If too many servers have just started or lost their data, this logs a warning and waits
    /// until their [quarantine](ClientBuilder::quarantine) is over. For new servers,
    /// [`init`](ClientBuilder::init) skips that wait.
    ///
    /// # Errors
    /// - [`Config`](crate::ErrorKind::Config) if a setting or URL is bad, or a server is listed
    ///   twice.
    /// - [`Unavailable`](crate::ErrorKind::Unavailable) if no majority can be reached, or if [the
    ///   system refuses](Error::is_system_refusal) threads or random numbers.
    pub fn connect(self) -> Result<Client, Error> {
        // This checks that the system gives random numbers. Reading a URL makes a hash map, which
        // would panic without them.
        random::new_id().map_err(Error::system)?;
        let nodes = self.nodes.endpoints()?;
        self.connect_to(nodes)
    }

    /// Declares that the servers are new and have never held a lock, and connects to them.
    ///
    /// They then need no quarantine, under any key prefix of this database that the ACL allows,
    /// until they restart, are flushed or evict a key.
    ///
    /// This is for a program that has just started its own servers. Do not call it at every start,
    /// because a server that has lost a live lock in a restart looks new too.
    ///
    /// # Errors
    /// It fails as [`connect`](ClientBuilder::connect) does, and also if any node does not answer.
    /// The error is [`Config`](crate::ErrorKind::Config) if a node has a live lock, or shows that
    /// another node has lost data.
    pub fn init(self) -> Result<Client, Error> {
        let client = self.lazy(true).connect()?;
        // The protocol's `init` finds held locks by their witnesses, so this scan is needed to find
        // a lock that has no witness. Its error is ignored, because an ACL may deny scans.
        let held = client.scan_with_limit("*", 0, |_| ()).map(|it| it.locks).unwrap_or_default();
        if let Some(status) =
            held.iter().find(|status| status.holders().iter().any(|it| !it.is_foreign()))
        {
            return Err(init::refusal_for_lock("a majority", &printable(status.name())));
        }
        block_on(init::init(client.0.quorum(), false))?;
        Ok(client)
    }

    /// Does what [`init`](ClientBuilder::init) does on each node that answers, even if the nodes
    /// show that they are not new.
    ///
    /// A lock that they have forgotten can then be taken while its holder still works, and a job
    /// that was done can run again.
    ///
    /// # Errors
    /// It fails as [`connect`](ClientBuilder::connect) does.
    pub fn force_init(self) -> Result<Client, Error> {
        let client = self.lazy(true).connect()?;
        block_on(init::init(client.0.quorum(), true))?;
        Ok(client)
    }

    /// Connects to endpoints that are already made. The memory store uses this, as it has no URL.
    pub(crate) fn connect_to(self, nodes: Vec<Endpoint>) -> Result<Client, Error> {
        let keys = Keys::new(self.prefix.clone())?;
        if nodes.iter().any(|node| node.is_vote) {
            return self.start(keys.with_votes(nodes.len())?, nodes);
        }
        self.start(keys, nodes)
    }

    /// Checks the settings and starts the client's threads. Unless the client is lazy, this then
    /// waits for a majority of the nodes.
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
        let handle = ClientHandle { running, retry: self.retry, shutdown: CancelToken::new() };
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
    if !(Duration::from_millis(1)..=LONGEST_TIMEOUT).contains(&timeout) {
        let message = format!("{what} is {timeout:?}, and it must be from 1 ms to an hour");
        return Err(Error::config(message));
    }
    Ok(timeout)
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
