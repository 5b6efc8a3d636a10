//! What to do about a node that cannot vote. The library's errors and `qlock doctor` both give this
//! advice.

/// A kind of trouble whose cure is known. A fault gets no advice if its own message already gives
/// the cure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Advice {
    Unreachable,
    UnknownHost,
    Announced,
    Silent,
    NotRedis,
    NoPassword,
    WrongLogin,
    Rights,
    Replica,
    Duplicate,
    ClusterDown,
    Unreplicated,
    Database,
    NoScripts,
    OutOfMemory,
    CannotSave,
    Loading,
    BusyScript,
    Overwritten,
    ServerLog,
    NoThread,
}

impl Advice {
    /// Returns the advice for the `code` that a server's error starts with.
    pub(super) fn for_code(code: &str) -> Option<Advice> {
        Some(match code {
            "NOAUTH" => Advice::NoPassword,
            "WRONGPASS" => Advice::WrongLogin,
            "READONLY" | "MASTERDOWN" => Advice::Replica,
            "CLUSTERDOWN" => Advice::ClusterDown,
            "OOM" => Advice::OutOfMemory,
            "MISCONF" => Advice::CannotSave,
            "LOADING" => Advice::Loading,
            "BUSY" => Advice::BusyScript,
            "WRONGTYPE" => Advice::Overwritten,
            _ => return None,
        })
    }

    /// Returns the advice in whole sentences.
    pub(crate) fn text(self) -> &'static str {
        match self {
            Advice::Unreachable => "Start the server, or correct its address in the URL.",
            Advice::UnknownHost => {
                "Correct the host's name in the URL, or check this machine's DNS."
            }
            Advice::Announced => {
                "Start that server. If its address is one from behind NAT or Docker, map it to one \
                 that works with address_map (--address-map)."
            }
            Advice::Silent => {
                "Check that it is running and that no firewall is in the way. If it is only slow or \
                 far away, raise node_timeout and connect_timeout (--node-timeout, --connect-timeout)."
            }
            Advice::NotRedis => "Correct the port in the URL. Redis listens on 6379 by default.",
            Advice::NoPassword => {
                "Give the password, as in redis://:PASSWORD@host:port, or with password_file \
                 (--password-file)."
            }
            Advice::WrongLogin => {
                "Check the user and the password. In a URL, any / ? # % or comma in them must be \
                 percent-encoded."
            }
            Advice::Rights => {
                "Check that the key prefix (--prefix) fits the user's ACL, and run `qlock doctor`, \
                 which names each command that the user lacks."
            }
            Advice::Replica => {
                "List an independent primary instead. To follow a failover, give a primary and its \
                 replicas as one node: redis://host:port+host:port."
            }
            Advice::Duplicate => {
                "List each server once. If these are members of one Redis Cluster, give it as one \
                 URL: redis+cluster://host:port+host:port?votes=3."
            }
            Advice::ClusterDown => {
                "Bring the cluster's missing primary back, or wait for its replica to take over."
            }
            Advice::Unreplicated => "Bring its replicas back, or lower min_replicas.",
            Advice::Database => {
                "Correct the database number at the end of the URL, or leave it out."
            }
            Advice::NoScripts => {
                "The URL must lead to Redis 6.2 or later, or Valkey, and no proxy may refuse that command."
            }
            Advice::OutOfMemory => "Free some of the server's memory, or raise its maxmemory.",
            Advice::CannotSave => "Make room on the server's disk, or let it write to its folder.",
            Advice::Loading => "Try again when the server has loaded its data.",
            Advice::BusyScript => {
                "Wait for the other program's script, or end it with SCRIPT KILL."
            }
            Advice::Overwritten => {
                "Another program has overwritten one of our keys. Stop it from writing keys that \
                 contain __quorumlock__, and then delete that key on that server."
            }
            Advice::ServerLog => "The log of the server, or of its proxy, may say why.",
            Advice::NoThread => {
                "Raise this process's limit on threads (ulimit -u, or its container's pids limit), \
                 or free some memory."
            }
        }
    }
}
