//! The client's methods for whoever looks after the locks: seeing, breaking and repairing them.

use super::client::Client;
use super::force::ForceRelease;
use crate::protocol::error::Error;
use crate::protocol::look::{is_free, look};
use crate::protocol::repair::report::Repair;
use crate::protocol::status::{Listing, Status};
use crate::runtime::blocking::block_on;
use crate::runtime::survey;
use crate::transport::inspect::report::NodeReport;

impl Client {
    /// Reports who holds the lock `name` and who waits for it. It writes nothing, except to put
    /// back a key that a node has lost.
    ///
    /// It opens a new connection to every node. Once a majority has answered, it waits up to the
    /// node timeout for the others.
    ///
    /// # Errors
    /// - [`Unavailable`](crate::ErrorKind::Unavailable) if no majority answers.
    /// - [`Config`](crate::ErrorKind::Config) if the name is bad.
    pub fn status(&self, name: impl AsRef<[u8]>) -> Result<Status, Error> {
        survey::status(&self.0.running.engine, name.as_ref())
    }

    /// Reports the same as [`status`](Client::status), but more cheaply, so it suits polling.
    ///
    /// It uses the client's own connections, and leaves out a node that is known to be down. Once a
    /// majority has answered, it waits up to 100 ms for the others.
    ///
    /// # Errors
    /// It fails as [`status`](Client::status) does.
    pub fn peek(&self, name: impl AsRef<[u8]>) -> Result<Status, Error> {
        let quorum = self.0.quorum();
        block_on(look(quorum, &quorum.settings.keys.lock(name.as_ref())?))
    }

    /// Returns whether nobody holds the lock or waits for it. Someone may have taken it by the time
    /// this returns, so never use it to decide who may work.
    ///
    /// A server that has just restarted may have forgotten a holder that is still at work.
    /// [`status`](Client::status) then shows the lock as free, but this does not.
    ///
    /// # Errors
    /// It fails as [`status`](Client::status) does, and also while too many nodes are in
    /// [quarantine](crate::ClientBuilder::quarantine) to tell.
    pub fn is_free(&self, name: impl AsRef<[u8]>) -> Result<bool, Error> {
        let quorum = self.0.quorum();
        block_on(is_free(quorum, &quorum.settings.keys.lock(name.as_ref())?))
    }

    /// Lists the held locks whose names match the glob `pattern`, such as `report-*`, in the order
    /// of their names.
    ///
    /// It uses `SCAN`, so it never blocks a server. Another program's key is listed as a
    /// [foreign](crate::Holder::is_foreign) holder if it has an expiry. A lock that every node has
    /// evicted is missing until its next renewal, or until someone asks for it by name.
    ///
    /// # Errors
    /// It fails as [`status`](Client::status) does.
    pub fn list(&self, pattern: impl AsRef<[u8]>) -> Result<Vec<Status>, Error> {
        let mut found = self.scan(pattern, |_| ())?;
        found.retain(Status::is_held);
        Ok(found)
    }

    /// Lists the same locks as [`list`](Client::list), and also the names that are not held but
    /// have [`leftovers`](Status::leftovers), or that cannot be read because of an
    /// [`overwritten_key`](Status::overwritten_key).
    ///
    /// After each page of keys, it calls `progress` with the number that have matched so far.
    ///
    /// # Errors
    /// It fails as [`status`](Client::status) does.
    pub fn scan(
        &self,
        pattern: impl AsRef<[u8]>,
        progress: impl FnMut(u64) + Send,
    ) -> Result<Vec<Status>, Error> {
        Ok(self.scan_with_limit(pattern, usize::MAX, progress)?.locks)
    }

    /// Lists the same as [`scan`](Client::scan), but can leave out other programs' keys. That is
    /// much quicker on a server that also holds a cache.
    ///
    /// Any key with an expiry may be another library's lock. If a node has more than `most_foreign`
    /// such keys, they are all left out. Quorumlock's own locks are always listed.
    ///
    /// # Errors
    /// It fails as [`status`](Client::status) does.
    pub fn scan_with_limit(
        &self,
        pattern: impl AsRef<[u8]>,
        most_foreign: usize,
        progress: impl FnMut(u64) + Send,
    ) -> Result<Listing, Error> {
        survey::list(&self.0.running.engine, pattern.as_ref(), most_foreign, progress)
    }

    /// Copies to each node what it lacks: the locks that a majority has, the highest fencing
    /// counters, and the jobs' records. Clients that are in use do this by themselves, which is
    /// called healing. If no client is in use while you restart the servers one by one, call this
    /// after each server is back.
    ///
    /// It is safe while the locks are in use, and it shortens no quarantine. It copies only what is
    /// under this client's prefix, and nothing that another program wrote.
    ///
    /// # Errors
    /// The error is [`Unavailable`](crate::ErrorKind::Unavailable) if no majority answers. With a
    /// majority, a node that is out of reach appears in the report instead.
    pub fn repair(&self) -> Result<Repair, Error> {
        survey::repair(&self.0.running.engine)
    }

    /// Prepares to take the lock `name` away from its holders.
    pub fn force_release(&self, name: impl AsRef<[u8]>) -> ForceRelease {
        ForceRelease::new(&self.0, name.as_ref())
    }

    /// Asks each node whether it is fit for locking, and returns the reports in the order in which
    /// the nodes were given.
    ///
    /// It takes no lock. To use it while no majority can be reached, make the client
    /// [lazy](crate::ClientBuilder::lazy).
    pub fn examine(&self) -> Vec<NodeReport> {
        survey::examine(&self.0.running.engine)
    }
}
