//! `doctor` says what it knows and no more, and ends with a verdict.

use quorumlock::testing::{Cluster, Servers};
use serde_json::{Value, json};

use super::doctor::says;
use super::*;

const DURABLE: [&str; 4] = ["--appendonly", "yes", "--appendfsync", "always"];
const DOCTOR: &str = "doctor --node-timeout 10s";
const TRUSTING: &str = "doctor --node-timeout 10s --restart-policy off";

fn report(host: &Host, line: &str) -> Value {
    host.run(&format!("{line} --json")).json()
}

#[test]
fn it_says_what_the_set_up_survives_what_pauses_it_and_what_loses_records() {
    let servers = start(3);
    let (three, one) = (Host::new(servers.urls()), Host::new(vec![servers[0].url()]));
    let parts = [
        "What it survives: Locking goes on with no pause if any one server dies",
        "What makes it pause: New locks wait while 2 of the 3 nodes are down or in quarantine, which lasts 30s",
        "A restart of all servers at once loses them all",
    ];
    says(&three, DOCTOR, 0, &parts);
    let lone = report(&one, &format!("{DOCTOR} --quarantine 2m"));
    assert_eq!((&lone["safe"], &lone["survives"]), (&json!(true), &json!(0)));
    mentions(&lone["verdict"]["survives"], "a single server can stop locking");
    mentions(&lone["verdict"]["pauses"], "for 2m after it restarts");
    mentions(&lone["verdict"]["loses_records"], "A restart loses them all");

    servers[0].run(&["CONFIG", "SET", "save", "3600 1"]);
    says(&one, DOCTOR, 0, &["snapshots", "can lose those that were not saved"]);
}

#[test]
fn what_it_cannot_read_is_neither_safe_nor_unsafe() {
    let servers = Servers::start_with(1, &DURABLE).unwrap();
    let (server, host) = (&servers[0], Host::new(servers.urls()));
    says(&host, TRUSTING, 0, &["A restart loses no lock", "A restart loses none"]);
    assert_eq!(report(&host, TRUSTING)["safe"], true);
    server.run(&["CONFIG", "SET", "no-appendfsync-on-rewrite", "yes"]);
    says(&host, TRUSTING, 1, &["a restart can lose locks"]);

    server.run(&["ACL", "SETUSER", "default", "-config"]);
    says(&host, TRUSTING, 0, &["unknown: ", "fsync unknown", "Whether it is safe is unknown"]);
    assert_eq!(report(&host, TRUSTING)["safe"], Value::Null);
    // With a quarantine, only the records depend on those settings.
    let protected = report(&host, DOCTOR);
    assert_eq!(protected["safe"], true);
    mentions(&protected["verdict"]["loses_records"], "Whether a restart loses any is unknown");

    server.run(&["ACL", "SETUSER", "default", "-info"]);
    says(&host, TRUSTING, 0, &["eviction policy cannot be read", "may evict them is unknown"]);
    assert_eq!(report(&host, DOCTOR)["safe"], Value::Null);
}

#[test]
fn a_server_with_no_memory_limit_never_evicts() {
    let servers = Servers::start_with(1, &DURABLE).unwrap();
    servers[0].run(&["CONFIG", "SET", "maxmemory-policy", "allkeys-lru"]);
    let host = Host::new(servers.urls());
    says(&host, TRUSTING, 0, &["never (maxmemory 0)"]);
    assert_eq!(report(&host, TRUSTING)["findings"], json!([]));
    servers[0].run(&["CONFIG", "SET", "maxmemory", "1gb"]);
    says(&host, TRUSTING, 1, &["any record may be evicted"]);
}

#[test]
fn it_names_a_junk_or_wild_counter_and_its_cure() {
    let servers = start(3);
    let host = Host::new(servers.urls());
    let counters = [("0", "junk"), ("7", "8500000000000000"), ("8", "8499999999999999")];
    for (field, value) in counters.into_iter().chain([("9", "-1"), ("4095", "1.5")]) {
        servers[1].run(&["HSET", COUNTERS, field, value]);
    }
    let (node, cure) = (servers[1].port(), format!("HDEL '{COUNTERS}' 0 7 9 4095,"));
    says(&host, DOCTOR, 0, &[&format!("{node}: 4 of its fencing counters"), &cure]);
    servers[1].run(&["HDEL", COUNTERS, "0", "7", "9", "4095"]);
    assert_eq!(report(&host, DOCTOR)["findings"], json!([]));
}

#[test]
fn on_a_cluster_it_names_what_makes_the_votes_fail_together() {
    let cluster = Cluster::start(3).unwrap();
    let host = Host::new(vec![format!("{}?votes=3", cluster.url())]);
    host.run("init --node-timeout 10s").quiet();
    let well = report(&host, DOCTOR);
    assert_eq!((&well["survives"], &well["findings"]), (&json!(1), &json!([])));

    let one_vote = Host::new(vec![cluster.url()]);
    mentions(one_vote.run(&format!("{DOCTOR} --prefix {{locks}}:")).out, "?votes=3");
    let members = Host::new(cluster[..3].iter().map(|member| member.url()).collect());
    for prefix in ["locks:", "{locks}:"] {
        let ended =
            members.run(&format!("run -n job --node-timeout 10s --prefix {prefix} -- true"));
        mentions(ended.err, "?votes=3");
    }

    let coverage = |value| {
        let set = ["CONFIG", "SET", "cluster-require-full-coverage", value];
        cluster.iter().for_each(|member| member.run(&set));
    };
    coverage("yes");
    says(&host, DOCTOR, 0, &["the whole cluster stops", "survives 0 more", "any primary"]);
    coverage("no");

    // These are the slots of the first two votes.
    cluster.move_slot(2730, cluster.primary_of(8192).unwrap()).unwrap();
    host.run("init --force --node-timeout 10s").quiet();
    let parts = ["vote-1 and ", "fail together", "3 of 3 nodes", "survives 0 more", "is enough"];
    says(&host, DOCTOR, 0, &parts);
}

#[test]
fn replicas_that_only_a_url_asks_for_are_among_what_makes_it_pause() {
    let servers = start(1);
    let _replica = replica_of(&servers[0]);
    let host = Host::new(vec![format!("{}?min_replicas=1", servers[0].url())]);
    mentions(&report(&host, DOCTOR)["verdict"]["pauses"], "fewer replicas");
}
