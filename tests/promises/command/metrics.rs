//! `metrics`, and the manual's alert rules.

use std::collections::BTreeMap;

use super::*;

const ON_CALL: &str = include_str!("../../../docs/on-call.md");

/// Each series and its value. It checks that each has a type, and comes once.
pub fn scrape(host: &Host) -> BTreeMap<String, f64> {
    let (ended, mut series) = (host.run("metrics"), BTreeMap::new());
    assert_eq!(ended.code, Some(0), "{ended:?}");
    for line in ended.out.lines().filter(|line| !line.starts_with('#')) {
        let (name, value) = line.rsplit_once(' ').unwrap();
        mentions(&ended.out, &format!("# TYPE {} gauge\n", name.split('{').next().unwrap()));
        assert_eq!(series.insert(name.to_owned(), value.parse().unwrap()), None, "{line}");
    }
    series
}

/// The manual's alerts whose condition holds. Each is a gauge or the time since one, `<` or `>`, and a number.
pub fn alerts(host: &Host) -> Vec<&'static str> {
    let (series, rules) = (scrape(host), blocks(ON_CALL, "yaml")[0]);
    let fires = |rule: &&str| {
        let condition = rule.lines().find_map(|line| line.trim().strip_prefix("expr: ")).unwrap();
        let since = condition.strip_prefix("time() - ");
        let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
        let of = |value: f64| if since.is_some() { now - value } else { value };
        let [gauge, sign, limit] = since.unwrap_or(condition).split(' ').collect::<Vec<_>>()[..]
        else {
            panic!("{rule}")
        };
        let order =
            if sign == "<" { std::cmp::Ordering::Less } else { std::cmp::Ordering::Greater };
        let mut values = series.iter().filter(|(name, _)| name.starts_with(gauge));
        values.any(|(_, value)| of(*value).total_cmp(&limit.parse().unwrap()) == order)
    };
    rules
        .split("- alert: ")
        .skip(1)
        .filter(fires)
        .map(|rule| rule.lines().next().unwrap())
        .collect()
}

#[test]
fn metrics_count_holders_and_waiters_and_escape_names() {
    let servers = start(1);
    let (host, client) = (Host::new(servers.urls()), connect(&servers));
    let _permits = [(); 2].map(|()| client.semaphore("pool", 2).lock().unwrap());
    let _waiter = host.job("pool --permits 2", "true");
    queued(&client, "pool", 1);
    let names = [&b"a\"} 7\n\\"[..], b"b\xfe", b"b\xff", b"c\x1b"];
    let _guards = names.map(|name| client.mutex(name).lock().unwrap());
    host.run("run done --min-hold 1h -- true").quiet();
    servers[0].run(&["SET", "cache", "theirs", "EX", "3600"]);

    mentions(host.run("list").quiet(), r"b\xff");
    let series = scrape(&host);
    for (name, value) in [
        (r#"qlock_lock_holders{name="pool"}"#, 2.0),
        (r#"qlock_lock_waiters{name="pool"}"#, 1.0),
        (r#"qlock_lock_held{name="a\"} 7\n\\"}"#, 1.0),
        ("qlock_lock_held{name=\"b\u{fffd}\",name_hex=\"62ff\"}", 1.0),
        (r#"qlock_lock_held{name="c\\u{1b}",name_hex="631b"}"#, 1.0),
        (r#"qlock_lock_min_hold{name="done"}"#, 1.0),
        (r#"qlock_lock_holders{name="done"}"#, 0.0),
        ("qlock_up", 1.0),
    ] {
        assert_eq!(series.get(name), Some(&value), "{name} in {series:?}");
    }
    assert!(series.contains_key(r#"qlock_lock_wait_seconds{name="pool"}"#));
    assert!(!series.contains_key(r#"qlock_lock_age_seconds{name="done"}"#));
    assert!(!series.keys().any(|name| name.contains("cache")));

    let out = host.run("metrics").quiet();
    let gauges = out.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
    gauges.for_each(|gauge| mentions(ON_CALL, &format!("`{gauge}`")));
}

#[test]
fn the_manuals_rules_fire_for_a_stuck_job_and_a_set_that_cannot_survive_another_failure() {
    let mut servers = start(3);
    let host = Host::new(servers.urls());
    let _guard = connect(&servers).mutex("fresh").lock().unwrap();
    assert_eq!(alerts(&host), [""; 0]);
    for server in servers.iter() {
        server.run(&["SET", "stuck", &format!("ql1 {:032} 1000 7 far", 1), "EX", "600"]);
    }
    assert_eq!(alerts(&host), ["JobStuck"]);
    servers[0].kill().unwrap();
    assert_eq!(alerts(&host), ["JobStuck", "NoSpareLockNode"]);
    servers[1].kill().unwrap();
    assert_eq!(alerts(&host), ["NoSpareLockNode"]);
    let series = scrape(&host);
    let up = |node: usize| {
        series[&format!("qlock_node_up{{node=\"127.0.0.1:{}\"}}", servers[node].port())]
    };
    assert_eq!(
        [series["qlock_up"], series["qlock_nodes_spare"], up(0), up(2)],
        [0.0, -1.0, 0.0, 1.0]
    );
}
