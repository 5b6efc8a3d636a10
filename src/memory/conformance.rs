//! The memory server against a real one: the same requests give the same replies, keys and messages.

mod batches;
mod commands;
mod contents;
mod dialect;
mod lua;
mod pair;
