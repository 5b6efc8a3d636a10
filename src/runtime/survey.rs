//! Asking every node and waiting for all of them, each on a scoped thread and a connection of its own.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use uuid::Uuid;

use super::connection::Connection;
use super::engine::Engine;
use crate::clock;
use crate::format::call::Call;
use crate::format::fault::{Fault, NodeError};
use crate::format::holder::Holder;
use crate::protocol::error::Error;
use crate::protocol::force;
use crate::protocol::node::trust::{RestartPolicy, Trust};
use crate::protocol::status::Status;
use crate::transport::exam::{Exam, NodeReport};
use crate::transport::greeting::Options;
use crate::transport::link::Link;
use crate::transport::visit;

pub(crate) fn status(engine: &Engine, name: &[u8]) -> Result<Status, Error> {
    let keys = &engine.options.keys;
    let call = Call::inspect(keys, &[keys.lock(name)?]);
    let (seen, _) =
        survey(engine, |_, link| Ok(link.run(&call)?.contents()?.pop().unwrap_or_default()));
    engine.quorum.require_majority("cannot read the lock", &seen)?;
    Ok(Status::new(&engine.quorum, name, seen))
}

/// The names that match `pattern`, and have holders or leftovers.
pub(crate) fn list(engine: &Engine, pattern: &[u8]) -> Result<Vec<Status>, Error> {
    let keys = &engine.options.keys;
    let pattern = keys.pattern(pattern)?;
    let (mut found, _) = survey(engine, |_, link| {
        Ok(HashMap::<_, _>::from_iter(visit::scan(link, keys, &pattern)?))
    });
    engine.quorum.require_majority("cannot list locks", &found)?;
    let names: BTreeSet<_> = found.iter().flatten().flat_map(HashMap::keys).cloned().collect();
    let statuses = names.iter().map(|name| {
        let contents = |node: &mut Result<HashMap<_, _>, NodeError>| match node {
            Ok(names) => Ok(names.remove(name).unwrap_or_default()),
            Err(error) => Err(error.clone()),
        };
        Status::new(&engine.quorum, name, found.iter_mut().map(contents).collect())
    });
    Ok(statuses.filter(|status| status.is_held() || !status.leftovers().is_empty()).collect())
}

/// Returns the holders that it ended.
pub(crate) fn force(
    engine: &Engine,
    name: &[u8],
    wanted: Option<Uuid>,
    frees: bool,
) -> Result<Vec<Holder>, Error> {
    let (holders, calls) =
        force::plan(&engine.options.keys, &status(engine, name)?, wanted, frees)?;
    if !calls.is_empty() {
        let (done, _) =
            survey(engine, |_, link| calls.iter().try_for_each(|call| link.run(call)?.succeeded()));
        engine.quorum.require_majority("cannot force a release", &done)?;
    }
    Ok(holders)
}

pub(crate) fn examine(engine: &Engine) -> Vec<NodeReport> {
    let (reports, trust) = survey(engine, |node, link| {
        let endpoint = &engine.endpoints[node];
        Exam { link, options: &engine.options, min_replicas: endpoint.min_replicas }
            .report(&endpoint.name)
    });
    let complete = |(node, report): (usize, Result<NodeReport, NodeError>)| match report {
        Ok(report) => {
            let left = trust
                .restarted(node)
                .map(|at| clock::until(at + engine.quorum.settings.quarantine));
            NodeReport { quarantine_left: left.filter(|left| !left.is_zero()), ..report }
        }
        Err(error) => {
            NodeReport { node: error.node().into(), error: Some(error), ..NodeReport::default() }
        }
    };
    reports.into_iter().enumerate().map(complete).collect()
}

/// Does `work` on each node, and also returns how a new client would trust them. A server that two
/// nodes lead to answers for the first only.
fn survey<T: Send>(
    engine: &Engine,
    work: impl Fn(usize, &mut Link) -> Result<T, Fault> + Sync,
) -> (Vec<Result<T, NodeError>>, Trust) {
    let (nodes, work) = (&engine.endpoints, &work);
    // Looking writes nothing, unless it may as well start the quarantine that a strict client must wait out.
    let stamps = engine.quorum.settings.restart_policy == RestartPolicy::Strict;
    let options = &Arc::new(Options { stamps, ..Options::clone(&engine.options) });
    let visits: Vec<_> = thread::scope(|scope| {
        let start = |node: usize| {
            thread::Builder::new().spawn_scoped(scope, move || {
                let mut connection = Connection::new(&nodes[node].dial, options, &engine.closed);
                let session = connection.open(Duration::ZERO)?;
                Ok((session.greeting.clone(), work(node, &mut session.link)?))
            })
        };
        let threads: Vec<_> = (0..nodes.len()).map(start).collect();
        let finished = threads.into_iter().map(|thread| {
            thread
                .map_err(Fault::no_thread)?
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        finished.collect()
    });
    let mut trust = Trust::new(engine.quorum.settings.restart_policy, nodes.len());
    let answers = visits.into_iter().enumerate().map(|(node, visit): (_, Result<_, Fault>)| {
        let unique = visit.and_then(|(greeting, answer)| {
            let (time, heard) = greeting
                .time
                .as_ref()
                .map_or((Duration::ZERO, clock::now()), |read| (read.time, read.heard));
            trust
                .admit(node, greeting, time, heard)
                .map_err(|twin| Fault::duplicate(&nodes[twin].name))?;
            Ok(answer)
        });
        unique.map_err(|fault| NodeError::new(nodes[node].name.clone(), fault))
    });
    (answers.collect(), trust)
}
