//! One file under several spellings.

use super::*;

const SPELLINGS: [&str; 8] =
    ["job", "./job", "$PWD/job", "$PWD//job", "sub/../job", "link", "here/job", "deep/../../job"];

fn host_with_links(urls: Vec<String>) -> Host {
    let host = Host::new(urls);
    host.shell("mkdir -p sub/sub; ln -s job link; ln -s $PWD here; ln -s sub/sub deep").quiet();
    host
}

#[test]
fn the_spellings_of_a_file_exclude_each_other_whether_or_not_it_exists() {
    let servers = start(1);
    let host = host_with_links(servers.urls());
    for exists in [false, true] {
        assert_eq!(host.file("job").exists(), exists);
        for (outer, inner, code) in
            [("-x", "-x", 1), ("-s", "-x", 1), ("-x", "-s", 1), ("-s", "-s", 0)]
        {
            for spelling in SPELLINGS {
                let line =
                    format!("qlock flock {outer} link qlock flock -n {inner} {spelling} true");
                assert_eq!(host.shell(&line).code, Some(code), "{line}");
            }
        }
        assert!(exists || !host.file("job").exists());
        host.write("job", "");
    }
    host.shell("qlock flock job qlock flock -n sub/job true").quiet();
}

#[test]
fn a_client_that_locks_only_the_spelling_is_excluded() {
    let servers = start(1);
    let (host, client) = (Host::new(servers.urls()), connect(&servers));
    for (option, file) in [("-x", "./job"), ("-s", "./job"), ("-x", "/no/such/folder")] {
        let guard = client.mutex(file).lock().unwrap();
        assert_eq!(host.run(&format!("flock -n {option} {file} true")).fails(1, "").err, "");
        guard.release().unwrap();
        let inner = format!("env -u QLOCK_HELD qlock run -n {file} -- true");
        host.run(&format!("flock {option} {file} {inner}")).fails(75, "");
        let name = host.run(&format!("flock {option} {file} printenv QLOCK_NAME")).quiet();
        assert_eq!(name.trim_end(), file);
    }
}

#[test]
fn a_reader_that_waits_for_one_name_does_not_hold_up_a_writer_that_needs_both() {
    let servers = start(1);
    let (host, client) = (Host::new(servers.urls()), connect(&servers));
    let path = path_of(&host, "job");
    let guard = client.mutex(&path).lock().unwrap();
    let reader = host.qlock(&["flock", "-s", "job", "echo", "read"]);
    queued(&client, &path, 1);
    assert!(!client.status("job").unwrap().is_held());
    let writer = host.qlock(&["flock", "job", "echo", "wrote"]);
    queued(&client, &path, 2);
    guard.release().unwrap();
    assert_eq!([reader.end().quiet(), writer.end().quiet()], ["read\n", "wrote\n"]);
}

#[test]
fn a_reader_is_stopped_when_it_loses_either_name() {
    let servers = start(1);
    for is_path in [false, true] {
        let host = Host::new(servers.urls());
        let job = host.qlock(&["flock", "-s", "--lease", "4s", "job", "-c", UNTIL_TOLD]);
        let pid = host.line("started");
        let name = if is_path { path_of(&host, "job") } else { "job".into() };
        host.run(&format!("break {name}")).quiet();
        job.end().fails(76, &format!("\"{name}\""));
        assert_eq!(state(&pid), "");
    }
}

#[test]
fn a_path_may_be_longer_than_a_name_but_may_not_be_a_circle_of_links() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    let deep = vec!["d".repeat(200); 6].join("/");
    let within = format!("mkdir -p {deep}; cd {deep}; qlock flock a qlock flock -n");
    host.shell(&format!("{within} ./a true")).fails(1, "");
    host.shell(&format!("{within} b true")).quiet();
    host.shell("ln -s loop loop; qlock flock loop true").fails(64, "symbolic links");
}
