//! Connecting to the nodes. A lane connects when it has something to send, so a client that only
//! wants connections sends a *probe*, which asks for nothing but an answer.

use std::sync::Arc;

use super::cutoff::Cutoff;
use super::error::Error;
use super::quorum::{Quorum, STRAGGLERS};
use super::vote::request::Message;
use super::vote::round::Round;
use super::vote::set::NodeSet;
use super::vote::tally::Tally;
use crate::format::fault::{NodeError, NodeErrorKind};
use crate::format::reply::Answer;
use crate::format::target::Target;

impl Quorum {
    /// Makes sure that a majority is up and that its clocks were read lately, which a fencing token
    /// needs. It comes before an acquire, so that the time for connecting is not taken from the lease.
    pub(super) async fn reach_majority(
        &self,
        cutoff: Cutoff<'_>,
        target: &Target,
    ) -> Result<(), Error> {
        let now = self.host.now();
        let ready = self.those(|node| node.health.is_up() && node.clock.is_known(now));
        if self.is_majority(ready.len()) {
            return Ok(());
        }
        self.first_use.begin(now);
        let round = self.probe();
        let deadline = now + self.settings.longest_answer();
        let votes = cutoff.votes(&round, Tally::is_majority_known, deadline).await;
        if votes.tally.has_majority() == Some(true) {
            return Ok(());
        }
        let votes = cutoff.votes(&round, Tally::is_complete, self.host.now() + STRAGGLERS).await;
        Err(self.unavailable(&format!("cannot lock {target}"), self.causes(&votes)))
    }

    /// Probes every node. Each votes yes once it is up and its clock has been read.
    ///
    /// Even a node that counts as up is probed, because it may just have lost its connection, and
    /// only its lane can find that out.
    pub(super) fn probe(&self) -> Arc<Round> {
        self.probe_of(self.everyone())
    }

    /// Probes only `nodes`.
    pub(super) fn probe_of(&self, nodes: NodeSet) -> Arc<Round> {
        let round = self.round_without_quarantine();
        self.tell(nodes, &round, Message::Probe);
        round
    }

    /// Posts a probe or an init to the lanes of `nodes`, which answer it in `round`.
    pub(super) fn tell(
        &self,
        nodes: NodeSet,
        round: &Arc<Round>,
        message: fn(Arc<Round>) -> Message,
    ) {
        round.skip(self.everyone() - nodes);
        for node in nodes.iter() {
            if let Err(fault) = self.host.post(node, message(Arc::clone(round))) {
                round.cast(node, Answer::Failed(fault), None);
            }
        }
    }

    /// Connects to all nodes, and fails unless a majority answers.
    pub(crate) async fn connect(&self) -> Result<(), Error> {
        let (host, round) = (&*self.host, self.probe());
        self.first_use.begin(host.now());
        let deadline = host.now() + self.settings.connect_timeout;
        round.wait(host, Tally::is_majority_known, deadline).await;
        let votes = round.wait(host, Tally::is_complete, host.now() + STRAGGLERS).await;
        self.check_list_of_nodes(&self.causes(&votes))?;
        match votes.tally.has_majority() {
            Some(true) => Ok(()),
            _ => Err(self.unavailable("cannot connect", self.causes(&votes))),
        }
    }

    /// Fails if a node is listed twice, or if the nodes come from a URL with `?votes=` and one has
    /// a lasting objection to our list. One such node is enough, even if a majority is well.
    pub(super) fn check_list_of_nodes(&self, causes: &[NodeError]) -> Result<(), Error> {
        let objects =
            |cause: &&NodeError| cause.kind() == NodeErrorKind::OtherList && cause.is_lasting();
        if self.settings.keys.votes().is_some()
            && let Some(objection) = causes.iter().find(objects)
        {
            return Err(Error::config(objection.to_string()));
        }
        if let Some(twin) = causes.iter().find(|cause| cause.kind() == NodeErrorKind::Duplicate) {
            let (node, cause, advice) =
                (twin.node(), twin.cause(), twin.advice().unwrap_or_default());
            return Err(Error::config(format!("a node is listed twice: {node} {cause}. {advice}")));
        }
        Ok(())
    }
}
