//! Turns node URLs into addresses. A message never quotes a URL, because any part of a bad one may
//! be a password.

use std::collections::BTreeMap;
use std::sync::Arc;

use redis::{ConnectionAddr, ConnectionInfo, IntoConnectionInfo};

use super::address::{Address, Scheme, SentinelService, Topology};
use super::address_map::HostPort;
use super::list::{is_host_and_port, trim};
use super::login::{Login, Secret};
use super::other_clients;
use crate::format::invalid::{Invalid, MOST_NODES};
use crate::format::votes;
use crate::text::printable;

const FORM: &str = "expected redis://[user:password@]host[:port][/database], rediss://…, \
    unix:///path or host:port, with any / ? # % , or space in a password percent-encoded";

const SENTINEL_FORM: &str = "expected redis+sentinel://[user:password@]host:port[+host:port…]/service[/database], \
    with + and not a comma between the Sentinels";
const SENTINEL_PORT: u16 = 26379;
const MOST_HOSTS: usize = 64;

const PLUS_IS_A_SPACE: &str = "after the ? of a URL, + stands for a space: write a + as %2B";
const NO_COLON: &str = "redis://word@host names a user: a password alone is redis://:password@host";
const NO_TLS: &str = "it asks for TLS, and quorumlock was built without its `tls` feature: add \
    features = [\"tls\"] to quorumlock's line in Cargo.toml";

/// A node as the user gave it, which is either a URL or the settings of a `redis` client.
#[derive(Clone)]
pub(crate) enum Given {
    Url(Secret),
    Client(Box<ConnectionInfo>),
}

/// Returns an address for each node. A cluster's URL with `?votes=` gives one for each vote.
pub(crate) fn parse_all(nodes: &[Given]) -> Result<Vec<Address>, Invalid> {
    parse_nodes(nodes, cfg!(feature = "tls"))
}

/// Does the work of [`parse_all`]. `has_tls` is an argument so that a test can see what a build
/// without that feature says.
fn parse_nodes(nodes: &[Given], has_tls: bool) -> Result<Vec<Address>, Invalid> {
    let urls = nodes.iter().filter_map(|node| match node {
        Given::Url(url) => Some(trim(&url.0)),
        Given::Client(_) => None,
    });
    if let Some(advice) = other_clients::list(&Vec::from_iter(urls)) {
        return Err(Invalid::new(advice));
    }
    let count = nodes.len();
    if count == 0 {
        return Err(Invalid::new("no nodes were given: list the URL of each Redis server"));
    }
    if count > MOST_NODES {
        return Err(Invalid::new(format!(
            "{count} nodes were given, and the limit is {MOST_NODES}"
        )));
    }
    let addresses = (1..).zip(nodes).map(|(position, node)| {
        let refusal = |why| Invalid::new(format!("the URL of node {position} of {count} {why}"));
        let address = match node {
            Given::Url(url) if !has_tls && asks_for_tls(trim(&url.0)) => {
                return Err(refusal(format!("cannot be used: {NO_TLS}")));
            }
            Given::Url(url) => parse(trim(&url.0)),
            Given::Client(client) => address_of(client),
        };
        address.map_err(|cause| refusal(format!("is malformed: {cause}")))
    });
    let addresses = addresses.collect::<Result<Vec<_>, _>>()?;
    for (position, address) in addresses.iter().enumerate() {
        if addresses[..position].iter().any(|earlier| earlier.name == address.name) {
            return Err(Invalid::new(format!(
                "node {} is listed twice: each node must be a server of its own, and a second database is not one",
                address.name
            )));
        }
    }
    match addresses.iter().find_map(|address| Some((address, address.votes?))) {
        None => Ok(addresses),
        Some((cluster, votes)) if count == 1 => {
            let name = |vote| format!("{}/vote-{vote}", cluster.name).into();
            Ok((1..=votes).map(|vote| Address { name: name(vote), ..cluster.clone() }).collect())
        }
        Some(_) => Err(Invalid::new(
            "a URL with ?votes= gives all the nodes, so it must be the only one: put + between a cluster's hosts",
        )),
    }
}

fn asks_for_tls(url: &str) -> bool {
    let scheme = url.split_once("://").unwrap_or_default().0.to_ascii_lowercase();
    matches!(scheme.split('+').next(), Some("rediss" | "valkeys"))
}

fn parse(text: &str) -> Result<Address, &'static str> {
    let address = parse_any(text)?;
    match (address.votes, &address.topology) {
        (None, _) | (_, Topology::Cluster) => Ok(address),
        _ => Err("?votes= is for a Redis Cluster: give it as redis+cluster://HOST:PORT?votes=3"),
    }
}

fn parse_any(text: &str) -> Result<Address, &'static str> {
    // The URL parser would silently drop a tab or a line end, and so join two URLs into one.
    if text.contains(char::is_control) {
        return Err("it contains a control character");
    }
    let (scheme, rest) = text.split_once("://").unwrap_or_default();
    let scheme = scheme.to_ascii_lowercase();
    let hosts =
        rest.split(['/', '?', '#']).next().and_then(|authority| authority.rsplit('@').next());
    match (scheme.split_once('+'), other_clients::scheme(&scheme)) {
        (Some((scheme, "sentinel")), _) => parse_group(scheme, rest, None),
        (Some((scheme, "cluster")), _) => parse_group(scheme, rest, Some(Topology::Cluster)),
        (_, Some(advice)) => Err(advice),
        _ if hosts.is_some_and(|hosts| hosts.contains('+')) => {
            parse_group(&scheme, rest, Some(Topology::Replicated))
        }
        _ if is_host_and_port(text) => parse(&format!("redis://{text}")),
        _ => parse_server(text, None),
    }
}

/// Reads `[login@]host+host…[/path][?options]` by making a URL for each host, so that all get the
/// same checks. Without a `topology`, the hosts are Sentinels.
fn parse_group(
    scheme: &str,
    text: &str,
    topology: Option<Topology>,
) -> Result<Address, &'static str> {
    let is_sentinel = topology.is_none();
    let (authority, rest) = text.split_at(text.find(['/', '?', '#']).unwrap_or(text.len()));
    let (login, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
    let (service, rest) = match rest.strip_prefix('/').filter(|_| is_sentinel) {
        Some(path) => path.split_at(path.find(['/', '?', '#']).unwrap_or(path.len())),
        None => ("", rest),
    };
    // A password with an unencoded `/` ends up in the service's name, which messages show.
    if is_sentinel && (service.is_empty() || service.contains(['@', ' '])) {
        return Err(SENTINEL_FORM);
    }
    let mut hosts = hosts.split('+').map(|host| {
        let url = format!("{scheme}://{login}{host}{rest}");
        let address = parse_server(&url, is_sentinel.then_some(service))?;
        if address.hosts.is_empty() { Err(FORM) } else { Ok(address) }
    });
    let mut address = hosts.next().ok_or(FORM)??;
    for other in hosts {
        address.hosts.extend(other?.hosts);
    }
    if address.hosts.len() > MOST_HOSTS {
        return Err("it has more than 64 hosts");
    }
    Ok(Address { topology: topology.unwrap_or(address.topology), ..address })
}

/// Reads the URL of one server. If a `service` is given, that server is a Sentinel.
fn parse_server(text: &str, service: Option<&str>) -> Result<Address, &'static str> {
    let mut url = redis::parse_redis_url(text).ok_or(FORM)?;
    let options: BTreeMap<_, _> = url.query_pairs().into_owned().collect();

    // A password with an unencoded `?` or `#` ends up in the query or the fragment, and its start
    // is read as the host, which messages show. So anything unknown in those parts is refused.
    let (is_socket, is_tls) = (url.scheme().ends_with("unix"), asks_for_tls(url.as_str()));
    let is_known = |name: &str, value: &str| match name {
        "protocol" | "min_replicas" | "votes" => true,
        "db" | "user" | "pass" => is_socket,
        "sentinel_user" | "sentinel_pass" => service.is_some(),
        "tls_server_name" => is_tls && !value.contains('@'),
        _ => is_tls && other_clients::asks_for_the_check(name, value),
    };
    if let Some(fragment) = url.fragment() {
        return Err(other_clients::option(fragment, "")
            .filter(|_| fragment == "insecure")
            .unwrap_or(FORM));
    }
    if let Some((name, value)) = options.iter().find(|(name, value)| !is_known(name, value)) {
        return Err(other_clients::option(name, value)
            .filter(|_| !name.contains('@'))
            .unwrap_or(FORM));
    }
    if url.host_str().is_some_and(|host| host.contains([',', ';', '+'])) {
        return Err("it holds more than one host; give each node as a URL of its own");
    }
    if service.is_some() && url.port().is_none() {
        url.set_port(Some(SENTINEL_PORT)).map_err(|()| FORM)?;
    }
    let min_replicas = options.get("min_replicas").map(|count| count.parse()).transpose();
    let min_replicas =
        min_replicas.map_err(|_| "its min_replicas is not a number from 0 to 255")?;
    let is_possible = |count: &usize| votes::tags(*count).is_some();
    let votes = options.get("votes").map(|count| count.parse().ok().filter(is_possible));
    let votes = votes.map(|count| count.ok_or("its votes must be 3 or 5")).transpose()?;
    let plus_hint = url.query().is_some_and(|query| query.contains('+')).then_some(PLUS_IS_A_SPACE);

    let mut address = address_of(&url.into_connection_info().map_err(|_| FORM)?)?;
    (address.min_replicas, address.votes, address.server_name) =
        (min_replicas, votes, options.get("tls_server_name").cloned());
    address.login.hint = match &address.login {
        Login { username: Some(_), password: None, .. } if !is_socket => Some(NO_COLON),
        _ => plus_hint.filter(|_| is_socket),
    };
    if let Some(name) = service {
        let option = |name| options.get(name).cloned().map(Secret);
        let (username, password) = (option("sentinel_user"), option("sentinel_pass"));
        let login = Login { username, password, hint: plus_hint };
        address.name = printable(format!("{}/{name}", address.name)).into();
        address.topology = Topology::Sentinel(SentinelService { name: name.to_owned(), login });
    }
    Ok(address)
}

/// Returns the address of the server that the `redis` crate would connect to.
fn address_of(server: &ConnectionInfo) -> Result<Address, &'static str> {
    let given = server.redis_settings();
    if given.db() < 0 {
        return Err("its database number is negative");
    }
    let (scheme, host) = match server.addr() {
        ConnectionAddr::Tcp(host, port) => (Scheme::Tcp, Some(HostPort::new(host, *port))),
        ConnectionAddr::TcpTls { host, port, insecure, tls_params } => {
            let is_ours = cfg!(feature = "tls") && !insecure && tls_params.is_none();
            let scheme =
                if is_ours { Scheme::Tls } else { Scheme::AppTls(Box::new(server.clone())) };
            (scheme, Some(HostPort::new(host, *port)))
        }
        ConnectionAddr::Unix(path) => (Scheme::Unix(path.clone()), None),
        _ => return Err(FORM),
    };
    let name = host.as_ref().map_or_else(|| server.addr().to_string(), HostPort::to_string);
    let secret = |text: Option<&str>| text.map(|text| Secret(text.to_owned()));
    Ok(Address {
        name: printable(name).into(),
        scheme,
        hosts: host.into_iter().collect(),
        topology: Topology::Direct,
        database: given.db(),
        login: Login {
            username: secret(given.username()),
            password: secret(given.password()),
            hint: None,
        },
        source: None,
        min_replicas: None,
        votes: None,
        map: Arc::default(),
        server_name: None,
        #[cfg(feature = "tls")]
        tls: None,
        learned: Arc::default(),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::transport::url::list::split_list;

    fn names(list: &str) -> Result<Vec<String>, Invalid> {
        let urls: Vec<_> = split_list(list).map(|url| Given::Url(Secret(url.to_owned()))).collect();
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
        for list in ["redis://a b", "redis://a;redis://b", "redis://a\tb", "redis://a;b"] {
            assert!(names(list).is_err(), "{list:?}");
        }
    }

    #[test]
    fn without_the_tls_feature_a_url_that_needs_it_says_how_to_add_it() {
        let refusal = |url: &str| {
            let nodes = ["redis://a", url].map(|url| Given::Url(Secret(url.to_owned())));
            parse_nodes(&nodes, false).err().map(|error| error.0)
        };
        for url in
            ["rediss://:hunter@b", "Valkeys://b", "rediss+sentinel://b/x", "rediss+cluster://b+c"]
        {
            assert_eq!(
                refusal(url).unwrap(),
                "the URL of node 2 of 2 cannot be used: it asks for TLS, and quorumlock was built \
                 without its `tls` feature: add features = [\"tls\"] to quorumlock's line in Cargo.toml"
            );
        }
        assert_eq!([refusal("redis://b"), refusal("rediss:6379")], [None, None]);
    }

    #[test]
    fn a_group_is_one_node_with_several_hosts() {
        let group =
            parse("Redis+Sentinel://u:p+%40@A+b:2+[::1]/locks/3?sentinel_pass=s&min_replicas=1")
                .unwrap();
        let Topology::Sentinel(service) = &group.topology else { panic!("{:?}", group.topology) };
        assert_eq!(
            (&*group.name, group.database, group.min_replicas),
            ("a:26379/locks", 3, Some(1))
        );
        assert_eq!(group.hosts[1..], [HostPort::new("b", 2), HostPort::new("::1", 26379)]);
        let word = |login: &Login| login.password.clone().unwrap().0;
        assert_eq!([word(&group.login), word(&service.login)], ["p+@", "s"]);

        assert_eq!(
            names(
                "redis+sentinel://a/x,redis+sentinel://a/y,redis+cluster://a+b,redis://c+d,e:1+f:2"
            )
            .unwrap()
            .len(),
            5
        );
        for list in
            ["redis+sentinel://a:1,b:1/x", "redis://a+", "redis+cluster://a+", "unix+cluster:///a"]
        {
            assert!(names(list).is_err(), "{list:?}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_text_gives_nodes_with_printable_names_or_an_error(
            list in "((redis|rediss|unix)(\\+sentinel|\\+cluster)?://|[a1:/@+,?#%= \\[\\]\r\n]|min_replicas=|%1b|\\PC){0,14}",
        ) {
            match names(&list) {
                Ok(names) => prop_assert!(names.iter().all(|name| !name.is_empty() && !name.contains(char::is_control))),
                Err(error) => prop_assert!(!error.0.contains(char::is_control)),
            }
        }

        #[test]
        fn what_stands_between_the_urls_changes_nothing(
            gaps in prop::collection::vec("[ \t]{0,2}(,|\n|\r\n|\r| # [a-z,:/ ]{0,9}\n){1,3}[ \t]{0,2}", 1..=15),
        ) {
            let expected: Vec<_> = (1..=gaps.len()).map(|port| format!("host:{port}")).collect();
            let list: String = expected.iter().zip(&gaps).map(|(name, gap)| format!("{name}{gap}")).collect();
            prop_assert_eq!(names(&list).unwrap(), expected);
        }

        #[test]
        fn no_part_of_an_unencoded_password_shows(
            start in "(7777|zzzz)",
            middle in "[/?#%@:, =&+]{1,3}",
            form in prop::sample::select(&[("redis", ""), ("redis", "+b"), ("redis+cluster", "+b"), ("redis+sentinel", "+b/x")]),
        ) {
            let list = format!("{}://user:{start}{middle}qqqq@host:1{}", form.0, form.1);
            let shown = format!("{:?}", names(&list));
            prop_assert!(!shown.contains(&start) && !shown.contains("qqqq"), "{list} gave {shown}");
        }
    }
}
