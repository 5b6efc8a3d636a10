//! Whether a node's vote counts. It does not if the node may have forgotten locks, or if clients
//! with another list of nodes use it.
//!
//! | file | its job |
//! |---|---|
//! | `meeting.rs` | Reading a node's papers, and putting them in order. Start here. |
//! | `age.rs` | Working out from the papers when the node may have lost its data |
//! | `known.rs` | Keeping what the lanes have found, for the whole client |
//! | `data.rs` | Deciding from that whether a vote is in quarantine |
//! | `lists.rs` | Noticing lists of nodes that conflict |

pub(crate) mod age;
pub(crate) mod data;
pub(crate) mod known;
pub(crate) mod lists;
pub(super) mod meeting;
