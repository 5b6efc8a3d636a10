//! One Redis Cluster as several nodes, with `?votes=`.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;

use quorumlock::testing::{Cluster, Server};
use quorumlock::{Client, ClientBuilder, NodeErrorKind};

use crate::support::*;

/// The slot and the hash tag of each of three votes.
const VOTES: [(u16, &str); 3] = [(2730, "{qc53}"), (8192, "{q10ba9}"), (13653, "{q270}")];

/// A quarantine outlasts the test, so any pause for one fails it.
fn builder(cluster: &Cluster, votes: usize) -> ClientBuilder {
    let builder = patient([format!("{}?votes={votes}", cluster.url())]);
    builder.prefix("app:").quarantine(HOUR).wait_out_quarantine(false)
}

fn primary(cluster: &Cluster, vote: usize) -> &Server {
    &cluster[cluster.primary_of(VOTES[vote].0).unwrap()]
}

fn has(cluster: &Cluster, vote: usize, key: &str) -> bool {
    primary(cluster, vote).keys().contains(&format!("app:{}{key}", VOTES[vote].1))
}

#[test]
fn every_kind_of_lock_and_job_works_with_a_copy_on_each_primary() {
    let cluster = Cluster::start(3).unwrap();
    let client = builder(&cluster, 3).init().unwrap();
    let other = builder(&cluster, 3).connect().unwrap();
    works(&client);
    let guard = client.mutex_all(["a", "{b}"]).lease(secs(60)).try_lock().unwrap();
    let _shares = (client.rwlock("c").read().unwrap(), client.semaphore("d", 2).lock().unwrap());
    for (vote, (slot, tag)) in VOTES.into_iter().enumerate() {
        assert_eq!(cluster[0].query::<u16>(&["CLUSTER", "KEYSLOT", tag]), slot);
        eventually("each primary has the lock", || has(&cluster, vote, "{b}"));
    }
    let names: Vec<_> = other.list("*").unwrap().iter().map(|it| it.name().to_vec()).collect();
    assert_eq!(names, [&b"a"[..], b"c", b"d", b"{b}"]);
    let status = other.status("a").unwrap();
    assert_eq!(status.nodes_of(&status.holders()[0]).len(), 3);

    let mutex = other.mutex("a");
    let waiter = thread::spawn(move || mutex.lock().unwrap());
    queued(&client, "a", 1);
    other.resume(&guard.into_string().unwrap()).unwrap().release().unwrap();
    let next = joined(waiter);
    assert_eq!(client.force_release("a").now().run().unwrap().len(), 1);
    assert!(next.verify().unwrap_err().is_lost());

    let leadership = client.election("chair").campaign("here").unwrap();
    assert_eq!(other.election("chair").leader().unwrap().unwrap().value(), "here");
    leadership.resign().unwrap();
    client.once("job").begin().unwrap().unwrap().succeed().unwrap();
    assert!(other.once("job").begin().unwrap().is_none());
    assert_eq!(other.histories("*").unwrap()[0].name(), b"job");
    assert!(other.forget("job").unwrap() && other.repair().unwrap().is_complete());

    for (report, member) in client.diagnose().into_iter().zip(cluster.iter()) {
        let seen = report.cluster.clone().unwrap();
        assert!(report.passed_trial && seen.is_vote && !report.is_balanced, "{report:?}");
        assert_eq!(seen.primary, format!("127.0.0.1:{}", member.port()));
        assert_eq!((seen.primaries, seen.requires_full_coverage), (Some(3), Some(false)));
    }
}

/// Has a holder renew and newcomers lock while `fault` strikes the first vote, and afterwards. None may fail.
fn goes_on_through(fault: impl FnOnce(&mut Cluster)) {
    let mut cluster = Cluster::start(3).unwrap();
    let builder = builder(&cluster, 3);
    // This client knows only the member that the fault strikes.
    let url = format!("redis+cluster://127.0.0.1:{}?votes=3", cluster[0].port());
    let holder = patient([url]).prefix("app:").quarantine(HOUR).init().unwrap();
    let guard = holder.mutex("held").lease(secs(60)).try_lock().unwrap();
    let (is_over, rounds) = (AtomicBool::new(false), AtomicUsize::new(0));
    let newcomers = || {
        let mut last_token = 0;
        for round in (0..100_000).take_while(|_| !is_over.load(SeqCst)) {
            let newcomer = builder.clone().connect().unwrap();
            assert!(newcomer.mutex("held").try_lock().unwrap_err().is_busy());
            let token = newcomer.mutex(format!("free-{round}")).try_lock().unwrap().fencing_token();
            assert!(std::mem::replace(&mut last_token, token) < token);
            guard.verify().unwrap();
            rounds.fetch_add(1, SeqCst);
            thread::sleep(ms(50));
        }
    };
    thread::scope(|scope| {
        let newcomers = scope.spawn(newcomers);
        let some_rounds = || {
            let wanted = rounds.load(SeqCst) + 3;
            eventually("locking goes on", || {
                rounds.load(SeqCst) >= wanted || newcomers.is_finished()
            });
        };
        some_rounds();
        fault(&mut cluster);
        some_rounds();
        is_over.store(true, SeqCst);
    });
    assert_ne!(cluster.primary_of(VOTES[0].0).unwrap(), 0);
    eventually("the holder has followed its first vote", || {
        guard.extend(HOUR).unwrap();
        primary(&cluster, 0).pttl("app:{qc53}held") > 60_000
    });
    guard.release().unwrap();
}

#[test]
fn holders_and_newcomers_go_on_while_a_primary_is_killed_and_its_replica_is_elected() {
    goes_on_through(|cluster| {
        cluster[0].kill().unwrap();
        eventually("the replica is elected", || cluster.primary_of(VOTES[0].0).unwrap() != 0);
    });
}

#[test]
fn holders_and_newcomers_go_on_while_a_primary_fails_over() {
    goes_on_through(|cluster| cluster.fail_over(VOTES[0].0).unwrap());
}

#[test]
fn holders_and_newcomers_go_on_while_a_vote_moves_to_the_primary_of_another() {
    goes_on_through(|cluster| cluster.move_slot(VOTES[0].0, 1).unwrap());
}

#[test]
fn a_vote_that_has_lost_its_data_is_healed_from_the_others() {
    let cluster = Cluster::start(3).unwrap();
    let client = builder(&cluster, 3).quarantine(secs(2)).init().unwrap();
    let _long = client.mutex("long").lease(HOUR).auto_renew(false).try_lock().unwrap();
    client.once("job").lease(secs(2)).begin().unwrap().unwrap().succeed().unwrap();
    primary(&cluster, 2).run(&["FLUSHALL"]);
    eventually("it has the lock and the record again", || {
        drop(client.mutex("other").lease(secs(2)).try_lock());
        has(&cluster, 2, "long") && has(&cluster, 2, &record("job"))
    });
}

#[test]
fn five_votes_work_and_another_count_under_the_same_prefix_is_refused() {
    let cluster = Cluster::start(5).unwrap();
    let client = builder(&cluster, 5).init().unwrap();
    let guard = client.mutex("job").try_lock().unwrap();
    eventually("each primary has the lock", || {
        cluster[..5].iter().all(|member| member.keys().iter().any(|key| key.ends_with("}job")))
    });
    let refusal = || {
        let client = builder(&cluster, 3).quarantine(ms(1)).connect();
        // If the objection is slow, the client first waits out a quarantine as long as its lease.
        let lock = |client: Client| client.mutex("job").lease(secs(8)).try_lock_for(AMPLE);
        let error = client.and_then(lock).unwrap_err();
        assert!(error.is_config(), "{error:?}");
        mentions(error, "in use with ?votes=5 under this key prefix, and this client has ?votes=3");
    };
    refusal();
    guard.release().unwrap();
    refusal();
    works(&client);
    works(&builder(&cluster, 3).prefix("other:").init().unwrap());
}

#[test]
fn each_mistake_with_votes_names_its_cure() {
    let cluster = Cluster::start(2).unwrap();
    let error =
        fails_with(&[NodeErrorKind::Unsuitable; 3], || builder(&cluster, 3).connect().unwrap_err());
    mentions(error, "?votes=3 needs as many primaries, and the cluster has 2: add primaries");
    mentions(patient([cluster.url()]).connect().unwrap_err(), "?votes=3");

    let (url, alone) = (cluster.url(), start(1));
    for (error, cure) in [
        (builder(&cluster, 3).prefix("{locks}:").connect(), "use a prefix that has no braces"),
        (builder(&cluster, 4).connect(), "must be 3 or 5"),
        (Client::connect([format!("{url}?votes=3"), alone[0].url()]), "must be the only one"),
        (
            Client::connect([format!("{}?votes=3", alone[0].url())]),
            "redis+cluster://HOST:PORT?votes=3",
        ),
    ] {
        assert!(error.as_ref().is_err_and(|error| error.is_config()), "{error:?}");
        mentions(error.unwrap_err(), cure);
    }
}
