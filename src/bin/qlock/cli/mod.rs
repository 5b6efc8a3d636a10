//! The command line. The doc comments on options are the help text, so a change to one shows to users.

pub mod arguments;
pub mod flock;
pub mod lock;
pub mod nodes;
pub mod parse;
pub mod record;
pub mod values;
mod version;
