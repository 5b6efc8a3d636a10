//! With `min_replicas`, an answer that gives or prolongs a lock counts only if enough of the node's
//! replicas have it too. Otherwise one that took over might lack the key.

use super::Lane;
use crate::format::fault::Fault;
use crate::format::replicas;
use crate::format::reply::Answer;
use crate::protocol::node::io::LaneIo;

impl<Io: LaneIo> Lane<'_, Io> {
    /// Turns the grants among the oldest batch's `answers` into failures, unless the replicas confirm.
    pub(super) async fn wait_for_replicas(&mut self, answers: &mut [Answer]) -> Result<(), Fault> {
        let grants = self.in_flight[0].items.iter().zip(answers).filter(|(item, answer)| {
            !item.request.is_release()
                && matches!(answer, Answer::Granted(_) | Answer::Kept | Answer::Retaken)
        });
        let mut grants = grants.peekable();
        if grants.peek().is_none() {
            return Ok(());
        }
        let wanted = self.node.min_replicas;
        self.io.send(&replicas::ask(wanted, self.quorum.settings.node_timeout))?;
        if let Err(fault) = replicas::confirmed(wanted, self.io.receive().await?) {
            for (_, answer) in grants {
                *answer = Answer::Failed(fault.clone());
            }
        }
        Ok(())
    }
}
