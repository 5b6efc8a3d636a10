//! One connection to one server, in three layers.
//!
//! | type | what it adds |
//! |---|---|
//! | `Stream` | It sends commands and parses replies, over a socket or in memory. |
//! | `Link` | It signs in, hides the password in errors, and remembers a failed read or write. |
//! | `Session` | It knows who the server is, and checks that this is still the node's primary. |

pub(crate) mod app_tls;
pub(crate) mod greeting;
pub(crate) mod handshake;
pub(crate) mod link;
pub(crate) mod progress;
mod redaction;
mod reply_limit;
pub(crate) mod session;
pub(crate) mod socket;
pub(crate) mod stream;
