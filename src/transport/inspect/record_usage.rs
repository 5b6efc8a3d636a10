//! Measures how much room the jobs' records take on one server.

use crate::format::fault::Fault;
use crate::format::keys::Keys;
use crate::transport::connection::link::Link;

/// Only this many fields of the hash are read, to bound the time. The rest are assumed to be
/// similar.
const SAMPLE: u64 = 50_000;

/// How much room the jobs' records take on a node. If the node's hash has more than 50,000 fields,
/// this is estimated from a sample.
///
/// Records that only an earlier release has read are left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RecordUsage {
    count: u64,
    bytes: u64,
}

impl RecordUsage {
    /// How many jobs have a record.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The bytes of their names and texts. A server needs some more to store them.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }
}

pub(crate) fn measure(link: &mut Link, keys: &Keys) -> Result<RecordUsage, Fault> {
    // Without the right to `HLEN` a sample cannot be scaled up, so the whole hash is read.
    let size: Option<u64> = match link.query(redis::cmd("HLEN").arg(keys.hash())) {
        Err(_) if !link.broken => None,
        size => Some(size?),
    };
    let (mut cursor, mut seen, mut usage) = (0_u64, 0, RecordUsage::default());
    loop {
        let page: Vec<(Vec<u8>, Vec<u8>)>;
        (cursor, page) =
            link.query(redis::cmd("HSCAN").arg(keys.hash()).arg(cursor).arg("COUNT").arg(1000))?;
        seen += page.len() as u64;
        for (field, text) in page.iter().filter(|(field, _)| field.starts_with(b"runs:")) {
            usage.count += 1;
            usage.bytes += (field.len() + text.len()) as u64;
        }
        if cursor == 0 {
            return Ok(usage);
        } else if let Some(size) = size.filter(|_| seen >= SAMPLE) {
            let scaled = |part: u64| part.saturating_mul(size) / seen;
            return Ok(RecordUsage { count: scaled(usage.count), bytes: scaled(usage.bytes) });
        }
    }
}
