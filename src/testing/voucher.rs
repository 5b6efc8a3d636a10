//! Telling a server that has just been started for the first time that it is new, as `qlock init` does.

use std::time::Duration;

use redis::{ConnectionLike, IntoConnectionInfo, RedisResult, cmd};
use uuid::Uuid;

use crate::format::info::{self, Info};
use crate::format::voucher::Voucher;

const TIMEOUT: Duration = Duration::from_secs(30);
/// A server has this many databases by default, and each needs a voucher of its own.
const DATABASES: u8 = 16;

/// Stores a voucher in each database. `options` are the server's, from which any password is taken.
pub(super) fn leave(address: impl IntoConnectionInfo, options: &[String]) -> RedisResult<()> {
    let mut connection = redis::Client::open(address)?.get_connection_with_timeout(TIMEOUT)?;
    connection.set_read_timeout(Some(TIMEOUT))?;
    if let Some([_, password]) = options.windows(2).rfind(|pair| pair[0] == "--requirepass") {
        cmd("AUTH").arg(password).exec(&mut connection)?;
    }
    let info = Info::read(&connection.req_packed_command(&info::ask())?, Duration::ZERO);
    let leave = Voucher::new(Uuid::new_v4(), info.as_ref()).leave();
    connection.req_packed_command(&leave)?;
    for database in 1..DATABASES {
        cmd("SELECT").arg(database).exec(&mut connection)?;
        connection.req_packed_command(&leave)?;
    }
    Ok(())
}
