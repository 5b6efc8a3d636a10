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
                "is part of a Redis Cluster, where all our keys must share a slot: {USE_A_HASH_TAG}"
            ));
        }
        Some("standalone") if role.way == Way::Cluster => {
            return unsuitable(
                "is not part of a Redis Cluster: give each independent server as a redis:// URL of its own",
            );
        }
        // Its refusal of the script says more, or points to the member of its cluster that has our keys.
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
    Ok(())
}
