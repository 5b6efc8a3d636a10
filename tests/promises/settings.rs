//! Settings from a configuration file, and from the environment.

use quorumlock::testing::Servers;
use quorumlock::{Client, ClientSettings, RestartPolicy};
use serde_json::{from_value, json};

use crate::support::child::{self, Child};
use crate::support::*;

#[test]
fn a_configuration_file_makes_a_client() {
    let servers = Servers::start_with(1, &["--requirepass", "hunter"]).unwrap();
    let settings: ClientSettings = from_value(json!({
        "nodes": servers.urls(),
        "prefix": "app:",
        "password": "hunter",
        "node_timeout": "30S",
        "quarantine": 1.5,
        "restart_policy": "Off",
        "min_replicas": 0,
        "address_map": { "10.0.0.1:6379": "localhost:7001" },
        "tls_insecure": false,
        "username": null,
    }))
    .unwrap();
    assert_eq!(
        (settings.node_timeout, settings.quarantine, settings.restart_policy),
        (Some(secs(30)), Some(ms(1500)), Some(RestartPolicy::Off))
    );
    assert!(!format!("{settings:?}").contains("hunter"));
    let _guard = settings.builder().unwrap().connect().unwrap().mutex("job").try_lock().unwrap();
    assert!(servers[0].url().replace("//", "//:hunter@").has("app:job"));
}

#[test]
fn a_bad_configuration_names_its_key_and_shows_no_password() {
    for (table, cause) in [
        (json!({ "nodes": "a:1", "prefx": "hunter" }), "unknown field `prefx`"),
        (json!({ "nodes": "a:1", "quarantine": "hunter" }), "quarantine is not seconds"),
        (json!({ "nodes": "a:1", "password": 7777 }), "password must be text in quotes"),
        (json!({ "nodes": "a:1", "node_timeout": 0 }), "node_timeout is 0ns"),
        (json!({ "nodes": "a:1", "password": "hunter", "password_command": "x" }), "not both"),
        (json!({ "nodes": "a:1", "address_map": "a:1" }), "announced=reachable"),
        (json!({ "nodes": "rediss://a", "tls_cert": "a.pem" }), "both tls_cert and tls_key"),
        (json!({ "prefix": "a" }), "nodes is not set"),
        (json!("redis://:hunter@a"), "under `nodes`"),
    ] {
        let error = match from_value::<ClientSettings>(table) {
            Ok(settings) => settings.builder().unwrap_err().to_string(),
            Err(error) => error.to_string(),
        };
        assert!(!error.contains("hunter") && !error.contains("7777"), "{error}");
        mentions(error, cause);
    }
}

#[test]
fn the_environment_gives_each_setting_and_a_bad_value_names_its_variable() {
    if child::is_child() {
        let locked = Client::from_env().and_then(|client| client.mutex("job").try_lock());
        return child::say(locked.map_or_else(|error| format!("{error:?}"), |_| "locked".into()));
    }
    let servers = start(1);
    let _guard =
        patient(servers.urls()).prefix("a:").connect().unwrap().mutex("job").lock().unwrap();
    for (name, value, outcome) in [
        ("PREFIX", "a:", "Busy("),
        ("PREFIX", "", "locked"),
        ("RESTART_POLICY", " STRICT\r", "locked"),
        ("RESTART_POLICY", "lax", "Config(QLOCK_RESTART_POLICY is not"),
        ("MIN_REPLICAS", "1", "0 of 1 replicas"),
        ("NODE_TIMEOUT", "", "locked"),
        ("PREFIX", "a:\r", "Config(QLOCK_PREFIX ends with a line end"),
        ("PREFIX", "__quorumlock__", "Config(QLOCK_PREFIX: the key prefix contains"),
        ("NODE_TIMEOUT", "0", "Config(QLOCK_NODE_TIMEOUT: "),
        ("QUARANTINE", "31d", "Config(QLOCK_QUARANTINE: "),
        ("DRIFT_FACTOR", "2", "Config(QLOCK_DRIFT_FACTOR: "),
        ("NODES", "localhost", "Config(QLOCK_NODES: "),
        ("NODES_FILE", "nodes", "Config(give QLOCK_NODES or QLOCK_NODES_FILE"),
        ("PASSWORD_FILE", "/missing", "Config(QLOCK_PASSWORD_FILE: cannot read /missing"),
        ("TLS_SERVER_NAME", "host", "Config(QLOCK_TLS_SERVER_NAME: TLS settings were given"),
    ] {
        let mut command = child::command(&servers.urls());
        let mut child = Child::spawn(command.env(format!("QLOCK_{name}"), value));
        mentions(child.hear(), outcome);
        child.succeeds();
    }
}
