//! Recognises addresses that were written for other Redis clients, and says what to write here. The
//! advice never quotes the address, because any part of it may be a password.

const UNVERIFIED: &str = "it turns the check of certificates off, which a URL cannot do here: give the \
    authority as tls_ca or --tls-ca, or else set tls_insecure or --tls-insecure";
const TLS: &str = "TLS goes by the scheme here, as in rediss://host:port, and its files by tls_ca and \
    tls_identity, or --tls-ca, --tls-cert and --tls-key";
const LOGIN: &str =
    "the login goes before the host here, percent-encoded, as in redis://user:password@host:port";
const SENTINEL: &str =
    "a Sentinel group is redis+sentinel://[user:password@]host:port+host:port/service here";
const TUNING: &str = "it has an option of another client after its ?: leave that out, and use the \
    settings node_timeout and connect_timeout; or percent-encode the ? if it is part of a password";

/// Gives advice if the list was split where its writer did not mean it to be, or is not a list.
pub(super) fn list(urls: &[&str]) -> Option<&'static str> {
    let next = urls.iter().skip(1).map(Some).chain([None]);
    urls.iter().zip(next).find_map(|(url, next)| {
        variable(url).or_else(|| connection_string(url)).or_else(|| cluster(url, next.copied()))
    })
}

/// Gives advice for a line such as `export QLOCK_PREFIX=…`. Skipping it would lose that setting.
fn variable(line: &str) -> Option<&'static str> {
    let (name, _) = line.strip_prefix("export ").unwrap_or(line).trim_start().split_once('=')?;
    let is_variable = name.contains('_')
        && name.chars().all(|letter| letter.is_ascii_uppercase() || letter == '_');
    is_variable.then_some(
        "the list of nodes has a line that sets a variable, as NAME=value: keep only the URLs in it, \
        and give each other setting as a flag or in the environment",
    )
}

/// Gives advice for `redis+cluster://a:1,b:2`. The list may already have been split at that comma,
/// in which case the second host is `next`.
fn cluster(url: &str, next: Option<&str>) -> Option<&'static str> {
    let (scheme, rest) = url.split_once("://")?;
    let hosts = rest.rsplit('@').next()?;
    let goes_on =
        !hosts.contains(['+', '/', '?']) && next.is_some_and(|next| !next.contains("://"));
    (scheme.to_ascii_lowercase().ends_with("+cluster") && (hosts.contains(',') || goes_on)).then_some(
        "a comma starts another node, so write + between a cluster's hosts, as in \
        redis+cluster://host:port+host:port?votes=3, and a comma in its password as %2C. If the next \
        host is a server of its own, put redis:// before it",
    )
}

/// Gives advice for `host:port,password=…,ssl=true`, or for a piece of it between two commas.
fn connection_string(url: &str) -> Option<&'static str> {
    let is_option = |part: &str| {
        part.trim().split_once('=').is_some_and(|(name, _)| {
            !name.is_empty() && name.chars().all(|letter| letter.is_ascii_alphabetic())
        })
    };
    // In a URL with a scheme, a comma before the `@` may be part of a password.
    let hosts =
        url.rsplit_once('@').filter(|_| url.contains("://")).map_or(url, |(_, hosts)| hosts);
    hosts.split(',').any(is_option).then_some(
        "a node is given as host:port,option=…, which is another client's form: write \
        redis://:password@host:port, or rediss://… for ssl=true, with the password percent-encoded",
    )
}

/// Gives advice for a scheme that only other clients know.
pub(super) fn scheme(scheme: &str) -> Option<&'static str> {
    match scheme {
        "tcp" => Some("write redis:// in place of tcp://, or rediss:// if the server has TLS"),
        _ if scheme.contains("sentinel") => Some(SENTINEL),
        _ if scheme.contains("socket") => Some("a Unix socket is unix:///path here"),
        _ if scheme.contains("tls") || scheme.contains("ssl") => Some(TLS),
        _ => None,
    }
}

/// Gives advice for an option that only other clients know.
pub(super) fn option(name: &str, value: &str) -> Option<&'static str> {
    let name = name.to_ascii_lowercase();
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    if value.contains('@') && !has(&["pass", "auth"]) {
        // With an `@` in its value, the option is probably the rest of a password that has a `?`.
        None
    } else if has(&["cert_reqs", "verif", "insecure", "unauthorized", "check_hostname"]) {
        Some(UNVERIFIED)
    } else if has(&["ssl", "tls"]) {
        Some(TLS)
    } else if has(&["sentinel", "master"]) {
        Some(SENTINEL)
    } else if has(&["pass", "auth", "user"]) {
        Some(LOGIN)
    } else if has(&["db", "database"]) {
        Some("the database goes after the host here, as in redis://host:port/2")
    } else {
        (!value.is_empty()).then_some(TUNING)
    }
}

/// Returns whether this is redis-py's option for checking certificates. We check them anyway, so it
/// is accepted.
pub(super) fn asks_for_the_check(name: &str, value: &str) -> bool {
    matches!(
        (name, value.to_ascii_lowercase().as_str()),
        ("ssl_cert_reqs", "required" | "cert_required") | ("ssl_check_hostname", "true")
    )
}
