//! Help, the man page, completions and the sandbox.

use std::collections::BTreeSet;

use super::*;

const MANUAL: &str = concat!(
    include_str!("../../../docs/qlock.md"),
    include_str!("../../../docs/on-call.md"),
    include_str!("../../../docs/flock.md"),
);

/// The lines of a help text under `heading`.
fn section<'a>(help: &'a str, heading: &str) -> impl Iterator<Item = &'a str> {
    let lines = help.lines().skip_while(move |line| *line != heading).skip(1);
    lines.take_while(|line| line.is_empty() || line.starts_with(' '))
}

fn commands(help: &str) -> Vec<&str> {
    let entries = section(help, "Commands:").filter(|line| !line.starts_with("   "));
    entries
        .filter_map(|line| line.split_whitespace().next())
        .filter(|name| *name != "help")
        .collect()
}

fn long_options(text: &str) -> BTreeSet<&str> {
    let words = text.split(|character: char| !character.is_ascii_lowercase() && character != '-');
    words.filter(|word| word.starts_with("--") && word.ends_with(char::is_alphabetic)).collect()
}

#[test]
fn the_manual_the_help_the_man_page_and_the_completions_have_the_same_options_and_statuses() {
    let host = Host::new(Vec::new());
    let (overview, script) = (host.run("--help").quiet(), host.run("completions fish").quiet());
    let (page, mut helps) = (host.run("man").quiet().replace(r"\-", "-"), overview.clone());
    for command in commands(&overview) {
        mentions(MANUAL, &format!("`{command}"));
        let help = host.run(&format!("{command} --help")).quiet();
        let heading = format!("QLOCK {}", command.to_uppercase());
        let part = page
            .split("\n.SH ")
            .find(|part| part.lines().next().unwrap().trim_matches('"') == heading)
            .unwrap();
        let options = section(&help, "Options:").collect::<Vec<_>>().join("\n");
        for option in long_options(&options)
            .into_iter()
            .filter(|option| !["--help", "--version"].contains(option))
        {
            assert!(long_options(MANUAL).contains(option), "the manual lacks {command} {option}");
            assert!(long_options(part).contains(option), "the man page lacks {command} {option}");
            mentions(&script, &format!("-l {}", &option[2..]));
        }
        helps += &help;
    }
    // These belong to cargo, and to the job in an example.
    let others = BTreeSet::from(["--features", "--git", "--path", "--foreground"]);
    let unknown = &(&long_options(MANUAL) - &long_options(&helps)) - &others;
    assert_eq!(unknown, BTreeSet::new());

    let statuses = |text: &str| {
        let words = text.split([' ', ',', '\n']).filter_map(|word| word.parse::<u8>().ok());
        words.collect::<BTreeSet<_>>()
    };
    let table = MANUAL.split("| exit status |").nth(1).unwrap().split("\n\n").next().unwrap();
    assert_eq!(statuses(table), statuses(overview.split("Exit status:").nth(1).unwrap()));
}

#[test]
fn each_command_has_examples_a_section_of_the_man_page_and_completions() {
    let host = Host::new(Vec::new());
    let overview = host.run("--help").quiet();
    mentions(&overview, "Examples:");
    assert!(commands(&overview).len() > 15);
    let (page, script) = (host.run("man").quiet(), host.run("completions bash").quiet());
    for command in commands(&overview) {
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
