//! What holds between the two releases, whichever of them is `one`.

mod exclusion;
mod fencing;
mod forcing;
mod handover;
mod queueing;
mod status;

use super::{one, other};
