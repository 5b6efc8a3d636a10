//! Which errors the faults account for. Nothing here does I/O or reads a clock.

use std::ops::Range;

use crate::cluster;
use crate::history::{Failed, Fault, History, SECOND, Victim};
use crate::worker::QUARANTINE;

/// How long a client may take to find a node up again and to hear of a lock that it lost meanwhile.
const RECONNECTING: u64 = 2 * SECOND;
/// A client may see a restart only when another fault ends, so a quarantine can follow any of them.
pub const AFTERMATH: u64 = QUARANTINE.as_micros() as u64 + RECONNECTING;

/// What is wrong with this error, unless something in the history accounts for it.
pub fn objection(history: &History, error: &Failed) -> Option<String> {
    if let Some((node, kind)) = error.nodes.iter().find(|cause| !can_happen(history, error, cause))
    {
        return Some(format!("no fault gives node {node} the error {kind}"));
    }
    match &*error.kind {
        "Busy" => None,
        "Unavailable" | "Lost" => {
            let has_lapsed = error.lease_end.is_some_and(|end| end <= error.time.end);
            let is_explained =
                has_lapsed || was_struck(history, error) || was_starved(history, error);
            (!is_explained).then(|| "no fault was at work".to_owned())
        }
        kind => Some(format!("no fault gives the error {kind}")),
    }
}

fn can_happen(history: &History, error: &Failed, (node, kind): &(usize, String)) -> bool {
    let has_had = |kinds: &[&str]| {
        history.faults.iter().any(|fault| {
            kinds.contains(&fault.kind)
                && fault.victims.contains(&Victim::Node(*node))
                && fault.time.start <= error.time.end
        })
    };
    // A read with a timeout fails when its process is stopped and continued, and that costs its connection.
    let broke_a_read = |fault: &Fault| {
        fault.kind == "pause"
            && fault.victims.contains(&Victim::Worker(error.worker))
            && reaches(&fault.time, RECONNECTING, error)
    };
    match &**kind {
        "Disconnected" if history.faults.iter().any(broke_a_read) => true,
        // This is also said of a healthy node that had not answered when the others had decided.
        "Timeout" => true,
        // A cluster's members refuse a slot that is moving, or whose primary is missing.
        "Unreachable" | "Disconnected" | "Restarted" | "Server" | "Replica"
            if has_had(&cluster::KINDS) =>
        {
            true
        }
        "Unreachable" | "Disconnected" => has_had(&["kill", "restart"]),
        "Restarted" => has_had(&["kill", "restart", "flush", "full eviction"]),
        _ => false,
    }
}

fn was_struck(history: &History, error: &Failed) -> bool {
    history.faults.iter().any(|fault| {
        let can_harm = match fault.kind {
            "script flush" | "eviction" | "clock step" => false,
            "pause" => fault.victims.contains(&Victim::Worker(error.worker)),
            _ => true,
        };
        can_harm && reaches(&fault.time, AFTERMATH, error)
    })
}

fn was_starved(history: &History, error: &Failed) -> bool {
    history.starved.iter().any(|starved| {
        starved.worker.is_none_or(|worker| worker == error.worker)
            && reaches(&starved.time, RECONNECTING, error)
    })
}

fn reaches(cause: &Range<u64>, aftermath: u64, error: &Failed) -> bool {
    cause.start <= error.time.end && error.time.start <= cause.end + aftermath
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::Starved;

    const STRIKE: Range<u64> = 10 * SECOND..11 * SECOND;

    /// An error of client 0, in a call that took no time.
    fn error(kind: &str, at: u64) -> Failed {
        Failed {
            worker: 0,
            time: at..at,
            lease_end: None,
            kind: kind.into(),
            nodes: Vec::new(),
            message: String::new(),
        }
    }

    fn struck(kind: &'static str, victim: Victim) -> History {
        let fault = Fault { kind, victims: vec![victim], time: STRIKE };
        History { faults: vec![fault], ..History::default() }
    }

    fn explains(history: &History, error: &Failed) -> bool {
        objection(history, error).is_none()
    }

    #[test]
    fn a_fault_explains_errors_from_its_start_to_the_end_of_its_aftermath() {
        let (history, last) = (struck("freeze", Victim::Node(1)), STRIKE.end + AFTERMATH);
        for kind in ["Unavailable", "Lost"] {
            let times = [STRIKE.start - 1, STRIKE.start, last, last + 1];
            let verdicts = times.map(|at| explains(&history, &error(kind, at)));
            assert_eq!(verdicts, [false, true, true, false]);
            assert!(explains(&history, &Failed { time: 0..2 * last, ..error(kind, 0) }));
        }
    }

    #[test]
    fn a_lost_script_or_key_or_another_clients_pause_explains_nothing() {
        let lost = error("Lost", STRIKE.end);
        assert!(explains(&struck("pause", Victim::Worker(0)), &lost));
        assert!(!explains(&struck("pause", Victim::Worker(1)), &lost));
        for kind in ["script flush", "eviction", "clock step"] {
            assert!(!explains(&struck(kind, Victim::Node(1)), &lost));
        }
    }

    #[test]
    fn a_clients_own_pause_explains_a_closed_connection_for_a_while() {
        let explained = |worker, at| {
            let error = Failed { nodes: vec![(1, "Disconnected".into())], ..error("Busy", at) };
            explains(&struck("pause", Victim::Worker(worker)), &error)
        };
        let last = STRIKE.end + RECONNECTING;
        assert!(explained(0, last) && !explained(0, last + 1) && !explained(1, last));
    }

    #[test]
    fn a_lease_that_nothing_renews_explains_a_loss_once_it_is_over() {
        let lost = |at| Failed { lease_end: Some(50), ..error("Lost", at) };
        assert_eq!([49, 50].map(|at| explains(&History::default(), &lost(at))), [false, true]);
    }

    #[test]
    fn starvation_of_the_client_or_the_links_explains_errors_for_a_while() {
        let explained = |worker, at| {
            let starved = vec![Starved { worker, time: STRIKE }];
            explains(&History { starved, ..History::default() }, &error("Unavailable", at))
        };
        let last = STRIKE.end + RECONNECTING;
        assert!(explained(Some(0), last) && explained(None, last));
        assert!(!explained(Some(1), last) && !explained(Some(0), last + 1));
    }

    #[test]
    fn busy_needs_no_fault_and_none_explains_a_cancellation_or_a_bad_setting() {
        assert!(explains(&History::default(), &error("Busy", 0)));
        for kind in ["Cancelled", "Config"] {
            assert!(!explains(&struck("kill", Victim::Node(1)), &error(kind, STRIKE.end)));
        }
    }

    #[test]
    fn a_nodes_error_must_be_one_that_its_faults_can_cause() {
        let explained = |fault, node, cause: &str, at| {
            let error = Failed { nodes: vec![(node, cause.into())], ..error("Busy", at) };
            explains(&struck(fault, Victim::Node(1)), &error)
        };
        assert!(explained("freeze", 2, "Timeout", STRIKE.end));
        for cause in ["Unreachable", "Disconnected", "Restarted"] {
            assert!(explained("kill", 1, cause, STRIKE.end));
            assert!(explained("restart", 1, cause, STRIKE.end));
            assert!(!explained("kill", 1, cause, STRIKE.start - 1));
            assert!(!explained("kill", 2, cause, STRIKE.end));
            assert!(!explained("freeze", 1, cause, STRIKE.end));
        }
        for cause in ["Auth", "Server", "Duplicate", "Overloaded", "Protocol"] {
            assert!(!explained("kill", 1, cause, STRIKE.end));
        }
    }
}
