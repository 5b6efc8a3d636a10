//! Translates the addresses that Sentinels and clusters announce. Behind NAT or in a container,
//! those are not the ones that we can reach.

use std::fmt;
use std::net::Ipv6Addr;

use crate::format::invalid::Invalid;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct HostPort {
    pub(crate) host: String,
    pub(crate) port: u16,
}

impl HostPort {
    pub(crate) fn new(host: &str, port: u16) -> HostPort {
        HostPort { host: spelled(host), port }
    }
}

/// Spells a host in one way and without brackets, so that equal hosts compare as equal.
fn spelled(host: &str) -> String {
    let host = host.trim_start_matches('[').trim_end_matches(']');
    host.parse::<Ipv6Addr>().map_or_else(|_| host.to_ascii_lowercase(), |ip| ip.to_string())
}

impl fmt::Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(f, "[{}]:{}", self.host, self.port),
            false => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

/// One side of an entry. Without a port, it stands for every port of its host.
type Pattern = (String, Option<u16>);

/// The user's pairs of an announced address and the address at which we can reach that server.
#[derive(Default)]
pub(crate) struct AddressMap(Vec<(Pattern, Pattern)>);

impl AddressMap {
    pub(crate) fn new(pairs: &[(String, String)]) -> Result<AddressMap, Invalid> {
        let mut map = AddressMap::default();
        for (position, (announced, reachable)) in (1..).zip(pairs) {
            let refuse = |why| Invalid::new(format!("entry {position} of the address map {why}"));
            let entry = pattern(announced).zip(pattern(reachable));
            let entry = entry.ok_or_else(|| refuse("needs host:port or host on each side"))?;
            if map.0.iter().any(|earlier| earlier.0 == entry.0 && earlier.1 != entry.1) {
                return Err(refuse("contradicts an earlier one"));
            }
            map.0.push(entry);
        }
        Ok(map)
    }

    /// Returns the address to connect to for `announced`. An entry that names its port is more
    /// exact, so it wins over one for the whole host.
    pub(crate) fn reachable(&self, announced: &HostPort) -> HostPort {
        let entry =
            |port| self.0.iter().find(|(from, _)| from.0 == announced.host && from.1 == port);
        match entry(Some(announced.port)).or_else(|| entry(None)) {
            Some((_, (host, port))) => HostPort::new(host, port.unwrap_or(announced.port)),
            None => announced.clone(),
        }
    }
}

fn pattern(text: &str) -> Option<Pattern> {
    let text = text.trim();
    let is_ipv6 = |host: &str| spelled(host).parse::<Ipv6Addr>().is_ok();
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !is_ipv6(text) => (host, Some(port.parse().ok()?)),
        _ => (text, None),
    };
    let is_name = host.chars().all(|letter| letter.is_alphanumeric() || "._-".contains(letter));
    (is_ipv6(host) || (is_name && !host.is_empty())).then(|| (spelled(host), port))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn map(pairs: &[(&str, &str)]) -> Result<AddressMap, Invalid> {
        AddressMap::new(&pairs.iter().map(|&(a, b)| (a.into(), b.into())).collect::<Vec<_>>())
    }

    #[test]
    fn an_entry_with_a_port_comes_before_one_for_the_host() {
        let map = map(&[("Pod", "gate"), (" pod:1 ", "[::1]:2"), ("[FD00:0::1]", "b:3")]).unwrap();
        let reach = |host, port| map.reachable(&HostPort::new(host, port)).to_string();
        assert_eq!(
            [reach("pod", 1), reach("POD", 7), reach("fd00::1", 9), reach("other", 1)],
            ["[::1]:2", "gate:7", "b:3", "other:1"]
        );
    }

    #[test]
    fn an_entry_that_is_no_address_or_contradicts_another_is_refused() {
        for side in ["", ":1", "a:", "a:x", "a:70000", "redis://a:1", "a b"] {
            assert!(map(&[(side, "b")]).is_err() && map(&[("a", side)]).is_err(), "{side}");
        }
        assert!(map(&[("a", "b"), ("A", "c")]).is_err());
    }
}
