//! Telling Redis's own errors from those of a proxy, whose server may still run the call.

use redis::Value;

use super::fault::{Fault, NodeErrorKind};

/// With these codes, Redis turns a call away before it starts the script.
const NOT_RUN: [&str; 13] = [
    "ASK",
    "BUSY",
    "CLUSTERDOWN",
    "CROSSSLOT",
    "LOADING",
    "MASTERDOWN",
    "MISCONF",
    "MOVED",
    "NOREPLICAS",
    "NOSCRIPT",
    "OOM",
    "READONLY",
    "TRYAGAIN",
];

/// Passes on the reply to a script call, unless it is an error after which the call may still run.
///
/// A proxy that gives up on its server reports an error, although the server may yet run the call.
/// Each proxy has its own words for that. So every error is taken for one of those, unless it is
/// known to be final.
pub(crate) fn final_reply(reply: Value) -> Result<Value, Fault> {
    let Value::ServerError(error) = &reply else { return Ok(reply) };
    let fault = Fault::from(error);
    let was_turned_away = NOT_RUN.contains(&error.code())
        || matches!(fault.kind, NodeErrorKind::Auth | NodeErrorKind::Unsuitable);
    // Redis names the line at which a script failed, and such a script has ended.
    let has_ended = error.details().is_some_and(|details| details.contains("user_script"));
    if was_turned_away || has_ended { Ok(reply) } else { Err(fault) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_final(error: &str) -> bool {
        final_reply(redis::parse_redis_value(format!("-{error}\r\n").as_bytes()).unwrap()).is_ok()
    }

    #[test]
    fn only_errors_that_are_known_to_be_redis_own_are_final() {
        for error in [
            "LOADING Redis is loading the dataset in memory",
            "NOSCRIPT No matching script. Please use EVAL.",
            "NOPERM this user has no permissions to access one of the keys used as arguments",
            "ERR unknown command 'EVALSHA'",
            "ERR Script killed by user with SCRIPT KILL... script: 1f, on @user_script:1.",
        ] {
            assert!(is_final(error), "{error}");
        }
        for error in ["ERR Connection timed out", "upstream failure", "ERR", "BUSYNESS"] {
            assert!(!is_final(error), "{error}");
        }
    }
}
