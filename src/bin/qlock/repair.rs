//! `repair`.

use quorumlock::NodeRepair;
use serde_json::{Value, json};

use crate::exit::{Exit, Failure, UNAVAILABLE};
use crate::nodes::Nodes;
use crate::output::{self, print, table};
use crate::trace::connect;

pub fn repair(nodes: &Nodes, as_json: bool) -> Exit {
    let repair = connect(nodes)?.0.repair()?;
    let fields = |node: &NodeRepair| {
        json!({
            "node": node.node(), "error": node.error().map(|error| error.cause()),
            "locks": node.locks(), "counters": node.counters(), "records": node.records(),
        })
    };
    let row = |node: &NodeRepair| {
        let [locks, counters, records] =
            [node.locks(), node.counters(), node.records()].map(|count| count.to_string());
        let state = node.error().map_or("up to date", |error| error.cause());
        [node.node().into(), locks, counters, records, state.into()]
    };
    let each = repair.nodes().iter();
    print(match as_json {
        true => output::json(
            &json!({ "complete": repair.is_complete(), "nodes": each.map(fields).collect::<Value>() }),
        ),
        false => table(["NODE", "LOCKS", "COUNTERS", "RECORDS", "STATE"], each.map(row).collect()),
    })?;
    match repair.nodes().iter().find_map(NodeRepair::error) {
        None => Ok(0),
        Some(error) => Err(Failure::new(
            UNAVAILABLE,
            format!(
                "not every node is up to date, so restart no other yet: {error}. {}",
                error.advice().unwrap_or("Run repair again when that is cured.")
            ),
        )),
    }
}
