//! Telling a user at a terminal who holds the lock that `qlock` is waiting for.

use std::ffi::OsString;
use std::time::Duration;

use crossbeam_channel::{Sender, bounded};
use quorumlock::Client;

use crate::output::lock_text::describe_holder;
use crate::output::{note, printable};
use crate::system::threads::spawn_detached;

/// A wait that is shorter than this needs no explanation.
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LATER_PAUSE: Duration = Duration::from_secs(2);

/// Says who holds the lock, and again whenever that changes, until the result is dropped.
pub fn note_holders(client: &Client, names: &[OsString]) -> Sender<()> {
    let (client, names) = (client.clone(), names.to_vec());
    let (waiting, over) = bounded::<()>(0);
    let is_waiting_after =
        move |pause| over.recv_timeout(pause).is_err_and(|error| error.is_timeout());
    let _ = spawn_detached(move || {
        let (mut pause, mut last_obstacle) = (FIRST_PAUSE, String::new());
        while is_waiting_after(pause) {
            pause = LATER_PAUSE;
            let Some((obstacle, message)) = find_obstacle(&client, &names) else { continue };
            // Asking the nodes takes time, so the job may have started by now.
            if obstacle != last_obstacle && is_waiting_after(Duration::ZERO) {
                note(message);
            }
            last_obstacle = obstacle;
        }
    });
    waiting
}

/// Finds what keeps us from the lock, which is a holder or an outage. It returns a key that stays
/// the same as long as that obstacle does, and a message for the user.
fn find_obstacle(client: &Client, names: &[OsString]) -> Option<(String, String)> {
    for name in names {
        let status = match client.status(name.as_encoded_bytes()) {
            Ok(status) if status.is_held() => status,
            Ok(_) => continue,
            Err(error) => return Some(("the nodes".into(), format!("waiting: {error}"))),
        };
        let (holder, name) = (&status.holders()[0], printable(status.name()));
        let others = match status.holders().len() - 1 {
            0 => String::new(),
            count => format!(", and by {count} more"),
        };
        let message =
            format!("waiting for \"{name}\": held by {}{others}", describe_holder(holder));
        return Some((format!("{name}{:?}", holder.id()), message));
    }
    None
}
