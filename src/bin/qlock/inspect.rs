//! `status`, `list` and `break`.

use std::ffi::OsStr;
use std::time::{Duration, SystemTime};

use quorumlock::{Holder, Mode, NodeStatus, Status, Waiter};
use serde_json::{Value, json};

use crate::args::View;
use crate::connect::Connection;
use crate::exit::{BUSY, Exit, Failure};
use crate::nodes::Nodes;
use crate::output::{self, or_dash, print, shown, span, table};

pub fn status(nodes: &Nodes, name: &OsStr, view: &View) -> Exit {
    let status = Connection::open(nodes)?.0.status(name.as_encoded_bytes())?;
    let status = Some(&status).filter(|status| is_old_enough(status, view));
    print(match view.json {
        true => output::json(&status.map_or(Value::Null, status_json)),
        false => status.map(status_text).unwrap_or_default(),
    })
}

pub fn list(nodes: &Nodes, pattern: &OsStr, view: &View) -> Exit {
    let mut locks = Connection::open(nodes)?.0.scan(pattern.as_encoded_bytes(), |_| ())?;
    locks.retain(|status| is_old_enough(status, view));
    print(match view.json {
        true => output::json(&locks.iter().map(status_json).collect()),
        // A cron job that looks for stuck locks sends mail only when it finds one.
        false if locks.is_empty() => String::new(),
        false => holder_table(&locks),
    })
}

pub fn force(nodes: &Nodes, name: &OsStr, if_holder: Option<String>, now: bool) -> Exit {
    let Connection(client) = &Connection::open(nodes)?;
    let release = client.force_release(name.as_encoded_bytes());
    let release = if_holder.iter().fold(release, |release, id| release.if_holder(id));
    let ended = if now { release.now() } else { release }.run()?;

    let quoted = format!("\"{}\"", shown(name.as_encoded_bytes()));
    if ended.is_empty() {
        return match client.status(name.as_encoded_bytes())?.holders().first() {
            Some(other) => Err(Failure::new(
                BUSY,
                format!("{quoted} was left alone: it is held by {}", described(other)),
            )),
            None => print(format!("{quoted} is not held\n")),
        };
    }
    let line = |holder: &Holder| {
        let sequel = match holder.expires_in() {
            Some(left) if !now => format!(
                "it is free when the holder notices, in {} at the latest",
                span(left + Duration::from_secs(1))
            ),
            _ => "it is free now, and the holder may still be at work".into(),
        };
        format!("broke {quoted}, held by {}: {sequel}\n", described(holder))
    };
    print(ended.iter().map(line).collect::<String>())
}

fn age(holder: &Holder) -> Option<Duration> {
    holder.since().map(|since| since.elapsed().unwrap_or_default())
}

fn is_old_enough(status: &Status, view: &View) -> bool {
    view.older_than
        .is_none_or(|least| status.holders().iter().filter_map(age).any(|age| age > least))
}

fn who(holder: &Holder) -> String {
    let (Some(pid), Some(host)) = (holder.pid(), holder.host()) else {
        return if holder.is_foreign() { "another program" } else { "several" }.into();
    };
    let label = holder.label().map(|label| format!(" ({label})")).unwrap_or_default();
    shown(format!("pid {pid} on {host}{label}"))
}

/// Who it is, and for how long it has held the lock.
pub fn described(holder: &Holder) -> String {
    who(holder) + &age(holder).map(|age| format!(" for {}", span(age))).unwrap_or_default()
}

fn left(holder: &Holder) -> String {
    holder.expires_in().map_or("for ever".into(), span)
}

fn mode(mode: Mode) -> (&'static str, Option<u16>) {
    match mode {
        Mode::Read => ("shared", None),
        Mode::Permit(permits) => ("permit", Some(permits)),
        _ => ("exclusive", None),
    }
}

fn mode_text(of: Mode) -> String {
    match mode(of) {
        (_, Some(permits)) => format!("1 of {permits}"),
        (word, None) => word.into(),
    }
}

/// Beside a holder, a key on a minority is most likely a waiter's passing grant.
fn shown_holders(status: &Status) -> &[Holder] {
    if status.is_held() { status.holders() } else { status.leftovers() }
}

fn holder_table(locks: &[Status]) -> String {
    let row = |status: &Status, holder: &Holder| {
        [
            shown(status.name()),
            who(holder) + if status.holders().contains(holder) { "" } else { ", left over" },
            mode_text(holder.mode()),
            or_dash(age(holder).map(span)),
            left(holder),
            status.waiters().len().to_string(),
            format!("{}/{}", status.nodes_of(holder).len(), status.nodes().len()),
            or_dash(holder.id()),
        ]
    };
    let rows = locks
        .iter()
        .flat_map(|status| shown_holders(status).iter().map(move |holder| row(status, holder)));
    table(["NAME", "HOLDER", "MODE", "AGE", "LEFT", "WAITERS", "NODES", "ID"], rows.collect())
}

fn status_text(status: &Status) -> String {
    let mut parts = vec![match status.is_held() {
        true => holder_table(std::slice::from_ref(status)),
        false => format!("\"{}\" is free\n", shown(status.name())),
    }];
    if !status.waiters().is_empty() {
        let row = |(turn, waiter): (usize, &Waiter)| {
            [turn.to_string(), waiter.to_string(), mode_text(waiter.mode())]
        };
        parts.push(table(
            ["TURN", "WAITER", "MODE"],
            (1..).zip(status.waiters()).map(row).collect(),
        ));
    }
    let row = |node: &NodeStatus| {
        let view = match (node.error(), node.holders()) {
            (Some(error), _) => format!("no answer: {}", error.cause()),
            (None, []) => "free".into(),
            (None, [holder]) => format!("{}, {} left", who(holder), left(holder)),
            (None, holders) => format!("{} holders", holders.len()),
        };
        [node.node().to_owned(), view]
    };
    parts.push(table(["NODE", "VIEW"], status.nodes().iter().map(row).collect()));
    parts.join("\n")
}

fn holder_json(holder: &Holder) -> Value {
    let (mode, permits) = mode(holder.mode());
    let since = holder.since().and_then(|since| since.duration_since(SystemTime::UNIX_EPOCH).ok());
    let millis =
        |span: Option<Duration>| span.and_then(|span| u64::try_from(span.as_millis()).ok());
    json!({
        "id": holder.id(), "foreign": holder.is_foreign(), "mode": mode, "permits": permits,
        "host": holder.host(), "pid": holder.pid(), "label": holder.label(),
        "since_ms": millis(since), "age_ms": millis(age(holder)), "expires_in_ms": millis(holder.expires_in()),
    })
}

fn status_json(status: &Status) -> Value {
    let holders = |holders: &[Holder]| holders.iter().map(holder_json).collect::<Value>();
    let waiter = |waiter: &Waiter| {
        let (mode, permits) = mode(waiter.mode());
        json!({ "mode": mode, "permits": permits, "host": waiter.host(), "pid": waiter.pid(), "label": waiter.label() })
    };
    let node = |node: &NodeStatus| json!({ "node": node.node(), "error": node.error().map(|error| error.cause()), "holders": holders(node.holders()) });
    let hex = || status.name().iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let mut fields = json!({
        "name": String::from_utf8_lossy(status.name()),
        "name_hex": str::from_utf8(status.name()).is_err().then(hex),
        "held": status.is_held(),
        "holders": holders(status.holders()),
        "waiters": status.waiters().iter().map(waiter).collect::<Value>(),
        "nodes": status.nodes().iter().map(node).collect::<Value>(),
    });
    if !status.is_held() && !status.leftovers().is_empty() {
        fields["leftovers"] = holders(status.leftovers());
    }
    fields
}
