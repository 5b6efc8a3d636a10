//! Surveys ask every node and wait for all of them, for calls such as `status` and `list`.
//!
//! Each node gets a scoped thread and a new connection from its pool, so that a long scan does not
//! hold up the renewals on its lane.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, after, bounded, never, select};
use uuid::Uuid;

use super::blocking::block_on;
use super::engine::{Endpoint, Engine};
use super::scoped::joined;
use crate::format::call::Call;
use crate::format::fault::{Fault, NodeError};
use crate::format::greeting::Greeting;
use crate::format::holder::Holder;
use crate::format::keys::{Glob, Keys, LockKey};
use crate::format::reply::{Contents, Reply};
use crate::protocol::error::Error;
use crate::protocol::force::Force;
use crate::protocol::look::catch_up;
use crate::protocol::repair::report::Repair;
use crate::protocol::status::{Listing, Status};
use crate::protocol::survey::{Survey, SurveyConnection, SurveyTask};
use crate::protocol::{self, quarantine, repair};
use crate::sync::lock;
use crate::transport::connection::link::Link;
use crate::transport::inspect::record_usage::{self, RecordUsage};
use crate::transport::inspect::report::{NodeReport, Reporter};
use crate::transport::inspect::scan;
use crate::transport::pool::Connection;

/// Says how long a survey waits for a node to connect.
#[derive(Clone, Copy, PartialEq)]
enum Patience {
    /// Every node gets the connect timeout, because the result should cover as many as possible.
    Full,
    /// Once a majority has connected, the others get only the node timeout.
    Short,
}

/// Lets the protocol run a survey. Each call blocks its thread, so the futures here are ready when
/// they are first polled.
struct SystemSurvey<'a>(&'a Engine, Patience);

impl Survey for SystemSurvey<'_> {
    async fn on_every_node<E: SurveyTask>(&self, task: &E) -> Vec<Result<E::Output, NodeError>> {
        survey(self.0, self.1, |link, keys| block_on(task.run(link, keys)))
    }
}

impl SurveyConnection for Link {
    async fn run(&mut self, call: &Call) -> Result<Reply, Fault> {
        Link::run(self, call)
    }

    async fn in_use<'a>(
        &mut self,
        prefixes: impl Iterator<Item = &'a Keys>,
    ) -> Result<Vec<bool>, Fault> {
        scan::in_use(self, prefixes)
    }
}

pub(crate) fn status(engine: &Engine, name: &[u8]) -> Result<Status, Error> {
    block_on(protocol::survey::status(&engine.quorum, &SystemSurvey(engine, Patience::Short), name))
}

/// Lists the names that match `pattern` and have holders or leftovers.
///
/// `progress` is told how many keys have matched on the node that is furthest on. If a node has
/// more than `most_foreign` keys of other programs, all such keys are left out, because they are
/// then more likely data than locks.
pub(crate) fn list(
    engine: &Engine,
    pattern: &[u8],
    most_foreign: usize,
    progress: impl FnMut(u64) + Send,
) -> Result<Listing, Error> {
    let is_crowded = AtomicBool::new(false);
    let is_foreign = |seen: &Result<Contents, Fault>| {
        seen.as_ref().is_ok_and(|seen| seen.key.as_ref().is_some_and(|key| key.value.is_empty()))
    };
    let (glob, progress) = (Glob::new(pattern)?, Mutex::new((0, progress)));
    let mut found = survey(engine, Patience::Short, |link, keys| {
        let (pattern, mut found, mut count) = (keys.pattern(glob), HashMap::new(), 0);
        let mut foreign = 0;
        scan::scan(link, &pattern, |link, page| {
            let locks = scan::locks(link, keys, &page, !is_crowded.load(Relaxed))?;
            foreign += locks.iter().filter(|(_, seen)| is_foreign(seen)).count();
            is_crowded.fetch_or(foreign > most_foreign, Relaxed);
            found.extend(locks);
            count += page.len() as u64;
            let (most, tell) = &mut *lock(&progress);
            *most = count.max(*most);
            tell(*most);
            Ok(())
        })?;
        let witnessed = scan::witnessed(link, keys, "held:", &pattern)?;
        let evicted = witnessed.iter().filter_map(|key| keys.lock_at(key));
        let evicted: Vec<_> = evicted.filter(|name| !found.contains_key(name.name())).collect();
        found.extend(scan::inspect(link, keys, &evicted)?);
        Ok(found)
    });
    engine.quorum.require_majority("cannot list locks", &found)?;
    let omits_foreign = is_crowded.into_inner();
    if omits_foreign {
        found.iter_mut().flatten().for_each(|names| names.retain(|_, seen| !is_foreign(seen)));
    }
    let names: BTreeSet<_> = found.iter().flatten().flat_map(HashMap::keys).cloned().collect();
    let statuses = names.iter().map(|name| {
        let contents = |(node, names): (&Endpoint, &mut Result<HashMap<_, _>, NodeError>)| {
            let seen = names.as_mut().map_err(|error| error.clone())?.remove(name);
            let seen = seen.unwrap_or_else(|| Ok(Contents::default()));
            seen.map_err(|fault| NodeError::new(node.name.clone(), fault))
        };
        let seen = engine.endpoints.iter().zip(&mut found).map(contents).collect();
        Status::new(&engine.quorum, name, seen)
    });
    let is_of_note = |status: &Status| {
        status.is_held() || !status.leftovers().is_empty() || status.overwritten_key().is_some()
    };
    Ok(Listing { locks: statuses.filter(is_of_note).collect(), omits_foreign })
}

/// Returns the names that match `pattern` and have a record of runs, in order.
pub(crate) fn jobs(engine: &Engine, pattern: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
    let (glob, names) = (Glob::new(pattern)?, Mutex::new(BTreeSet::new()));
    let found = survey(engine, Patience::Short, |link, keys| {
        let add = |page: Vec<Vec<u8>>| {
            let found = page.iter().filter_map(|key| Some(keys.runs_at(key)?.name().to_vec()));
            lock(&names).extend(found);
        };
        let pattern = keys.runs_pattern(glob);
        add(scan::witnessed(link, keys, "runs:", &pattern)?);
        scan::scan(link, &pattern, |_, page| {
            add(page);
            Ok(())
        })
    });
    engine.quorum.require_majority("cannot list jobs", &found)?;
    Ok(Vec::from_iter(std::mem::take(&mut *lock(&names))))
}

/// Measures the jobs' records on every node, and returns the largest result.
pub(crate) fn record_usage(engine: &Engine) -> Result<RecordUsage, Error> {
    let found = survey(engine, Patience::Short, record_usage::measure);
    engine.quorum.require_majority("cannot measure the jobs' records", &found)?;
    Ok(found.into_iter().flatten().max_by_key(RecordUsage::bytes).unwrap_or_default())
}

fn distinct<'a>(names: impl Iterator<Item = &'a LockKey>) -> Vec<LockKey> {
    BTreeMap::from_iter(names.map(|name| (name.name(), name))).into_values().cloned().collect()
}

/// Searches every node for locks and records, and has the protocol repair all that it finds.
pub(crate) fn repair(engine: &Engine) -> Result<Repair, Error> {
    let (glob, quorum) = (Glob::new(b"*")?, &engine.quorum);
    let found = survey(engine, Patience::Full, |link, keys| {
        let pattern = keys.pattern(glob);
        let (held, runs) = (
            scan::witnessed(link, keys, "held:", &pattern)?,
            scan::witnessed(link, keys, "runs:", &pattern)?,
        );
        let mut locks: Vec<_> = held.iter().filter_map(|key| keys.lock_at(key)).collect();
        let mut records: Vec<_> = runs.iter().filter_map(|key| keys.runs_at(key)).collect();
        scan::scan(link, &pattern, |link, page| {
            let ours = scan::locks(link, keys, &page, false)?.into_iter();
            // A name that cannot be read is kept, so that the report says why.
            let is_ours =
                |seen: &Contents| seen.key.as_ref().is_some_and(|key| !key.value.is_empty());
            let ours = ours.filter(|(_, seen)| seen.as_ref().map_or(true, is_ours));
            locks.extend(ours.flat_map(|(name, _)| keys.lock(&name)));
            records.extend(page.iter().filter_map(|key| keys.runs_at(key)));
            Ok(())
        })?;
        Ok((locks, records))
    });
    quorum.require_majority("cannot repair", &found)?;
    let locks = distinct(found.iter().flatten().flat_map(|(locks, _)| locks));
    let records = distinct(found.iter().flatten().flat_map(|(_, records)| records));
    let mut nodes = block_on(repair::repair(quorum, &locks, &records));
    // A node that could not be searched may have a record that no other has.
    for (node, found) in nodes.iter_mut().zip(found) {
        node.error = found.err().or(node.error.take());
    }
    Ok(Repair { nodes })
}

/// Forces the release of `name`, and returns the holders whose locks it ended.
pub(crate) fn force(
    engine: &Engine,
    name: &[u8],
    wanted: Option<Uuid>,
    frees: bool,
    reason: &str,
) -> Result<Vec<Holder>, Error> {
    let (quorum, nodes) = (&engine.quorum, &SystemSurvey(engine, Patience::Full));
    let force = block_on(Force::plan(quorum, nodes, name, wanted, frees, reason))?;
    block_on(force.carry_out(quorum, nodes))
}

/// Returns a report on each node, including those that cannot be reached.
pub(crate) fn examine(engine: &Engine) -> Vec<NodeReport> {
    let reports = survey_connections(engine, Patience::Full, |node, connection| {
        let endpoint = &engine.endpoints[node];
        Reporter { connection, closed: &engine.closed, min_replicas: endpoint.min_replicas }
            .report(&endpoint.name, |greeting, voucher| {
                quarantine::foresee(&engine.quorum, greeting, voucher)
            })
    });
    let failed = |endpoint: &Endpoint, error: NodeError| NodeReport {
        node: error.node().into(),
        error: Some(error),
        min_replicas: endpoint.min_replicas,
        ..NodeReport::default()
    };
    let nodes = engine.endpoints.iter().zip(reports);
    nodes.map(|(endpoint, report)| report.unwrap_or_else(|error| failed(endpoint, error))).collect()
}

/// Does `work` on each node, with a new connection to it and the keys that we have there.
fn survey<T: Send>(
    engine: &Engine,
    patience: Patience,
    work: impl Fn(&mut Link, &Keys) -> Result<T, Fault> + Sync,
) -> Vec<Result<T, NodeError>> {
    survey_connections(engine, patience, |node, connection| {
        work(connection.link()?, &engine.pools[node].options().keys)
    })
}

/// Opens a connection to each node and does `work` on it. If two nodes lead to the same server,
/// only the first gets its answer, so that no server counts twice towards a majority. The nodes of
/// a URL with `?votes=` are exempt, because they may share a server.
fn survey_connections<T: Send>(
    engine: &Engine,
    patience: Patience,
    work: impl Fn(usize, &mut Connection) -> Result<T, Fault> + Sync,
) -> Vec<Result<T, NodeError>> {
    block_on(catch_up(&engine.quorum));
    let (nodes, work) = (&engine.endpoints, &work);
    let ((waiting, given_up), (arriving, arrivals)) = (bounded::<()>(0), bounded(nodes.len()));
    let outcomes: Vec<_> = thread::scope(|scope| {
        let start = |node: usize| {
            let (given_up, arriving) = (&given_up, arriving.clone());
            thread::Builder::new().spawn_scoped(scope, move || {
                let mut connection = Connection::new(&engine.pools[node]);
                let greeting = connection.open(given_up, Duration::ZERO)?.greeting.clone();
                let _ = arriving.send(());
                drop(arriving);
                Ok((greeting, work(node, &mut connection)?))
            })
        };
        let threads: Vec<_> = (0..nodes.len()).map(start).collect();
        drop(arriving);
        wait_for_connections(engine, patience, &arrivals);
        drop(waiting);
        threads.into_iter().map(joined).collect()
    });
    let mut met: Vec<(usize, Greeting)> = Vec::new();
    let answers = outcomes.into_iter().enumerate().map(|(node, outcome): (_, Result<_, Fault>)| {
        let unique = outcome.and_then(|(greeting, answer)| {
            if let Some((twin, _)) =
                met.iter().find(|(_, other)| other.is_same_server_as(&greeting))
                && !nodes[node].is_vote
            {
                return Err(Fault::duplicate(&nodes[*twin].name));
            }
            met.push((node, greeting));
            Ok(answer)
        });
        unique.map_err(|fault| NodeError::new(nodes[node].name.clone(), fault))
    });
    answers.collect()
}

/// Returns when every node has connected or failed, when `patience` is over, or when the client
/// closes. Each thread drops its sender after connecting, so `arrivals` disconnects after the last.
fn wait_for_connections(engine: &Engine, patience: Patience, arrivals: &Receiver<()>) {
    let (mut count, mut end) = (0, never());
    loop {
        select! {
            recv(arrivals) -> arrival => if arrival.is_err() { return },
            recv(end) -> _ => return,
            recv(engine.closed) -> _ => return,
        }
        count += 1;
        if patience == Patience::Short && count == engine.endpoints.len() / 2 + 1 {
            end = after(engine.quorum.settings.node_timeout);
        }
    }
}
