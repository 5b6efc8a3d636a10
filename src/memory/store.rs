//! One server in memory, its clients, and the faults that a test can give them.

use std::fmt;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use uuid::Uuid;

use super::connection::{MemoryDialer, MemoryNode};
use super::server::Server;
use crate::api::client::Client;
use crate::clock;
use crate::format::call::Call;
use crate::format::holder::Holder;
use crate::format::keys::Keys;
use crate::format::voucher::Voucher;
use crate::protocol::error::Loss;
use crate::protocol::{force, status};
use crate::runtime::engine::{Endpoint, Engine};
use crate::sync::lock;

/// A test of an outage should not have to sit through the usual 10 s.
const OUTAGE_TIMEOUT: Duration = Duration::from_secs(1);

/// A server in memory, on which clients can lock without Redis. Clones share the same server, and
/// its leases run in real time.
#[derive(Clone)]
pub struct Store {
    dialer: MemoryDialer,
    clients: Arc<Mutex<Vec<Weak<Engine>>>>,
}

impl Client {
    /// Makes a client with a [`Store`] of its own, on which every kind of lock works.
    ///
    /// # Panics
    /// It panics where [`Store::new`] and [`Store::client`] do.
    pub fn in_memory() -> Client {
        Store::new().client()
    }
}

impl Store {
    /// Makes an empty store.
    ///
    /// # Panics
    /// It panics if there is no memory for the store's Lua interpreter.
    pub fn new() -> Store {
        let mut server = Server::new().expect("there is memory for a Lua interpreter");
        // The voucher says that the server is new, as `init` does, so that it needs no quarantine.
        server.execute(clock::wall(), &Voucher::new(Uuid::new_v4(), None).leave());
        let node = Mutex::new(MemoryNode::new(server));
        Store {
            dialer: MemoryDialer { node: Arc::new(node), is_cut: Arc::default() },
            clients: Arc::default(),
        }
    }

    /// Makes a new client, which competes with the store's other clients as another process would.
    ///
    /// It has the default settings, except that it is [lazy](crate::ClientBuilder::lazy) and its
    /// outage timeout is 1 s.
    ///
    /// # Panics
    /// It panics if the system refuses the client's threads.
    pub fn client(&self) -> Client {
        let node = Endpoint {
            name: "memory".into(),
            min_replicas: 0,
            is_vote: false,
            dial: Arc::new(self.dialer.clone()),
        };
        let builder = Client::builder([""; 0]).outage_timeout(OUTAGE_TIMEOUT).lazy(true);
        let client = builder.connect_to(vec![node]).expect("the client's threads start");
        let mut clients = lock(&self.clients);
        clients.retain(|engine| engine.strong_count() > 0);
        clients.push(Arc::downgrade(&client.0.running.engine));
        client
    }

    /// Takes the lock `name` away from all who hold it, as a forced release does.
    ///
    /// When this returns, their guards are lost, and the name is free for the next waiter. Their
    /// `on_lost` callbacks follow on the client's thread. It does nothing to a name that is free.
    pub fn lose(&self, name: impl AsRef<[u8]>) {
        // Only a name that no lock can have makes this fail.
        let _ = self.try_lose(name.as_ref());
    }

    fn try_lose(&self, name: &[u8]) -> Option<()> {
        let keys = Keys::new(Vec::new()).ok()?;
        let mut link = MemoryDialer { is_cut: Arc::default(), ..self.dialer.clone() }.link();
        let seen = link.run(&Call::inspect(&keys, clock::wall(), &[keys.lock(name).ok()?])).ok()?;
        let holders = status::holders(&seen.contents().ok()?.pop()?);

        // The guards are marked as lost before the key is deleted, so that none is still valid
        // when the next holder gets the lock.
        let ids: Vec<_> = holders.iter().filter_map(Holder::value).map(|value| value.id).collect();
        let engines: Vec<_> = lock(&self.clients).iter().filter_map(Weak::upgrade).collect();
        for engine in engines {
            for held in
                engine.timer.leases().iter().filter(|held| ids.contains(&held.lease.claim.id))
            {
                held.lease.lose(&engine.quorum, Loss::Forced);
            }
        }
        for call in force::calls(&keys, clock::wall(), name, &holders, true, "").ok()? {
            link.run(&call).ok()?;
        }
        Some(())
    }

    /// Cuts all clients off from the store, or lets them reach it again. The store keeps its locks.
    ///
    /// While it is cut off, calls fail as [`Unavailable`](crate::ErrorKind::Unavailable), and a
    /// call that waits does so after 1 s. A guard is lost when its lease runs out.
    pub fn set_reachable(&self, is_reachable: bool) {
        self.dialer.is_cut.store(!is_reachable, SeqCst);
    }
}

impl Default for Store {
    fn default() -> Store {
        Store::new()
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store")
            .field("is_reachable", &!self.dialer.is_cut.load(SeqCst))
            .finish_non_exhaustive()
    }
}
