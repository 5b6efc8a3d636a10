//! `status` and `list`.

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
        "wait -v -w 0 ?",
        "run -v -w 0.2 ? -- true",
        "metrics",
        "break ? --reason ?",
        "status ?",
        "status ? --json",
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
fn status_and_list_show_the_program_the_token_the_waits_and_what_is_unusual() {
    let servers = start(3);
    let (host, client) = (Host::new(servers.urls()), connect(&servers));
    let script = format!("echo $QLOCK_FENCING_TOKEN >token; {UNTIL_TOLD} # hunter");
    let _job = host.qlock(&["run", "job", "--lease", "1h", "--", "/bin/sh", "-c", &script]);
    let token = host.line("token");
    let _waiter = host.job("job", "true");
    queued(&client, "job", 1);
    let full = || host.run("status job --json --full").json();
    eventually("it has waited", || full()["waiters"][0]["waited_ms"].as_u64().unwrap() > 1000);
    assert_eq!(full()["holders"][0]["broken"], json!(false));
    let text = host.run("status job").quiet();
    let waited = text.lines().skip_while(|line| !line.ends_with("WAITED")).nth(1).unwrap();
    assert!(waited.ends_with('s') && !waited.ends_with(" 0s"), "{text}");

    host.run("break job --reason overdue").quiet();
    for text in ["status job", "list"].map(|line| host.run(line).quiet()) {
        ["  sh  ", &token, "broken: overdue"].iter().for_each(|part| mentions(&text, part));
    }
    let lock = host.run("list --json").json();
    let fields = ["program", "fencing_token", "broken", "break_reason"];
    assert_eq!(
        fields.map(|field| lock[0]["holders"][0][field].to_string()),
        ["\"sh\"", &token, "true", "\"overdue\""]
    );
    assert!(!lock.to_string().contains("hunter"));

    host.run("run done --min-hold 1h -- true").quiet();
    mentions(host.run("list done").quiet(), "ended, min-hold");
    assert_eq!(host.run("status done --json").json()["holders"][0]["min_hold_mark"], json!(true));
}

#[test]
fn status_names_a_frozen_node_without_waiting_for_it_to_connect() {
    let servers = start(3);
    servers[0].freeze().unwrap();
    let status = Host::new(servers.urls()).run("status job --json --node-timeout 10s").json();
    assert!(status["nodes"][0]["error"].is_string(), "{status}");
}

#[test]
fn verbose_tells_each_step_with_its_time() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    let guard = connect(&servers).mutex("job").label("the first").lock().unwrap();
    let job = host.job("job -v --lease 3s", UNTIL_TOLD);
    eventually("it says whom it waits for", || job.written("err").contains("(the first)"));
    drop(guard);
    eventually("it renews", || job.written("err").contains("renewed"));
    host.write("end", "");
    let ended = job.end();
    assert_eq!((ended.code, &*ended.out), (Some(0), ""));
    for step in ["connected to 127", "waiting", "granted", "started the job", "ended", "released"] {
        mentions(&ended.err, step);
    }
    let time = |line: &str| line.split(' ').nth(1).unwrap().replace(char::is_numeric, "0");
    assert!(ended.err.lines().all(|line| time(line) == "0000-00-00T00:00:00.000Z"), "{ended:?}");
}
