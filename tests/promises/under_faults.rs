//! Eight processes share each kind of lock while a minority of nodes is killed, restarted and frozen.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, process, thread};

use quorumlock::{Client, ClientBuilder};

use crate::support::child::{self, Child};
use crate::support::*;

const LEASE: std::time::Duration = std::time::Duration::from_secs(3);

/// Runs `turn` again and again in each of eight processes. It is given a folder that they share,
/// and a number that changes from turn to turn. Returns the folder and the count of turns.
fn contend(turn: fn(&Client, &Path, usize)) -> (tempfile::TempDir, u64) {
    if child::is_child() {
        let folder = PathBuf::from(env::var_os("FOLDER").unwrap());
        let client = ClientBuilder::from_env()
            .unwrap()
            .quarantine(LEASE)
            .outage_timeout(AMPLE)
            .connect()
            .unwrap();
        let mut diary = File::options().append(true).open(folder.join("turns")).unwrap();
        let turns = (0..100_000).take_while(|_| !folder.join("stop").exists()).map(|number| {
            turn(&client, &folder, number + process::id() as usize);
            diary.write_all(b".").unwrap();
        });
        child::say(turns.count());
        client.close();
        process::exit(0);
    }

    let (mut servers, folder) = (start(5), tempfile::tempdir().unwrap());
    let diary = File::create(folder.path().join("turns")).unwrap();
    let turns = || diary.metadata().unwrap().len();
    let spawn = |_| Child::spawn(child::command(&servers.urls()).env("FOLDER", folder.path()));
    let mut workers: Vec<_> = (0..8).map(spawn).collect();
    let progress = || {
        let done = turns();
        (1..=100).for_each(|more| eventually("a worker has a turn", || turns() >= done + more));
    };

    progress();
    servers[..2].iter_mut().for_each(|server| server.kill().unwrap());
    progress();
    servers[..2].iter_mut().for_each(|server| server.restart().unwrap());
    progress();
    servers[2..4].iter().for_each(|server| server.freeze().unwrap());
    progress();
    servers[2..4].iter().for_each(|server| server.thaw().unwrap());
    progress();
    servers[4].restart().unwrap();
    servers[0].freeze().unwrap();
    progress();
    servers[0].thaw().unwrap();

    fs::write(folder.path().join("stop"), "").unwrap();
    assert!(workers.iter().all(|worker| worker.hear() != "0"));
    workers.iter_mut().for_each(Child::succeeds);
    (folder, turns())
}

/// A count and the last writer's token, in a file that nothing but the lock protects.
fn read(ledger: &Path) -> (u64, u64) {
    let text = fs::read_to_string(ledger).unwrap_or("0 0".into());
    let (count, token) = text.split_once(' ').unwrap();
    (count.parse().unwrap(), token.parse().unwrap())
}

fn add_one(ledger: &Path, token: u64) {
    let (count, last_token) = read(ledger);
    assert!(token > last_token);
    thread::sleep(ms(1));
    let draft = ledger.with_extension(process::id().to_string());
    fs::write(&draft, format!("{} {token}", count + 1)).unwrap();
    fs::rename(draft, ledger).unwrap();
}

#[test]
fn a_mutex_loses_no_update_and_its_tokens_rise() {
    let (folder, turns) = contend(|client, folder, _| {
        let guard = client.mutex("ledger").lease(LEASE).lock().unwrap();
        add_one(&folder.join("ledger"), guard.fencing_token());
    });
    assert_eq!(read(&folder.path().join("ledger")).0, turns);
}

#[test]
fn a_reentrant_mutex_holds_until_its_last_guard_goes() {
    let (folder, turns) = contend(|client, folder, _| {
        let mutex = client.reentrant_mutex("ledger").lease(LEASE);
        let (outer, inner) = (mutex.lock().unwrap(), mutex.lock().unwrap());
        drop(outer);
        add_one(&folder.join("ledger"), inner.fencing_token());
    });
    assert_eq!(read(&folder.path().join("ledger")).0, turns);
}

#[test]
fn locks_on_several_names_lose_no_update_on_any() {
    let (folder, turns) = contend(|client, folder, number| {
        let names = [["a", "b"], ["c", "b"], ["c", "a"]][number % 3];
        let guard = client.mutex_all(names).lease(LEASE).lock().unwrap();
        names.iter().for_each(|name| add_one(&folder.join(name), guard.fencing_token()));
    });
    assert_eq!(
        ["a", "b", "c"].iter().map(|name| read(&folder.path().join(name)).0).sum::<u64>(),
        2 * turns
    );
}

#[test]
fn a_reader_never_sees_a_writer_at_work() {
    let (folder, turns) = contend(|client, folder, number| {
        let (lock, ledger) = (client.rwlock("ledger").lease(LEASE), folder.join("ledger"));
        if number % 3 == 0 {
            let guard = lock.write().unwrap();
            return add_one(&ledger, guard.fencing_token());
        }
        let guard = lock.read().unwrap();
        let before = read(&ledger);
        thread::sleep(ms(3));
        assert!(read(&ledger) == before && guard.fencing_token() > before.1);
    });
    assert!(read(&folder.path().join("ledger")).0.abs_diff(turns / 3) <= 8);
}

#[test]
fn a_semaphore_never_has_more_holders_than_permits() {
    let (folder, turns) = contend(|client, folder, _| {
        let _permit = client.semaphore("pool", 3).lease(LEASE).lock().unwrap();
        let mut door = File::options().create(true).append(true).open(folder.join("door")).unwrap();
        door.write_all(b"(").unwrap();
        // The first three wait for each other, so all the permits are used however slow the machine is.
        eventually("three have come in", || door.metadata().unwrap().len() >= 3);
        thread::sleep(ms(10));
        door.write_all(b")").unwrap();
    });
    let door = fs::read(folder.path().join("door")).unwrap();
    let inside = door.iter().scan(0, |inside, step| {
        *inside += if *step == b'(' { 1 } else { -1 };
        Some(*inside)
    });
    assert_eq!((inside.max(), door.len() as u64), (Some(3), 2 * turns));
}
