//! `--verbose`: what the client does, with times.

use std::time::{Duration, Instant};

use quorumlock::{Error, Observer};

use crate::connect::Connection;
use crate::exit::Failure;
use crate::nodes::Nodes;
use crate::output::{quoted, shown, trace};
use crate::quarantine::Announcer;

pub fn connect(nodes: &Nodes) -> Result<Connection, Failure> {
    Connection::open_with(nodes, |builder| {
        trace("connecting");
        match nodes.verbose {
            true => builder.observer(Tracer(Instant::now())).connect(),
            false => builder.observer(Announcer).connect(),
        }
    })
}

/// It has the time at which connecting began. Losses and nodes that go down are in the library's log.
struct Tracer(Instant);

fn seconds(span: Duration) -> String {
    format!("{:.3} s", span.as_secs_f64())
}

impl Observer for Tracer {
    fn node_up(&self, node: &str) {
        trace(format_args!(
            "connected to {}, {} after the start",
            shown(node),
            seconds(self.0.elapsed())
        ));
    }

    fn waiting(&self, _: &[u8], error: &Error) {
        // The log has the wait for a quarantine.
        if error.resumes_in().is_none() {
            trace(format_args!("waiting: {error}"));
        }
    }

    fn acquired(&self, name: &[u8], waited: Duration) {
        trace(format_args!("granted {} after {}", quoted(name), seconds(waited)));
    }

    fn renewed(&self, name: &[u8], valid_for: Duration) {
        trace(format_args!("renewed {}, which is valid for {}", quoted(name), seconds(valid_for)));
    }

    fn released(&self, name: &[u8], held: Duration) {
        trace(format_args!("released {} after {}", quoted(name), seconds(held)));
    }
}
