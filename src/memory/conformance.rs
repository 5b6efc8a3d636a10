//! Tests that the memory server behaves as a real one does: the same requests must give the same
//! replies, keys and messages.

mod batches;
mod commands;
mod contents;
mod dialect;
mod lua;
mod pair;
