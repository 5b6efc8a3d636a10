//! Reading node URLs. A message never quotes one, because any part of a bad URL may be a password.

use std::fmt;
use std::sync::Arc;

use redis::io::tcp::TcpSettings;
use redis::{ConnectionAddr, ConnectionInfo, IntoConnectionInfo, RedisConnectionInfo};

use super::set::MOST_NODES;
use crate::error::Error;
use crate::text::printable;

const FORM: &str = "expected redis://[user:password@]host[:port][/database], rediss://…, \
    unix:///path or host:port, with any / ? # % , or space in a password percent-encoded";

/// Text that `Debug` does not show.
#[derive(Clone)]
pub(crate) struct Secret<T = String>(pub(crate) T);

impl<T> fmt::Debug for Secret<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<hidden>")
    }
}

/// Where one node is, and how to sign in to it.
#[derive(Clone, Debug)]
pub(crate) struct Address {
    /// `host:port`, or a socket's path.
    pub(crate) name: Arc<str>,
    /// The transport alone: signing in and choosing the database are part of our own greeting.
    pub(crate) transport: ConnectionInfo,
    pub(crate) database: i64,
    /// Hidden too: in `redis://word@host`, the word is often meant as the password.
    pub(crate) username: Option<Secret>,
    pub(crate) password: Option<Secret>,
}

/// Splits a list of URLs at commas and line ends. A `#` that starts a word starts a comment.
pub(crate) fn split_list(list: &str) -> impl Iterator<Item = &str> {
    let lines = list.split(['\r', '\n']).map(trim).map(|line| {
        let starts_word = |at: &usize| *at == 0 || line[..*at].ends_with(char::is_whitespace);
        line.match_indices('#').map(|(at, _)| at).find(starts_word).map_or(line, |at| &line[..at])
    });
    lines.flat_map(|line| line.split(',')).map(trim).filter(|url| !url.is_empty())
}

fn trim(url: &str) -> &str {
    url.trim_start_matches('\u{feff}').trim()
}

/// Reads the URLs of all nodes.
pub(crate) fn parse_all(urls: &[Secret]) -> Result<Vec<Address>, Error> {
    let count = urls.len();
    if count == 0 {
        return Err(Error::config("no nodes were given: list the URL of each Redis server"));
    }
    if count > MOST_NODES {
        return Err(Error::config(format!(
            "{count} nodes were given, and the limit is {MOST_NODES}"
        )));
    }
    let addresses = (1..).zip(urls).map(|(position, url)| {
        parse(trim(&url.0)).map_err(|cause| {
            Error::config(format!("the URL of node {position} of {count} is malformed: {cause}"))
        })
    });
    let addresses = addresses.collect::<Result<Vec<_>, _>>()?;
    for (position, address) in addresses.iter().enumerate() {
        if addresses[..position].iter().any(|earlier| earlier.name == address.name) {
            return Err(Error::config(format!(
                "node {} is listed twice: each node must be a server of its own, and a second database is not one",
                address.name
            )));
        }
    }
    Ok(addresses)
}

fn parse(text: &str) -> Result<Address, &'static str> {
    let is_bare = !text.contains(['/', '@'])
        && text.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let text = if is_bare { &format!("redis://{text}") } else { text };
    // The URL parser would drop a tab or a line end without a word, and so join two URLs.
    if text.contains(char::is_control) {
        return Err("it contains a control character");
    }
    let url = redis::parse_redis_url(text).ok_or(FORM)?;

    // A password with a bare ? or # spills into the query or fragment, and its start into the host.
    let is_socket = url.scheme().ends_with("unix");
    let known: &[&str] =
        if is_socket { &["db", "user", "pass", "protocol"] } else { &["protocol"] };
    if url.fragment().is_some() || url.query_pairs().any(|(key, _)| !known.contains(&&*key)) {
        return Err(FORM);
    }
    if matches!(url.scheme(), "rediss" | "valkeys") && !cfg!(feature = "tls") {
        return Err("it asks for TLS, and quorumlock was built without its `tls` feature");
    }
    if url.host_str().is_some_and(|host| host.contains([',', ';'])) {
        return Err("it holds more than one host; give each node as a URL of its own");
    }

    let info = url.into_connection_info().map_err(|_| FORM)?;
    let login = info.redis_settings().clone();
    if login.db() < 0 {
        return Err("its database number is negative");
    }
    let name = match info.addr() {
        ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } => {
            if host.contains(':') {
                format!("[{host}]:{port}")
            } else {
                format!("{}:{port}", host.to_ascii_lowercase())
            }
        }
        socket => printable(socket.to_string()),
    };
    Ok(Address {
        name: name.into(),
        transport: info
            .set_redis_settings(RedisConnectionInfo::default().set_skip_set_lib_name())
            .set_tcp_settings(TcpSettings::default().set_nodelay(true)),
        database: login.db(),
        username: login.username().map(|name| Secret(name.to_owned())),
        password: login.password().map(|word| Secret(word.to_owned())),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn names(list: &str) -> Result<Vec<String>, Error> {
        let urls: Vec<_> = split_list(list).map(|url| Secret(url.to_owned())).collect();
        Ok(parse_all(&urls)?.iter().map(|address| address.name.to_string()).collect())
    }

    #[test]
    fn a_list_as_people_type_it_gives_the_same_nodes() {
        for list in [
            "redis://a:1,redis://b:6379,redis://[::1]:3",
            " redis://a:1 , redis://b , redis://[::1]:3/ , ",
            "\u{feff}redis://a:1\r\n\r\nvalkey://b\r\n[::1]:3\r\n",
            "REDIS://A:1,B:6379,Redis://[::1]:3/0",
            "\u{feff}# east, then west\ra:1 # east, rack 2\n  #c:1\nb:6379,\t# west\n[::1]:3",
        ] {
            assert_eq!(names(list).unwrap(), ["a:1", "b:6379", "[::1]:3"], "{list:?}");
        }
    }

    #[test]
    fn two_urls_run_together_are_refused() {
        for list in
            ["redis://a redis://b", "redis://a;redis://b", "a:1 b:2", "redis://a\tb", "redis://a;b"]
        {
            assert!(names(list).unwrap_err().is_config(), "{list:?}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_part_of_an_unencoded_password_shows(
            start in "(7777|zzzz)",
            middle in "[/?#%@:, =&]{1,3}",
        ) {
            let list = format!("redis://user:{start}{middle}qqqq@host:1");
            let shown = format!("{:?}", names(&list));
            prop_assert!(!shown.contains(&start) && !shown.contains("qqqq"), "{list} gave {shown}");
        }
    }
}
