//! What users see: the client and its builder, the kinds of lock, and guards.

#[macro_use]
pub(crate) mod locks;

pub(crate) mod builder;
pub(crate) mod client;
pub(crate) mod credentials;
mod diagnosis;
pub(crate) mod election;
mod files;
pub(crate) mod force;
pub(crate) mod guard;
mod handle;
mod nodes;
pub(crate) mod once;
mod operate;
mod password_command;
pub(crate) mod publish;
pub mod retry;
pub(crate) mod settings;
pub(crate) mod watch;
