//! Help, the man page, completions and the sandbox.

use super::*;

const COMMANDS: [&str; 9] =
    ["run", "acquire", "extend", "release", "status", "list", "break", "doctor", "sandbox"];

#[test]
fn each_command_has_examples_a_section_of_the_man_page_and_completions() {
    let host = Host::new(Vec::new());
    mentions(host.run("--help").quiet(), "Examples:");
    let (page, script) = (host.run("man").quiet(), host.run("completions bash").quiet());
    for command in COMMANDS {
        mentions(host.run(&format!("{command} --help")).quiet(), "Example");
        mentions(&page, &format!("QLOCK {}", command.to_uppercase()));
        mentions(&script, command);
    }
    mentions(page, r"\-\-min\-hold");
    let complete = "source <(qlock completions bash); COMP_WORDS=(qlock doc) COMP_CWORD=1; _qlock qlock doc qlock; echo $COMPREPLY";
    assert_eq!(
        Running::start(host.program("bash").args(["-c", complete])).end().quiet(),
        "doctor\n"
    );
}

#[test]
fn the_sandbox_prints_its_nodes_and_leaves_no_server_behind() {
    for signal in [Signal::TERM, Signal::KILL] {
        let host = Host::new(Vec::new());
        let sandbox = host.qlock(&["sandbox", "3"]);
        eventually("the sandbox is ready", || sandbox.written("err").ends_with('\n'));
        let report =
            host.shell(&(sandbox.written("out") + "qlock run job -- qlock doctor")).quiet();
        mentions(report, "3 of 3 nodes can vote");

        let note = sandbox.written("err");
        let pids: Vec<_> =
            note.split([' ', ',']).filter(|word| word.parse::<u32>().is_ok()).collect();
        assert_eq!(pids.len(), 3);
        sandbox.signal(signal);
        sandbox.end();
        eventually("the servers are gone", || pids.iter().all(|pid| state(pid).is_empty()));
    }
}
