//! Describing locks as JSON. Programs depend on it, so fields are only ever added.

use quorumlock::{Holder, NodeStatus, Status, Waiter};
use serde_json::{Value, json};

use super::lock_text::mode_and_permits;
use super::{age, hex_unless_text, millis, unix_millis};

/// Adds the `extra` fields, but leaves out those that are `null` or `false` unless `full` is set.
fn with_extra(mut fields: Value, extra: Value, full: bool) -> Value {
    for (name, value) in extra.as_object().into_iter().flatten() {
        if full || !matches!(value, Value::Null | Value::Bool(false)) {
            fields[name] = value.clone();
        }
    }
    fields
}

fn holder(holder: &Holder, full: bool) -> Value {
    let (mode, permits) = mode_and_permits(holder.mode());
    let fields = json!({
        "id": holder.id(), "foreign": holder.is_foreign(), "mode": mode, "permits": permits,
        "host": holder.host(), "pid": holder.pid(), "label": holder.label(),
        "since_ms": holder.since().map(unix_millis), "age_ms": holder.since().map(age).map(millis),
        "expires_in_ms": holder.expires_in().map(millis),
    });
    let extra = json!({
        "program": holder.program(), "fencing_token": holder.fencing_token(),
        "min_hold_mark": holder.is_min_hold_mark(),
        "broken": holder.is_broken(), "break_reason": holder.break_reason(),
    });
    with_extra(fields, extra, full)
}

fn waiter(waiter: &Waiter, full: bool) -> Value {
    let (mode, permits) = mode_and_permits(waiter.mode());
    let since = if full { waiter.since() } else { None };
    let fields = json!({
        "mode": mode, "permits": permits,
        "host": waiter.host(), "pid": waiter.pid(), "label": waiter.label(),
    });
    let extra =
        json!({ "since_ms": since.map(unix_millis), "waited_ms": since.map(age).map(millis) });
    with_extra(fields, extra, full)
}

pub fn status(status: &Status, full: bool) -> Value {
    let holders =
        |holders: &[Holder]| holders.iter().map(|one| holder(one, full)).collect::<Value>();
    let node = |node: &NodeStatus| {
        let error = node.error().map(|error| error.cause());
        json!({ "node": node.node(), "error": error, "holders": holders(node.holders()) })
    };
    let fields = json!({
        "name": String::from_utf8_lossy(status.name()),
        "name_hex": hex_unless_text(status.name()),
        "held": status.is_held(),
        "holders": holders(status.holders()),
        "waiters": status.waiters().iter().map(|one| waiter(one, full)).collect::<Value>(),
        "nodes": status.nodes().iter().map(node).collect::<Value>(),
    });
    let has_leftovers = !status.is_held() && !status.leftovers().is_empty();
    with_extra(
        fields,
        json!({ "leftovers": has_leftovers.then(|| holders(status.leftovers())) }),
        full,
    )
}
