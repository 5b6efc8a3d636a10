//! A job that is to run, and what it finds in its environment.

use std::ffi::OsString;

use quorumlock::LockGuard;

use super::line::Order;
use crate::checkpoint::{CHECKPOINT_VARIABLE, Desk, RUN_VARIABLE};
use crate::nesting::{HELD_VARIABLE, held_around};

#[derive(Clone, Copy)]
pub struct Task<'a> {
    /// The command and its arguments.
    pub words: &'a [OsString],
    pub names: &'a [OsString],
    pub guard: &'a LockGuard,
    /// Where its checkpoints go, if it keeps a record.
    pub desk: Option<&'a Desk<'a>>,
}

impl Task<'_> {
    /// Tells a watcher what to run. A variable without a value is unset, because a job around us may have one.
    pub fn orders(&self) -> Vec<Order> {
        let Task { words, names, guard, desk } = *self;
        let variables: [(&str, Option<OsString>); 6] = [
            ("QLOCK_NAME", Some(names.join("\n".as_ref()))),
            ("QLOCK_FENCING_TOKEN", Some(guard.fencing_token().to_string().into())),
            ("QLOCK_SLOT", guard.slot().map(|slot| slot.to_string().into())),
            (HELD_VARIABLE, Some(held_around(names, guard).into())),
            (RUN_VARIABLE, desk.map(|desk| desk.ticket.clone().into())),
            (CHECKPOINT_VARIABLE, desk.and_then(|desk| desk.last).map(OsString::from)),
        ];
        let variables = variables.into_iter().map(|(name, value)| match value {
            Some(value) => Order::Variable([name.into(), value].join("=".as_ref())),
            None => Order::Variable(name.into()),
        });
        words.iter().cloned().map(Order::Word).chain(variables).collect()
    }
}
