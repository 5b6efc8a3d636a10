//! What a server's `INFO` says about its data.

use std::time::Duration;

use redis::{InfoDict, Value, cmd};

use super::fault::Fault;

/// After any of these commands, a server may lack data that it had, or have data that another
/// server had.
const UPHEAVALS: [&str; 11] = [
    "flushall",
    "flushdb",
    "swapdb",
    "restore",
    "restore-asking",
    "debug",
    "replicaof",
    "slaveof",
    "failover",
    "config|resetstat",
    // Before Redis 7, a reset of the command counts looks like any other use of this command.
    "config",
];

/// One life of one server, which begins when it starts or becomes a primary.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Incarnation {
    /// This id is new after each restart. Not every server gives it.
    pub(crate) run_id: Option<String>,
    /// This is the replication id that the server followed, if it has been a replica. The server
    /// forgets it later.
    pub(crate) followed: Option<String>,
}

/// The parts of `INFO` that show whether a server may have lost data.
#[derive(Clone, Debug)]
pub(crate) struct Info {
    pub(crate) incarnation: Incarnation,
    /// This is the latest time at which the server can have started, on its own clock.
    pub(crate) started: Option<Duration>,
    /// This is true if its scripts may pass to a replica or survive a restart, as they do before
    /// Redis 7.
    pub(crate) keeps_scripts: bool,
    /// This is its `maxmemory-policy`, if that may evict a key which has no expiry.
    pub(crate) evicts_anything_by: Option<String>,
    pub(crate) evicted_keys: Option<u64>,
    /// This is true if the server shows that it has never flushed, swapped, imported or evicted a
    /// key. Only the reply to [`ask_all`] can show that.
    pub(crate) is_untouched: bool,
}

pub(crate) fn ask() -> Vec<u8> {
    cmd("INFO").get_packed_command()
}

/// Returns the `INFO` command that also asks how often the server has run each command.
pub(crate) fn ask_all() -> Vec<u8> {
    cmd("INFO").arg("all").get_packed_command()
}

/// Passes on the reply to `INFO`, or gives `None` if the server or its proxy does not offer that
/// command. A temporary error, such as `LOADING`, is a fault instead. Otherwise we would go on
/// without `INFO`, and miss a restart that it would have shown.
pub(crate) fn accept(reply: Value) -> Result<Option<Value>, Fault> {
    let Value::ServerError(error) = &reply else { return Ok(Some(reply)) };
    let is_passing = ["BUSY", "LOADING", "MASTERDOWN", "READONLY"].contains(&error.code())
        || error
            .details()
            .is_some_and(|text| text.contains("timed out") || text.contains("timeout"));
    if is_passing { Err(Fault::from(error)) } else { Ok(None) }
}

impl Info {
    /// Reads a reply to `INFO`. Returns `None` if the server refused.
    pub(crate) fn read(reply: &Value, time: Duration) -> Option<Info> {
        Some(Info::of(&redis::from_redis_value_ref(reply).ok()?, time))
    }

    /// Reads the fields of `INFO`. `time` is the server's clock, for a server whose `INFO` does not
    /// give that.
    pub(crate) fn of(fields: &InfoDict, time: Duration) -> Info {
        let text = |field: &str| fields.get::<String>(field);
        // An id of only zeros is ignored, because a proxy that makes up `INFO` may give it for
        // every server.
        let id = |field| {
            text(field).filter(|id| {
                id.len() <= 64
                    && id.bytes().all(|digit| digit.is_ascii_alphanumeric())
                    && id.bytes().any(|digit| digit != b'0')
            })
        };
        let has_run = |command: &str| {
            text(&format!("cmdstat_{command}")).is_some_and(|calls| !calls.starts_with("calls=0,"))
        };
        // The server counts its uptime from the start of the second in which it started. The uptime
        // is negative if the clock has been set back since, and the result is then still the start
        // on the old clock.
        let seconds = fields.get("server_time_usec").map_or(time, Duration::from_micros).as_secs();
        let uptime = fields.get::<i64>("uptime_in_seconds");
        let started =
            uptime.map(|uptime| seconds.saturating_add_signed(1_i64.saturating_sub(uptime)));
        let major = text("redis_version").and_then(|text| text.split('.').next()?.parse().ok());
        let (policy, limit) = (text("maxmemory_policy"), fields.get::<u64>("maxmemory"));
        let evicted_keys = fields.get("evicted_keys");
        Info {
            incarnation: Incarnation { run_id: id("run_id"), followed: id("master_replid2") },
            started: started.map(Duration::from_secs),
            keeps_scripts: major.is_some_and(|major: u32| major < 7),
            evicts_anything_by: policy
                .filter(|name| name.starts_with("allkeys") && limit != Some(0)),
            evicted_keys,
            is_untouched: evicted_keys == Some(0)
                && has_run("eval")
                && !UPHEAVALS.into_iter().any(has_run),
        }
    }
}

impl Incarnation {
    /// Returns whether the server is known to have restarted or become a primary since `earlier`.
    pub(crate) fn has_replaced(&self, earlier: &Incarnation) -> bool {
        let is_known = self.run_id.is_some() && earlier.run_id.is_some();
        let was_promoted = self.followed.is_some() && self.followed != earlier.followed;
        is_known && (self.run_id != earlier.run_id || was_promoted)
    }

    pub(super) fn write(&self) -> String {
        [&self.run_id, &self.followed].map(|id| id.as_deref().unwrap_or("-")).join(" ")
    }

    pub(super) fn parse(run_id: &str, followed: &str) -> Incarnation {
        let id = |word: &str| (word != "-").then(|| word.to_owned());
        Incarnation { run_id: id(run_id), followed: id(followed) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn info(lines: &str) -> Info {
        let text = format!("run_id:abc\nevicted_keys:0\ncmdstat_eval:calls=1,usec=9\n{lines}");
        Info::read(&Value::BulkString(text.into_bytes()), Duration::from_millis(100_500)).unwrap()
    }

    #[test]
    fn a_server_is_untouched_until_something_may_have_removed_a_key() {
        assert!(info("").is_untouched);
        assert!(info("cmdstat_flushall:calls=0,usec=0,rejected_calls=1").is_untouched);
        for line in ["cmdstat_flushdb:calls=1,usec=1", "cmdstat_swapdb:calls=2,", "evicted_keys:1"]
        {
            assert!(!info(line).is_untouched, "{line}");
        }
    }

    #[test]
    fn a_start_is_never_taken_for_earlier_than_it_was() {
        assert_eq!(info("uptime_in_seconds:40").started, Some(Duration::from_secs(61)));
        assert_eq!(info("uptime_in_seconds:-5").started, Some(Duration::from_secs(106)));
    }

    #[test]
    fn a_server_without_a_memory_limit_evicts_nothing() {
        let policy = |limit| info(&format!("maxmemory_policy:allkeys-lru\nmaxmemory:{limit}"));
        assert_eq!([0, 1].map(|limit| policy(limit).evicts_anything_by.is_some()), [false, true]);
    }
}
