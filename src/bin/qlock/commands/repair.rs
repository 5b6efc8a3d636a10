//! `repair` copies to each node what it lacks, and shows how much that was.

use quorumlock::NodeRepair;
use serde_json::{Value, json};

use crate::cli::nodes::NodeOptions;
use crate::client::connect::connect;
use crate::exit::{Exit, Failure, UNAVAILABLE};
use crate::output::{self, print, table};

pub fn repair(nodes: &NodeOptions, as_json: bool) -> Exit {
    let repair = connect(nodes)?.repair()?;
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
    if as_json {
        let nodes: Value = each.map(fields).collect();
        print(output::json(&json!({ "complete": repair.is_complete(), "nodes": nodes })))?;
    } else {
        print(table(["NODE", "LOCKS", "COUNTERS", "RECORDS", "STATE"], each.map(row).collect()))?;
    }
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
