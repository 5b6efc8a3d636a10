//! Whether a server can be a node at all.

use crate::format::fault::{Fault, NodeErrorKind, USE_A_HASH_TAG};
use crate::format::greeting::{Role, Way};
use crate::format::keys::Keys;

/// Fails if the server is not an independent primary on which a failover would be noticed.
pub(crate) fn judge(role: &Role, keys: &Keys) -> Result<(), Fault> {
    let unsuitable = |cause: &str| Err(Fault::new(NodeErrorKind::Unsuitable, cause));
    let mode = role.mode.as_deref();
    match mode {
        Some("sentinel") => {
            return unsuitable("is a Sentinel: give it as redis+sentinel://host:port/service");
        }
        Some("cluster") if !keys.have_one_slot() => {
            return unsuitable(&format!(
                "is part of a Redis Cluster, where all our keys must share a slot: give the cluster as \
                 redis+cluster://HOST:PORT?votes=3, or for one vote {USE_A_HASH_TAG}"
            ));
        }
        Some("standalone") if role.way == Way::Cluster => {
            return unsuitable(
                "is not part of a Redis Cluster: give each independent server as a redis:// URL of its own",
            );
        }
        // The server has refused the script. That error says more than we could, or points to the
        // member of its cluster that has our keys.
        _ if !role.has_run_the_script => return Ok(()),
        _ => {}
    }
    if role.is_replica {
        let message = "is a replica, and only independent primaries can vote";
        return Err(Fault::new(NodeErrorKind::Replica, message));
    }
    // The stamp passes to a replica with the data, so it does not show a failover.
    if (mode == Some("cluster") || role.way != Way::Direct) && !role.tells_info {
        let message = "its user may not run INFO, without which a failover cannot be noticed";
        return Err(Fault::new(NodeErrorKind::Auth, message));
    }
    keys.votes().map_or(Ok(()), |votes| judge_votes(role, votes))
}

/// Fails if the cluster is too small for our count of `votes`, or is in use with another.
fn judge_votes(role: &Role, votes: usize) -> Result<(), Fault> {
    // Clients with another count of votes use other hash tags, and would not see our jobs' records.
    // So they conflict with us even while they hold no lock.
    if let Some(other) = role.list_sizes.iter().find(|size| **size != votes) {
        let message = format!(
            "the cluster is in use with ?votes={other} under this key prefix, and this client has \
             ?votes={votes}. Give all clients the same count, or give this one another prefix"
        );
        return Err(Fault::new(NodeErrorKind::OtherList, message));
    } else if let Some(primaries) = role.primaries.filter(|primaries| *primaries < votes) {
        let cure = match primaries {
            3.. => "use ?votes=3",
            _ => {
                "add primaries, or leave ?votes= out and set the key prefix to a hash tag, such as {locks}:"
            }
        };
        let message = format!(
            "?votes={votes} needs as many primaries, and the cluster has {primaries}: {cure}"
        );
        return Err(Fault::new(NodeErrorKind::Unsuitable, message));
    }
    Ok(())
}
