//! A client's settings.

use std::sync::Arc;
use std::time::Duration;
use std::{env, fmt, process};

use super::client::Client;
use super::handle::Handle;
use super::retry::{Exponential, RetryPolicy};
use crate::format::holder::Signature;
use crate::format::keys::Keys;
use crate::protocol::error::Error;
use crate::protocol::node::trust::RestartPolicy;
use crate::protocol::settings::Settings;
use crate::protocol::validity::{Drift, check_span};
use crate::runtime::cancel::CancelToken;
use crate::runtime::engine::{Endpoint, Running};
use crate::runtime::observer::Observer;
use crate::runtime::park::block_on;
use crate::transport::address::{Address, Secret};
#[cfg(feature = "tls")]
use crate::transport::tls::Tls;
use crate::transport::urls::{parse_all, split_list};

const NODES_VARIABLE: &str = "QLOCK_NODES";
const LONGEST_TIMEOUT: Duration = Duration::from_secs(60 * 60);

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
    urls: Vec<Secret>,
    username: Option<Secret>,
    password: Option<Secret>,
    #[cfg(feature = "tls")]
    tls: Tls,
    prefix: Vec<u8>,
    connect_timeout: Duration,
    node_timeout: Duration,
    outage_timeout: Duration,
    drift_factor: f64,
    restart_policy: RestartPolicy,
    quarantine: Duration,
    retry: Arc<dyn RetryPolicy>,
    min_replicas: u8,
    observer: Option<Arc<dyn Observer>>,
    lazy: bool,
}

impl Client {
    /// Connects to 1 to 15 nodes with the default settings. Use an odd number.
    ///
    /// A URL is `redis://[user:password@]host[:port][/database]`, the same with `rediss://` for
    /// TLS, `unix:///path[?db=…&user=…&pass=…]`, or a bare `host:port`. A Sentinel group is one node,
    /// as `redis+sentinel://host:port+host:port/service`, and so is a Redis Cluster, as
    /// `redis+cluster://host:port+host:port`: see `docs/servers.md`.
    ///
    /// # Errors
    /// As for [`ClientBuilder::connect`].
    pub fn connect(urls: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Client, Error> {
        Client::builder(urls).connect()
    }

    /// Starts a builder for the nodes at `urls`.
    pub fn builder(urls: impl IntoIterator<Item = impl AsRef<str>>) -> ClientBuilder {
        ClientBuilder::new(urls)
    }

    /// Connects to the nodes in the variable `QLOCK_NODES` with the default settings.
    ///
    /// # Errors
    /// As for [`ClientBuilder::from_env`] and [`ClientBuilder::connect`].
    pub fn from_env() -> Result<Client, Error> {
        ClientBuilder::from_env()?.connect()
    }
}

impl ClientBuilder {
    fn new(urls: impl IntoIterator<Item = impl AsRef<str>>) -> ClientBuilder {
        ClientBuilder {
            urls: urls.into_iter().map(|url| Secret(url.as_ref().to_owned())).collect(),
            username: None,
            password: None,
            #[cfg(feature = "tls")]
            tls: Tls::default(),
            prefix: Vec::new(),
            connect_timeout: Duration::from_secs(2),
            node_timeout: Duration::from_millis(500),
            outage_timeout: Duration::from_secs(10),
            drift_factor: 0.01,
            restart_policy: RestartPolicy::default(),
            quarantine: Duration::from_secs(30),
            retry: Arc::new(Exponential::default()),
            min_replicas: 0,
            observer: None,
            lazy: false,
        }
    }

    /// Starts from a list of URLs, such as the text of a file.
    ///
    /// Commas or line ends separate them, and a `#` that starts a word starts a comment.
    pub fn from_list(list: &str) -> ClientBuilder {
        ClientBuilder::new(split_list(list))
    }

    /// Starts from the variable `QLOCK_NODES`, which holds a [list](ClientBuilder::from_list) of URLs.
    ///
    /// # Errors
    /// [`Config`](crate::ErrorKind::Config) if the variable is missing or empty. There is no
    /// default node, because a silent `localhost` would give each host a lock of its own.
    pub fn from_env() -> Result<ClientBuilder, Error> {
        let refuse = |state| {
            Error::config(format!(
                "{NODES_VARIABLE} is {state}: set it to the nodes' URLs, separated by commas"
            ))
        };
        let list = env::var(NODES_VARIABLE).map_err(|error| match error {
            env::VarError::NotPresent => refuse("not set"),
            env::VarError::NotUnicode(_) => refuse("not UTF-8"),
        })?;
        let builder = ClientBuilder::from_list(&list);
        if builder.urls.is_empty() { Err(refuse("empty")) } else { Ok(builder) }
    }

    /// The ACL user for nodes whose URL names none. Default: the server's default user.
    pub fn username(mut self, username: impl Into<String>) -> ClientBuilder {
        self.username = Some(Secret(username.into()));
        self
    }

    /// The password, not percent-encoded, for nodes whose URL has none. Default: none.
    pub fn password(mut self, password: impl Into<String>) -> ClientBuilder {
        self.password = Some(Secret(password.into()));
        self
    }

    /// The certificate authorities to trust, as PEM text. Default: the system's.
    #[cfg(feature = "tls")]
    pub fn tls_ca(mut self, pem: impl Into<Vec<u8>>) -> ClientBuilder {
        self.tls.ca = Some(pem.into());
        self
    }

    /// The client's certificate chain and private key, as PEM text. Default: none.
    #[cfg(feature = "tls")]
    pub fn tls_identity(
        mut self,
        certificate: impl Into<Vec<u8>>,
        key: impl Into<Vec<u8>>,
    ) -> ClientBuilder {
        self.tls.identity = Some((certificate.into(), Secret(key.into())));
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

    /// How long a blocking call goes on trying while no majority can vote. Default: 10 s.
    pub fn outage_timeout(mut self, timeout: Duration) -> ClientBuilder {
        self.outage_timeout = timeout;
        self
    }

    /// How much faster than ours a server's clock may run, from 0 to 0.5. A guard gives up this
    /// part of each lease, and 2 ms more. Default: 0.01.
    pub fn drift_factor(mut self, factor: f64) -> ClientBuilder {
        self.drift_factor = factor;
        self
    }

    /// What to do about servers that restarted. Default: [`RestartPolicy::Standard`].
    pub fn restart_policy(mut self, policy: RestartPolicy) -> ClientBuilder {
        self.restart_policy = policy;
        self
    }

    /// How long a restarted server is distrusted, up to 30 days. It must cover the longest lease
    /// that any client uses on the same names. A longer lease of our own raises it. Default: 30 s.
    pub fn quarantine(mut self, quarantine: Duration) -> ClientBuilder {
        self.quarantine = quarantine;
        self
    }

    /// How many of a node's replicas must have a grant or a renewal before it counts, for nodes
    /// whose URL has no `?min_replicas=`. They get half the node timeout. Default: 0.
    ///
    /// `docs/servers.md` says what this can and cannot promise.
    pub fn min_replicas(mut self, count: u8) -> ClientBuilder {
        self.min_replicas = count;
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

    /// Whether to leave connecting to the first lock call. Default: `false`.
    pub fn lazy(mut self, lazy: bool) -> ClientBuilder {
        self.lazy = lazy;
        self
    }

    /// Makes the client and, unless it is lazy, connects to a majority. The other nodes join when they can.
    ///
    /// # Errors
    /// [`Config`](crate::ErrorKind::Config) for a bad setting or URL, or a server that is listed
    /// twice; [`Unavailable`](crate::ErrorKind::Unavailable) without a majority.
    pub fn connect(self) -> Result<Client, Error> {
        let mut addresses = parse_all(&self.urls)?;
        for address in &mut addresses {
            let login = &mut address.login;
            login.username = login.username.take().or_else(|| self.username.clone());
            login.password = login.password.take().or_else(|| self.password.clone());
            address.min_replicas.get_or_insert(self.min_replicas);
        }
        #[cfg(feature = "tls")]
        self.tls.apply(&mut addresses)?;
        let endpoint = |address: Address| Endpoint {
            name: Arc::clone(&address.name),
            min_replicas: address.min_replicas.unwrap_or(0),
            dial: Arc::new(address),
        };
        self.connect_to(addresses.into_iter().map(endpoint).collect())
    }

    pub(crate) fn connect_to(self, nodes: Vec<Endpoint>) -> Result<Client, Error> {
        let settings = Settings {
            keys: Keys::new(self.prefix)?,
            signature: Signature::new(process::id(), gethostname::gethostname().as_encoded_bytes()),
            connect_timeout: check_timeout("connect_timeout", self.connect_timeout)?,
            node_timeout: check_timeout("node_timeout", self.node_timeout)?,
            outage_timeout: self.outage_timeout,
            drift: Drift::new(self.drift_factor)?,
            restart_policy: self.restart_policy,
            quarantine: self.quarantine,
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
        if !self.lazy {
            block_on(handle.quorum().connect())?;
        }
        Ok(Client(Arc::new(handle)))
    }
}

fn check_timeout(what: &str, timeout: Duration) -> Result<Duration, Error> {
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
            .field("nodes", &self.urls.len())
            .field("prefix", &String::from_utf8_lossy(&self.prefix))
            .field("restart_policy", &self.restart_policy)
            .field("lazy", &self.lazy)
            .finish_non_exhaustive()
    }
}
