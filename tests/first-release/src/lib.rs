//! This build and the first release on the same real servers: `scripts/first-release side-by-side`.
//!
//! A scenario is written once, between the releases `one` and `other`, and compiled both ways round.

#![cfg(test)]
#![allow(clippy::duplicate_mod, reason = "a file is compiled once for each release")]

mod acl;
mod support;

#[path = "."]
mod first {
    use first_release as library;
    mod release;
    pub use release::*;
}

#[path = "."]
mod this {
    use quorumlock as library;
    mod release;
    pub use release::*;
}

#[path = "scenarios"]
mod first_then_this {
    use crate::{first as one, this as other};
    #[path = "mod.rs"]
    mod scenarios;
}

#[path = "scenarios"]
mod this_then_first {
    use crate::{first as other, this as one};
    #[path = "mod.rs"]
    mod scenarios;
}
