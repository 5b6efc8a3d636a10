//! Asking every node and waiting for all of them, each on a scoped thread.

use std::thread;

use super::Quorum;
use crate::error::Error;
use crate::node::{self, Fault, Node, NodeError, NodeErrorKind, NodeReport, Visit};

impl Quorum {
    /// Does `work` on each node. A server that two nodes lead to answers for the first only.
    pub(crate) fn survey<T: Send>(
        &self,
        work: impl Fn(&mut Visit<'_>) -> Result<T, Fault> + Sync,
    ) -> Vec<Result<T, NodeError>> {
        let visits: Vec<_> = thread::scope(|scope| {
            let work = &work;
            let start =
                |node| thread::Builder::new().spawn_scoped(scope, move || Node::visit(node, work));
            let threads: Vec<_> = self.nodes.iter().map(start).collect();
            let failure = || Fault::new(NodeErrorKind::Overloaded, "no thread could ask it");
            threads
                .into_iter()
                .map(|thread| thread.map_err(|_| failure())?.join().map_err(|_| failure())?)
                .collect()
        });
        let ids: Vec<_> =
            visits.iter().map(|visit| visit.as_ref().ok().map(|(id, _)| id.clone())).collect();
        let answer = |(node, visit): (usize, Result<(String, T), Fault>)| {
            let unique = visit.and_then(|(_, answer)| {
                match ids[..node].iter().position(|id| *id == ids[node]) {
                    Some(twin) => Err(Fault::duplicate(self.nodes[twin].name())),
                    None => Ok(answer),
                }
            });
            unique.map_err(|fault| NodeError::new(self.nodes[node].name().clone(), fault))
        };
        visits.into_iter().enumerate().map(answer).collect()
    }

    pub(crate) fn examine(&self) -> Vec<NodeReport> {
        node::reports(self.survey(|visit| visit.examine()), &self.settings, self.quarantine)
    }

    /// As [`survey`](Quorum::survey), but it fails unless a majority answers.
    pub(crate) fn survey_majority<T: Send>(
        &self,
        what: &str,
        work: impl Fn(&mut Visit<'_>) -> Result<T, Fault> + Sync,
    ) -> Result<Vec<Result<T, NodeError>>, Error> {
        let answers = self.survey(work);
        let causes: Vec<_> =
            answers.iter().filter_map(|answer| answer.as_ref().err().cloned()).collect();
        match self.is_majority(answers.len() - causes.len()) {
            true => Ok(answers),
            false => Err(self.no_majority(what, causes)),
        }
    }
}
