//! Describing locks and their holders in sentences and tables.

use quorumlock::{Holder, Mode, NodeStatus, Status, Waiter};

use super::{age, or_dash, printable, quoted, short_duration, table};

fn who(holder: &Holder) -> String {
    let (Some(pid), Some(host)) = (holder.pid(), holder.host()) else {
        return if holder.is_foreign() { "another program" } else { "several" }.into();
    };
    let label = holder.label().map(|label| format!(" ({label})")).unwrap_or_default();
    printable(format!("pid {pid} on {host}{label}"))
}

/// Says who the holder is, and for how long it has held the lock.
pub fn describe_holder(holder: &Holder) -> String {
    let program = holder.program().map(|program| format!(", running {}", printable(program)));
    let age = holder.since().map(|since| format!(" for {}", short_duration(age(since))));
    who(holder) + &program.unwrap_or_default() + &age.unwrap_or_default()
}

/// Says what is unusual about a holder, if anything.
pub fn holder_state(status: &Status, holder: &Holder) -> Option<String> {
    if !status.holders().contains(holder) {
        Some("left over".into())
    } else if holder.is_min_hold_mark() {
        Some("ended, min-hold".into())
    } else if let Some(reason) = holder.break_reason() {
        Some(format!("broken: {}", printable(reason)))
    } else {
        holder.is_broken().then(|| "broken".into())
    }
}

fn time_left(holder: &Holder) -> String {
    holder.expires_in().map_or("for ever".into(), short_duration)
}

pub fn mode_and_permits(mode: Mode) -> (&'static str, Option<u16>) {
    match mode {
        Mode::Read => ("shared", None),
        Mode::Permit(permits) => ("permit", Some(permits)),
        _ => ("exclusive", None),
    }
}

fn mode_text(of: Mode) -> String {
    match mode_and_permits(of) {
        (_, Some(permits)) => format!("1 of {permits}"),
        (word, None) => word.into(),
    }
}

/// Returns the holders to list. Leftovers, which are keys that only a minority of the nodes has,
/// are listed only if the lock is free. While it is held, they are most likely grants to a waiter
/// that is about to give them back.
fn shown_holders(status: &Status) -> &[Holder] {
    if status.is_held() { status.holders() } else { status.leftovers() }
}

pub fn holders_table(locks: &[Status]) -> String {
    let row = |status: &Status, holder: &Holder| {
        [
            printable(status.name()),
            who(holder),
            or_dash(holder.program()),
            mode_text(holder.mode()),
            or_dash(holder.since().map(age).map(short_duration)),
            time_left(holder),
            status.waiters().len().to_string(),
            format!("{}/{}", status.nodes_of(holder).len(), status.nodes().len()),
            or_dash(holder.fencing_token()),
            or_dash(holder.id()),
            holder_state(status, holder).unwrap_or("held".into()),
        ]
    };
    let rows = locks
        .iter()
        .flat_map(|status| shown_holders(status).iter().map(move |holder| row(status, holder)));
    table(
        [
            "NAME", "HOLDER", "PROGRAM", "MODE", "AGE", "LEFT", "WAITERS", "NODES", "TOKEN", "ID",
            "STATE",
        ],
        rows.collect(),
    )
}

pub fn status(status: &Status) -> String {
    let mut parts = vec![match status.is_held() {
        true => holders_table(std::slice::from_ref(status)),
        false => format!("{} is free\n", quoted(status.name())),
    }];
    if !status.waiters().is_empty() {
        let row = |(turn, waiter): (usize, &Waiter)| {
            [
                turn.to_string(),
                waiter.to_string(),
                mode_text(waiter.mode()),
                or_dash(waiter.since().map(age).map(short_duration)),
            ]
        };
        parts.push(table(
            ["TURN", "WAITER", "MODE", "WAITED"],
            (1..).zip(status.waiters()).map(row).collect(),
        ));
    }
    let row = |node: &NodeStatus| {
        let view = match (node.error(), node.holders()) {
            (Some(error), _) => format!("no answer: {}", error.cause()),
            (None, []) => "free".into(),
            (None, [holder]) => format!("{}, {} left", who(holder), time_left(holder)),
            (None, holders) => format!("{} holders", holders.len()),
        };
        [node.node().to_owned(), view]
    };
    parts.push(table(["NODE", "VIEW"], status.nodes().iter().map(row).collect()));
    parts.join("\n")
}

/// Says on one line what [`status`] says in tables.
pub fn line(status: &Status) -> String {
    let holder = |holder: &Holder| {
        let token = holder.fencing_token().map(|token| format!("token {token}"));
        let parts = [Some(describe_holder(holder)), token, holder_state(status, holder)];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    };
    let holders: Vec<_> = status.holders().iter().map(holder).collect();
    let mut parts = vec![match status.is_held() {
        true => format!("{} is held by {}", quoted(status.name()), holders.join("; and by ")),
        false => format!("{} is free", quoted(status.name())),
    }];
    if !status.waiters().is_empty() {
        parts.push(format!("{} waiting", status.waiters().len()));
    }
    let silent = status.nodes().iter().filter(|node| node.error().is_some());
    parts.extend(silent.map(|node| format!("no answer from {}", printable(node.node()))));
    parts.join("; ")
}
