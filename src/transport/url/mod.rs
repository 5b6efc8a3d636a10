//! Reads what the user wrote about the nodes: their URLs, their logins and the address map.

pub(crate) mod address;
pub(crate) mod address_map;
pub(crate) mod list;
pub(crate) mod login;
mod other_clients;
pub(crate) mod parse;
