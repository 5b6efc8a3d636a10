//! Where the nodes, the password and the other settings come from.

use quorumlock::testing::Servers;

use super::*;

fn nodes_seen(ended: Ended) -> Vec<String> {
    let nodes = ended.json()["nodes"].as_array().unwrap().clone();
    assert!(nodes.iter().all(|node| node["error"].is_null()), "{ended:?}");
    nodes.iter().map(|node| format!("redis://{}", node["node"].as_str().unwrap())).collect()
}

#[test]
fn nodes_are_read_as_people_type_and_save_them() {
    let servers = start(3);
    let [a, b, c] = [0, 1, 2].map(|node| format!("127.0.0.1:{}", servers[node].port()));
    let host = Host::new(vec!["redis://the-flags-come-first:0:0".into()]);
    for list in [
        format!("redis://{a}, redis://{b} ,redis://{c},"),
        format!("{a},REDIS://{b},Redis://{c}/"),
        format!("\u{feff}# locks\r\n{a}\r\n\r\n  redis://{b} # rack 2\r\n{c}"),
    ] {
        host.write("nodes", &list);
        let by_variable = Running::start(
            host.program(QLOCK).args(["status", "x", "--json"]).env("QLOCK_NODES", &list),
        );
        assert_eq!(nodes_seen(by_variable.end()), servers.urls());
        assert_eq!(
            nodes_seen(host.qlock(&["status", "x", "--json", "--nodes", &list]).end()),
            servers.urls()
        );
        assert_eq!(nodes_seen(host.run("--nodes-file nodes status x --json")), servers.urls());
    }
}

#[test]
fn bad_nodes_exit_64_with_the_cause_and_no_password() {
    let host = Host::new(Vec::new());
    host.write("wide", b"\xff\xfer\0e\0");
    host.write("spaced", "redis://:hunter@127.0.0.1:1 redis://:hunter@127.0.0.1:2 x");
    host.write("empty", "# none yet\n");
    for (options, cause) in [
        ("-n", "QLOCK_NODES is empty"),
        ("--nodes-file missing", "cannot read missing"),
        ("--nodes-file wide", "UTF-8"),
        ("--nodes-file empty", "no nodes"),
        ("--nodes-file spaced", "malformed"),
        ("--nodes-file /dev/zero", "over 1 MiB"),
        ("--nodes-file redis://:hunter@127.0.0.1:1", "cannot read"),
        ("--nodes http://:hunter@127.0.0.1:1", "malformed"),
        ("--nodes redis://:hunter#2@127.0.0.1:1", "percent-encoded"),
        ("--nodes redis://:hunter@127.0.0.1:1,127.0.0.1:1", "listed twice"),
        ("--nodes redis://:hunter@127.0.0.1:1, redis://:hunter@127.0.0.1:2", "quotes"),
        ("--lease redis://:hunter@127.0.0.1:1", "--lease"),
        ("--node=redis://:hunter@127.0.0.1:1", "--nodes"),
    ] {
        let ended = host.run(&format!("run job {options} -- true")).fails(64, cause);
        assert!(!ended.err.contains("hunter"), "{ended:?}");
    }
    let unset = Running::start(host.program(QLOCK).arg("list").env_remove("QLOCK_NODES"));
    unset.end().fails(64, "no nodes were given");
}

#[test]
fn a_wrong_password_is_named_and_not_shown() {
    let servers = Servers::start_with(1, &["--requirepass", "right"]).unwrap();
    let host = Host::new(vec![format!("redis://:hunter@127.0.0.1:{}", servers[0].port())]);
    for line in ["run -v job -- true", "list", "doctor", "doctor --json"] {
        let ended = host.run(line);
        let text = ended.out + &ended.err;
        assert!(
            ended.code == Some(69) && text.contains("WRONGPASS") && !text.contains("hunter"),
            "{text}"
        );
    }
}

#[test]
fn the_password_comes_from_a_file_a_pipe_a_command_or_a_variable_and_is_never_shown() {
    let servers = Servers::start_with(3, &["--requirepass", "hunter"]).unwrap();
    let host = Host::new(servers.urls());
    host.write("word", "\u{feff}hunter\r\n\r\n");
    for line in [
        "qlock --password-file word run job -- true",
        "cat word | qlock run job --password-file /dev/stdin -- true",
        "qlock run job --password-command 'cat word; echo hunter >&2' -- true",
        "QLOCK_PASSWORD_FILE=word qlock run job -- true",
        "QLOCK_PASSWORD=hunter qlock run job -- true",
        "QLOCK_PASSWORD=wrong qlock run job --password-file word -- true",
    ] {
        host.shell(line).quiet();
    }
    for (options, code, cause) in [
        ("--password-command 'echo hunter; echo hunter >&2; exit 3'", 69, "exit status: 3"),
        ("--password-command 'echo hunter; echo hunter'", 69, "more than one line"),
        ("--password-command 'echo hunter2'", 69, "WRONGPASS"),
        ("--password-file missing", 64, "cannot read missing"),
        ("--password-file word --password-command true", 64, "not both"),
    ] {
        let ended =
            host.shell(&format!("qlock run -v -n job {options} -- true")).fails(code, cause);
        assert!(!ended.err.contains("hunter"), "{ended:?}");
    }
}

#[test]
fn an_option_comes_from_its_variable_unless_its_flag_is_given() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    let _guard =
        patient(servers.urls()).prefix("a:").connect().unwrap().mutex("job").lock().unwrap();
    host.shell("QLOCK_PREFIX=a: qlock run -n job -- true").fails(75, "busy");
    host.shell("QLOCK_PREFIX=a: qlock run -n job --prefix b: -- true").quiet();
    host.shell("QLOCK_PREFIX=a: qlock run -n job --prefix '' -- true").quiet();
    host.shell("QLOCK_QUARANTINE=soon qlock run -n job -- true").fails(64, "QLOCK_QUARANTINE");
    host.shell("QLOCK_QUARANTINE=soon qlock run -n job --quarantine 1m -- true").quiet();

    servers[0].run(&["FLUSHALL"]);
    host.shell("QLOCK_RESTART_POLICY=Off qlock run -n job -- true").quiet();
    host.shell("QLOCK_RESTART_POLICY=Off qlock run -w 100ms job --restart-policy strict -- true")
        .fails(69, "its vote counts in");
}

#[test]
fn each_option_for_the_nodes_has_a_variable_that_a_bad_value_names() {
    let host = Host::new(vec!["rediss://127.0.0.1:1".into()]);
    let help = host.run("--help").quiet();
    let (_, options) = help.split_once("\nNodes").unwrap();
    let flags = options.lines().filter_map(|line| line.strip_prefix("      --")?.split(' ').next());
    let flags: Vec<_> = flags.collect();
    assert!(flags.len() >= 18, "{help}");
    for flag in flags {
        let variable = format!("QLOCK_{}", flag.to_uppercase().replace('-', "_"));
        let bad = <OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(b"\xff\r");
        Running::start(host.program(QLOCK).arg("list").env(&variable, bad))
            .end()
            .fails(64, &variable);
    }
}
