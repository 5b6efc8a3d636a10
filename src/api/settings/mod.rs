//! A client's settings as plain values, from the environment, a configuration file or flags.

mod building;
#[cfg(feature = "serde")]
mod deserializing;
mod environment;
pub(crate) mod fields;
pub(super) mod text;
