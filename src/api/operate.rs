//! What a client offers whoever looks after the locks: seeing, breaking and repairing them.

use super::client::Client;
use super::force::ForceRelease;
use crate::protocol::error::Error;
use crate::protocol::look::look;
use crate::protocol::repair::report::Repair;
use crate::protocol::status::{Listing, Status};
use crate::runtime::park::block_on;
use crate::runtime::survey;
use crate::transport::inspect::report::NodeReport;

impl Client {
    /// Who holds `name` and who waits for it. It writes only to put back a key that a node has lost.
    ///
    /// It connects to every node anew. Once a majority has answered, the others get the node timeout.
    ///
    /// # Errors
    /// [`Unavailable`](crate::ErrorKind::Unavailable) without a majority, and
    /// [`Config`](crate::ErrorKind::Config) for a bad name.
    pub fn status(&self, name: impl AsRef<[u8]>) -> Result<Status, Error> {
        survey::status(&self.0.running.engine, name.as_ref())
    }

    /// As [`status`](Client::status), for a caller that asks again and again.
    ///
    /// It uses the client's own connections, leaves out a node that is known to be down, and gives the
    /// others 100 ms after a majority has answered.
    ///
    /// # Errors
    /// As for [`status`](Client::status).
    pub fn peek(&self, name: impl AsRef<[u8]>) -> Result<Status, Error> {
        let quorum = self.0.quorum();
        block_on(look(quorum, &quorum.settings.keys.lock(name.as_ref())?))
    }

    /// The held locks whose names match the glob `pattern`, such as `report-*`, in the order of their names.
    ///
    /// It uses `SCAN`, so it never blocks a server. Another program's key is listed as a foreign
    /// holder if it has an expiry. A lock that every node has evicted is missing until its next
    /// renewal, or until someone asks for it by name.
    ///
    /// # Errors
    /// As for [`status`](Client::status).
    pub fn list(&self, pattern: impl AsRef<[u8]>) -> Result<Vec<Status>, Error> {
        let mut found = self.scan(pattern, |_| ())?;
        found.retain(Status::is_held);
        Ok(found)
    }

    /// As [`list`](Client::list), and also the names that are not held but have [`leftovers`](Status::leftovers),
    /// or that cannot be read because of an [`overwritten_key`](Status::overwritten_key).
    ///
    /// After each page of keys, `progress` is told how many have matched so far.
    ///
    /// # Errors
    /// As for [`status`](Client::status).
    pub fn scan(
        &self,
        pattern: impl AsRef<[u8]>,
        progress: impl FnMut(u64) + Send,
    ) -> Result<Vec<Status>, Error> {
        Ok(self.scan_with_limit(pattern, usize::MAX, progress)?.locks)
    }

    /// As [`scan`](Client::scan), and much quicker on a server that also holds a cache.
    ///
    /// Any key with an expiry may be another library's lock. If a node has more than `most_foreign` of
    /// those, they are all left out. Quorumlock's own locks are always listed.
    ///
    /// # Errors
    /// As for [`status`](Client::status).
    pub fn scan_with_limit(
        &self,
        pattern: impl AsRef<[u8]>,
        most_foreign: usize,
        progress: impl FnMut(u64) + Send,
    ) -> Result<Listing, Error> {
        survey::list(&self.0.running.engine, pattern.as_ref(), most_foreign, progress)
    }

    /// Copies to each node what it lacks: the locks that a majority has, the highest fencing
    /// counters, and the jobs' records. Clients that are at work do this by themselves. If there are
    /// none, run it after each server of a rolling restart is back.
    ///
    /// It is safe while the locks are in use, and shortens no quarantine. It copies nothing that
    /// another program wrote, and only what is under this client's prefix.
    ///
    /// # Errors
    /// [`Unavailable`](crate::ErrorKind::Unavailable) without a majority. Any other node that is out of reach is in the report.
    pub fn repair(&self) -> Result<Repair, Error> {
        survey::repair(&self.0.running.engine)
    }

    /// Prepares to take the lock `name` away from its holders.
    pub fn force_release(&self, name: impl AsRef<[u8]>) -> ForceRelease {
        ForceRelease::new(&self.0, name.as_ref())
    }

    /// What each node says of its fitness for locking, in the order of configuration.
    ///
    /// It takes no lock, and works without a majority if the client is [lazy](crate::ClientBuilder::lazy).
    pub fn examine(&self) -> Vec<NodeReport> {
        survey::examine(&self.0.running.engine)
    }
}
