//! `publish`: a file that no earlier holder can replace.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use quorumlock::{PublishError, publish};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, geteuid, kill_process, waitid};
use tempfile::TempDir;

use crate::command::Host;
use crate::support::*;

/// Everything under a folder, with paths from there.
fn contents(folder: &Path) -> Vec<String> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if entry.file_type().unwrap().is_dir() {
            found.extend(contents(&entry.path()).iter().map(|inner| format!("{name}/{inner}")));
        }
        found.push(name);
    }
    found.sort();
    found
}

#[test]
fn a_holder_publishes_until_a_later_one_has() {
    let servers = start(3);
    let (client, folder) = (connect(&servers), TempDir::new().unwrap());
    let [draft, report] = ["draft", "report"].map(|name| folder.path().join(name));
    let earlier = client.mutex("report").lease(ms(500)).auto_renew(false).lock().unwrap();
    for text in ["first", "second"] {
        fs::write(&draft, text).unwrap();
        earlier.publish(&draft, &report).unwrap();
        assert_eq!(fs::read_to_string(&report).unwrap(), text);
    }

    let later = client.mutex("report").lock().unwrap();
    fs::write(&draft, "later").unwrap();
    later.publish(&draft, &report).unwrap();
    fs::write(&draft, "stale").unwrap();
    let refusal = earlier.publish(&draft, &report).unwrap_err();
    let token = later.fencing_token();
    assert!(
        matches!(refusal, PublishError::Superseded { later_token, .. } if later_token == token)
    );
    assert_eq!([&draft, &report].map(|file| fs::read_to_string(file).unwrap()), ["stale", "later"]);
    let mark = format!(".report.tokens/{token}");
    assert_eq!(contents(folder.path()), [".report.tokens", &mark, "draft", "report"]);
    earlier.publish(&draft, folder.path().join("another")).unwrap();
}

#[test]
fn the_command_publishes_only_inside_a_job_and_asks_no_server() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    host.write("draft", "new");
    host.run("run report -- env -u QLOCK_NODES qlock publish draft report").quiet();
    let with =
        |token| host.shell(&format!("QLOCK_FENCING_TOKEN={token} qlock publish /dev/null report"));
    with("7").fails(76, "a later holder");
    for token in ["soon", "-1", "9007199254740992"] {
        with(token).fails(64, "not a fencing token");
    }
    host.run("publish /dev/null report").fails(64, "inside a job");
    assert_eq!(host.read("report"), "new");
}

#[test]
fn bad_paths_are_named_and_leave_nothing_behind() {
    let host = Host::new(Vec::new());
    host.shell("echo new >draft; mkdir folder; mkfifo fifo; ln -s folder .linked.tokens").quiet();
    let (before, long) = (contents(&host.file("")), format!("draft {}", "n".repeat(241)));
    for (files, code, cause) in [
        ("missing report", 64, "cannot read \"missing\""),
        ("folder report", 64, "it is a folder"),
        ("draft folder", 64, "not a plain file"),
        ("draft fifo", 64, "not a plain file"),
        ("draft report/", 64, "name of a file"),
        ("draft ..", 64, "name of a file"),
        ("draft missing/report", 64, "\"missing\""),
        (&long, 64, "longer than 240 bytes"),
        ("draft linked", 71, ".linked.tokens"),
    ] {
        host.shell(&format!("QLOCK_FENCING_TOKEN=7 qlock publish {files}")).fails(code, cause);
        assert_eq!(contents(&host.file("")), before, "{files}");
    }
}

#[test]
fn a_write_that_fails_leaves_the_old_file_and_no_part_of_the_new() {
    let host = Host::new(Vec::new());
    host.write("report", "old");
    host.write("draft", [0; 100_000]);
    let line = "trap '' XFSZ; ulimit -f 8; QLOCK_FENCING_TOKEN=7 qlock publish draft report";
    host.shell(line).fails(71, "too large");
    assert_eq!(host.read("report"), "old");
    assert_eq!(contents(&host.file(".report.tokens")), ["7"]);
}

#[test]
fn the_source_may_be_on_another_file_system_or_a_pipe() {
    let (host, elsewhere) = (Host::new(Vec::new()), TempDir::new_in("/dev/shm").unwrap());
    let draft = elsewhere.path().join("draft");
    fs::write(&draft, "from afar").unwrap();
    publish(7, &draft, host.file("report")).unwrap();
    assert_eq!(host.read("report"), "from afar");
    host.shell("echo piped | QLOCK_FENCING_TOKEN=8 qlock publish /dev/stdin report").quiet();
    assert_eq!(host.read("report"), "piped\n");
}

#[test]
fn a_target_keeps_its_permissions_and_whoever_may_replace_it_may_publish() {
    let folder = TempDir::new().unwrap();
    let [draft, report] = ["draft", "report"].map(|name| folder.path().join(name));
    let set = |file: &Path, mode| fs::set_permissions(file, Permissions::from_mode(mode)).unwrap();
    let mode = |file: &Path| file.metadata().unwrap().mode() & 0o7777;
    fs::write(&draft, "").unwrap();
    set(&draft, 0o700);
    set(folder.path(), 0o770);
    publish(7, &draft, &report).unwrap();
    assert_eq!([mode(&report), mode(&folder.path().join(".report.tokens/7"))], [0o700, 0o770]);

    let owner = if geteuid().is_root() { 65534 } else { geteuid().as_raw() };
    std::os::unix::fs::chown(&report, Some(owner), None).unwrap();
    set(&report, 0o664);
    publish(8, &draft, &report).unwrap();
    assert_eq!((mode(&report), report.metadata().unwrap().uid()), (0o664, owner));
}

/// A target that holder 1 has published, and commands that can be stopped at any file system call.
struct Stage {
    shim: TempDir,
    /// It is in memory, because so many flushes to a disk would take long.
    folder: TempDir,
    /// The calls that count as steps, if not all do.
    calls: Option<&'static str>,
}

/// A `qlock publish` that is stopped, or has ended before it came to that call.
struct Publisher {
    process: Child,
    is_stopped: bool,
}

impl Stage {
    fn new() -> Stage {
        let folder = TempDir::new_in("/dev/shm").unwrap();
        let stage = Stage { shim: child::build("steps"), folder, calls: None };
        (1..=4).for_each(|token| fs::write(stage.draft(token), token.to_string()).unwrap());
        stage
    }

    fn draft(&self, token: u64) -> PathBuf {
        self.shim.path().join(token.to_string())
    }

    fn target(&self) -> PathBuf {
        self.folder.path().join("report")
    }

    fn reset(&self) {
        let _ = fs::remove_dir_all(self.folder.path().join(".report.tokens"));
        publish(1, self.draft(1), self.target()).unwrap();
    }

    /// The token whose file is there.
    fn published(&self) -> u64 {
        fs::read_to_string(self.target()).unwrap().parse().unwrap()
    }

    fn command(&self, token: u64) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_qlock"));
        command.arg("publish").args([self.draft(token), self.target()]);
        command.env("QLOCK_FENCING_TOKEN", token.to_string());
        command.env("LD_PRELOAD", self.shim.path().join("steps.so"));
        command.envs(self.calls.map(|calls| ("TEST_CALLS", calls)));
        command
    }

    /// The calls of a holder that nobody disturbs.
    fn steps(&self) -> Vec<String> {
        self.reset();
        let output = self.command(2).env("TEST_STEPS", "1").output().unwrap();
        String::from_utf8(output.stderr).unwrap().lines().map(String::from).collect()
    }

    fn stop_at(&self, token: u64, step: usize) -> Publisher {
        let mut command = self.command(token);
        command.env("TEST_STOP_AT", step.to_string()).stderr(Stdio::null());
        let process = command.spawn().unwrap();
        let options = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        let status = waitid(WaitId::Pid(Pid::from_child(&process)), options).unwrap().unwrap();
        Publisher { process, is_stopped: status.stopped() }
    }

    #[track_caller]
    fn has_only_the_file_and_mark_of(&self, token: u64, case: &str) {
        assert_eq!(self.published(), token, "{case}");
        let mark = format!(".report.tokens/{token}");
        assert_eq!(contents(self.folder.path()), [".report.tokens", &mark, "report"], "{case}");
    }
}

impl Publisher {
    fn finish(mut self) -> i32 {
        kill_process(Pid::from_child(&self.process), Signal::CONT).unwrap();
        self.process.wait().unwrap().code().unwrap()
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn the_file_and_its_mark_are_flushed_before_the_rename_and_the_folder_after_it() {
    let mut steps = Stage::new().steps();
    steps.retain(|step| step == "fsync" || step == "rename");
    assert_eq!(steps, ["fsync", "fsync", "fsync", "rename", "fsync"]);
}

#[test]
fn a_successors_file_survives_a_holder_that_was_stopped_at_any_step() {
    let stage = Stage::new();
    let steps = stage.steps();
    let rename = steps.iter().position(|step| step == "rename").unwrap();
    for (index, name) in steps.iter().enumerate() {
        let case = format!("stopped before call {index}, {name}");
        stage.reset();
        let holder = stage.stop_at(2, index + 1);
        assert!(holder.is_stopped, "{case}");
        assert_eq!(stage.published(), if index > rename { 2 } else { 1 }, "{case}");
        publish(3, stage.draft(3), stage.target()).unwrap();
        assert_eq!(holder.finish(), if index > rename { 0 } else { 76 }, "{case}");
        stage.has_only_the_file_and_mark_of(3, &case);
    }
}

#[test]
fn a_stopped_holder_is_not_let_back_in_by_a_second_call_with_its_token() {
    let stage = Stage::new();
    let count = stage.steps().len();
    // The second call has made the holder's folder again, and has not yet looked for larger tokens.
    let again = stage.steps().iter().position(|step| step == "opendir").unwrap() + 1;
    for step in 1..=count {
        stage.reset();
        let holder = stage.stop_at(2, step);
        publish(3, stage.draft(3), stage.target()).unwrap();
        let second = stage.stop_at(2, again);
        holder.finish();
        assert_eq!(second.finish(), 76);
        stage.has_only_the_file_and_mark_of(3, &format!("stopped at {step}"));
    }
}

#[test]
fn what_killed_holders_leave_is_removed_by_the_next() {
    let stage = Stage::new();
    for step in 1..=stage.steps().len() {
        stage.reset();
        drop([stage.stop_at(2, step), stage.stop_at(3, step)]);
        publish(4, stage.draft(4), stage.target()).unwrap();
        stage.has_only_the_file_and_mark_of(4, &format!("killed at {step}"));
    }
}

/// Stops holders 2 and 3 at every pair of steps. `first` starts first, and they go on in the same order
/// or in the other.
fn interleave(first: u64, is_same_order: bool) {
    // One of these lies between any two calls by which a holder sees or changes what the other uses.
    let stage =
        Stage { calls: Some("mkdir fchmod opendir openat64 unlinkat rename"), ..Stage::new() };
    for one in 1..=stage.steps().len() {
        for other in 1.. {
            let case = format!("holder {first} stopped at {one}, and the other at {other}");
            stage.reset();
            let mut both = [(first, one), (5 - first, other)]
                .map(|(token, step)| (token, stage.stop_at(token, step)));
            let is_last = !both[1].1.is_stopped;
            if !is_same_order {
                both.reverse();
            }
            let mut latest = stage.published();
            for (token, publisher) in both {
                let code = publisher.finish();
                assert!(code == 0 || (token, code) == (2, 76), "{case}: {token} exited {code}");
                assert!(stage.published() >= latest, "{case}");
                latest = stage.published();
            }
            stage.has_only_the_file_and_mark_of(3, &case);
            if is_last {
                break;
            }
        }
    }
}

#[test]
fn the_later_holder_wins_any_interleaving_that_the_earlier_one_begins() {
    interleave(2, true);
    interleave(2, false);
}

#[test]
fn the_later_holder_wins_any_interleaving_that_it_begins() {
    interleave(3, true);
    interleave(3, false);
}
