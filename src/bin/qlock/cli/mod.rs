//! The command line. The doc comments on options are the help text, so users see any change to
//! them.

pub mod arguments;
pub mod flock;
pub mod lock;
pub mod nodes;
pub mod parse;
pub mod record;
pub mod values;
mod version;
