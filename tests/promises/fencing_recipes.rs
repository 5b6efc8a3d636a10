//! The recipes of the page on fencing, run as they are printed.

use std::process::Command;

use crate::command::{Ended, Host, Running};
use crate::support::postgres::Postgres;
use crate::support::*;

const PAGE: &str = include_str!("../../docs/fencing.md");
const RUN_WITH: &str = "# Run it with: ";

/// Saves the script `name` on the host, and returns the line that the page runs it with.
fn install(host: &Host, name: &str) -> &'static str {
    let script = blocks(PAGE, "sh").into_iter().find(|block| block.contains(&format!("./{name}")));
    save(host, name, script.unwrap());
    script.unwrap().lines().find_map(|line| line.strip_prefix(RUN_WITH)).unwrap()
}

fn save(host: &Host, name: &str, script: &str) {
    // A child writes it, because a file that another thread's child has open cannot be run.
    host.write("source", script);
    host.shell(&format!("cp source {name}; chmod +x {name}")).quiet();
}

/// The token of a holder whose turn is over.
fn past_token(host: &Host, name: &str) -> String {
    host.run(&format!("run {name} -- printenv QLOCK_FENCING_TOKEN")).quiet().trim_end().to_owned()
}

fn shell(host: &Host, line: &str) -> Command {
    let mut command = host.program("sh");
    command.args(["-c", line]);
    command
}

#[test]
fn an_earlier_holder_cannot_replace_the_file() {
    let servers = start(3);
    let host = Host::new(servers.urls());
    let (line, earlier) = (install(&host, "report.sh"), past_token(&host, "report"));
    save(&host, "make-report", "#!/bin/sh\necho $TEXT\n");
    host.shell(&format!("TEXT=new {line}")).quiet();
    host.shell(&format!("TEXT=old QLOCK_FENCING_TOKEN={earlier} ./report.sh")).fails(76, "later");
    assert_eq!(host.read("report.csv"), "new\n");
}

#[test]
fn an_earlier_holder_cannot_set_the_key_in_redis() {
    let (servers, store) = (start(3), start(1));
    let host = Host::new(servers.urls());
    let run = |line: &str| -> Ended {
        Running::start(shell(&host, line).env("REDIS_URL", store[0].url())).end()
    };
    let rate = || run("redis-cli -u $REDIS_URL HGET rate value").quiet();
    host.write("fenced-set.lua", blocks(PAGE, "lua")[0]);
    let (line, earlier) = (install(&host, "set-rate.sh"), past_token(&host, "rates"));
    let stale = format!("QLOCK_FENCING_TOKEN={earlier} ./set-rate.sh");

    run(&format!("{stale} 1.01 && {stale} 1.02")).quiet();
    assert_eq!(rate(), "1.02\n");
    run(line).quiet();
    run(&format!("{stale} 1.03")).fails(76, "later holder");
    assert_eq!(rate(), "1.07\n");

    run("QLOCK_FENCING_TOKEN=9007199254740991 ./set-rate.sh 2").quiet();
    run("QLOCK_FENCING_TOKEN=9007199254740990 ./set-rate.sh 3").fails(76, "later holder");
    store[0].run(&["SET", "rate", "plain"]);
    run(line).fails(1, "WRONGTYPE");
}

/// A server with the page's tables.
fn database() -> Postgres {
    let postgres = Postgres::start();
    postgres.query(&blocks(PAGE, "sql").concat());
    postgres
}

/// Runs `sql` in a transaction that stays open until all the `lines` wait for it, and returns how they end.
fn race(host: &Host, postgres: &Postgres, sql: &str, lines: &[String]) -> Vec<Ended> {
    let start = |line: &str| Running::start(postgres.apply(&mut shell(host, line)));
    let sessions =
        |which| postgres.query(&format!("SELECT count(*) FROM pg_stat_activity WHERE {which}"));
    let pause = "for _ in $(seq 3000); do [ -e commit ] || sleep 0.02; done";
    let first =
        start(&format!("{{ echo \"BEGIN; {sql};\"; {pause}; echo 'COMMIT;'; }} | psql -Xq"));
    let has_written = "state = 'idle in transaction' AND backend_xid IS NOT NULL";
    eventually("the transaction has written", || sessions(has_written) == "1");
    let others: Vec<_> = lines.iter().map(|line| start(line)).collect();
    eventually("the others wait", || {
        sessions("wait_event_type = 'Lock'") == lines.len().to_string()
    });
    host.write("commit", "");
    first.end().quiet();
    others.into_iter().map(Running::end).collect()
}

#[test]
fn an_earlier_holder_cannot_write_the_row_in_postgresql() {
    let (servers, postgres) = (start(3), database());
    let host = Host::new(servers.urls());
    let run = |line: &str| Running::start(postgres.apply(&mut shell(&host, line))).end();
    let body = || postgres.query("SELECT body FROM reports WHERE name = 'daily'");
    let (line, earlier) = (install(&host, "save-report.sh"), past_token(&host, "report"));
    let stale = format!("QLOCK_FENCING_TOKEN={earlier} ./save-report.sh daily");

    run(&format!("{stale} first && {stale} \"it's the second\"")).quiet();
    assert_eq!(body(), "it's the second");
    run(line).quiet();
    run(&format!("{stale} late")).fails(76, "later holder");
    assert_eq!(body(), "42 orders");

    // This holder's statement begins while the row still has a smaller token than its own.
    let [earlier, later] = [(); 2].map(|()| past_token(&host, "report"));
    let newer = format!("UPDATE reports SET body = 'newer', fence = {later}");
    let stale = format!("QLOCK_FENCING_TOKEN={earlier} ./save-report.sh daily late");
    race(&host, &postgres, &newer, &[stale]).remove(0).fails(76, "later holder");
    assert_eq!(body(), "newer");
}

#[test]
fn a_charge_is_made_once_however_often_its_job_runs() {
    let (servers, postgres) = (start(3), database());
    let host = Host::new(servers.urls());
    let run = |line: &str| Running::start(postgres.apply(&mut shell(&host, line))).end();
    let owed = || postgres.query("SELECT owed FROM accounts");
    let line = install(&host, "bill.sh");
    postgres.query("INSERT INTO accounts (id) VALUES ('ann')");

    // The first attempt charges, and dies before its success is recorded.
    let (options, job) = line.split_once(" -- ").unwrap();
    assert_eq!(run(&format!("{options} -c '{job}; exit 3'")).code, Some(3));
    run(line).quiet();
    assert_eq!(owed(), "900");

    let attempts = vec!["./bill.sh ann 2031-06 100".to_owned(); 3];
    for attempt in race(&host, &postgres, "UPDATE accounts SET owed = owed", &attempts) {
        attempt.quiet();
    }
    assert_eq!(owed(), "1000");
    assert_ne!(run("./bill.sh nobody 2031-06 100").code, Some(0));
}
