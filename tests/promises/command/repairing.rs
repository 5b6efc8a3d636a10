//! `repair`.

use serde_json::json;

use super::*;

#[test]
fn with_a_repair_between_the_restarts_a_lock_and_a_record_outlive_them_all() {
    let mut servers = start(3);
    let host = Host::new(servers.urls());
    let id = host.run("acquire job --lease 2h --json").json()["id"].clone();
    host.run("run --once digest -- true").quiet();
    mentions(host.run("repair").quiet(), "up to date");
    for node in 0..3 {
        servers[node].kill().unwrap();
        let ended = host.run("repair --json");
        assert_eq!((ended.code, &ended.json()["complete"]), (Some(69), &json!(false)));
        mentions(ended.err, &servers[node].port().to_string());

        servers[node].restart().unwrap();
        let ended = host.run("repair --json");
        let given = ["locks", "records"].map(|part| ended.json()["nodes"][node][part].clone());
        assert_eq!((ended.code, given), (Some(0), [json!(1), json!(1)]), "{ended:?}");
    }
    assert_eq!(host.run("status job --json").json()["holders"][0]["id"], id);
    assert_eq!(host.run("run --once digest -- echo ran").quiet(), "");
}
