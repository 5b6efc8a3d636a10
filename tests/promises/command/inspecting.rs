//! `status`, `list` and `break`.

use serde_json::json;

use super::*;

#[test]
fn status_shows_the_holder_the_waiters_and_each_nodes_view() {
    let mut servers = start(3);
    let (host, client) = (Host::new(servers.urls()), connect(&servers));
    mentions(host.run("status job").quiet(), "\"job\" is free");
    let guard = client.mutex("job").label("the first").lock().unwrap();
    let waiter = host.job("job --label second", "true");
    queued(&client, "job", 1);
    held_on(&servers, "job");
    servers[2].kill().unwrap();

    let text = host.run("status job").quiet();
    for part in ["the first", "second", "2/3", "no answer", &guard.id()] {
        mentions(&text, part);
    }
    let status = host.run("status job --json").json();
    let fields = |object: &serde_json::Value| {
        object.as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" ")
    };
    assert_eq!(fields(&status), "held holders name name_hex nodes waiters");
    assert_eq!(
        fields(&status["holders"][0]),
        "age_ms expires_in_ms foreign host id label mode permits pid since_ms"
    );
    assert_eq!(fields(&status["waiters"][0]), "host label mode permits pid");
    assert_eq!(fields(&status["nodes"][0]), "error holders node");
    assert_eq!(status["holders"][0]["pid"], json!(std::process::id()));
    assert_eq!(status["waiters"][0]["pid"], json!(waiter.child.id()));
    assert!(status["nodes"][1]["error"].is_null() && status["nodes"][2]["error"].is_string());
}

#[test]
fn list_filters_by_pattern_and_age() {
    let servers = start(1);
    let (host, client) = (Host::new(servers.urls()), connect(&servers));
    assert_eq!(
        (host.run("list").quiet(), host.run("list --json").quiet()),
        ("".into(), "[]\n".into())
    );
    let _guards = ["job-a", "other"].map(|name| client.mutex(name).lock().unwrap());
    servers[0].run(&["SET", "job-foreign", "theirs", "EX", "60"]);
    servers[0].run(&["SET", "job-stuck", &format!("ql1 {:032} 1000 7 far", 1), "EX", "60"]);

    let names = |line| {
        let locks = host.run(line).json().as_array().unwrap().clone();
        locks.iter().map(|lock| lock["name"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(names("list --json"), "job-a job-foreign job-stuck other");
    assert_eq!(names("list job-* --json"), "job-a job-foreign job-stuck");
    assert_eq!(names("list --older-than 1h --json"), "job-stuck");
    mentions(host.run("list *foreign").quiet(), "another program");
}

#[test]
fn names_and_labels_put_no_control_characters_on_the_terminal() {
    let servers = start(1);
    let (host, client) = (Host::new(servers.urls()), connect(&servers));
    let nasty = "a\x1b[2J\r\x07\x7f\u{9b}\u{202e}z";
    let _guard = client.mutex(nasty).label(nasty).lock().unwrap();
    let _waiter = host.qlock(&["run", nasty, "--label", nasty, "--", "true"]);
    queued(&client, nasty, 1);
    for line in [
        "list",
        "list --json",
        "status ?",
        "status ? --json",
        "run -n ? -- true",
        "list a ?",
        "break ?",
    ] {
        let ended = host.run(&line.replace('?', nasty));
        let text = (ended.out + &ended.err).replace('\n', "");
        assert!(
            !text.is_empty() && !text.contains(|c: char| c.is_control() || c == '\u{202e}'),
            "{line}: {text:?}"
        );
    }
}

#[test]
fn json_keeps_a_name_whole() {
    let servers = start(1);
    let (host, client) = (Host::new(servers.urls()), connect(&servers));
    let _guards = [&b"a\"\x1b\\"[..], b"b\xff"].map(|name| client.mutex(name).lock().unwrap());
    let locks = host.run("list --json").json();
    assert_eq!((&locks[0]["name"], &locks[1]["name_hex"]), (&json!("a\"\x1b\\"), &json!("62ff")));
}

#[test]
fn break_ends_only_the_holder_that_was_named_and_frees_the_key_only_when_told() {
    let servers = start(3);
    let (host, client) = (Host::new(servers.urls()), connect(&servers));
    mentions(host.run("break job").quiet(), "not held");
    let guard = client.mutex("job").label("stuck").release_when_lost(false).lock().unwrap();
    host.run(&format!("break job --now --if-holder {:032}", 1)).fails(75, "left alone");
    guard.verify().unwrap();

    mentions(host.run(&format!("break job --if-holder {}", guard.id())).quiet(), "(stuck)");
    assert!(guard.verify().unwrap_err().is_lost());
    host.run("run -n job -- true").fails(75, "busy");
    mentions(host.run("break job --now").quiet(), "free now");
    host.run("run -n job -- true").quiet();
}

#[test]
fn list_shows_a_key_that_was_left_on_a_minority() {
    let servers = start(3);
    let id = leave_over(&servers, "job");
    let host = Host::new(servers.urls());
    mentions(host.run("list").quiet(), "job");
    let lock = &host.run("list --json").json()[0];
    assert_eq!((&lock["name"], &lock["held"]), (&json!("job"), &json!(false)));
    assert_eq!((&lock["holders"], &lock["leftovers"][0]["id"]), (&json!([]), &json!(id)));
}

#[test]
fn break_now_deletes_a_key_that_was_left_on_a_minority() {
    let servers = start(3);
    let host = Host::new(servers.urls());
    leave_over(&servers, "job");
    host.run("break job --now").quiet();
    assert!(!servers[2].has("job"));

    let id = leave_over(&servers, "job");
    host.run(&format!("break job --now --if-holder {id}")).quiet();
    assert!(!servers[2].has("job"));
}
