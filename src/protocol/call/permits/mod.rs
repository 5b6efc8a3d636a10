//! A semaphore's permits. A mutex needs none of this.
//!
//! A majority vote on a count of holders would admit too many: with two permits on the nodes A, B
//! and C, three holders fit on AB, BC and AC. So each permit is a numbered *slot*, and a holder needs
//! a majority on one slot. What is left to do here is to guess which slot is free.

pub(crate) mod recent;
pub(super) mod slots;
