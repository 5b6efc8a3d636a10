//! A client's threads and connections, from the first call to the close.

use std::sync::{Arc, Barrier, OnceLock, mpsc};
use std::time::{Duration, Instant};

use quorumlock::Client;

use crate::support::*;

#[test]
fn a_lazy_client_connects_at_its_first_call() {
    let mut servers = start(1);
    servers[0].kill().unwrap();
    let client = patient(servers.urls()).quarantine(secs(2)).lazy(true).connect().unwrap();
    servers[0].restart().unwrap();
    assert_eq!(servers[0].stat("total_connections_received"), 1);
    // Connecting waits out the young server's quarantine.
    client.mutex("job").try_lock().unwrap().release().unwrap();
}

#[test]
fn a_guard_keeps_its_client_and_the_last_handle_delivers_every_release() {
    let servers = start(3);
    let links = servers.relays().unwrap();
    let guard =
        patient(urls(&links)).connect().unwrap().mutex("job").lease(HOUR).try_lock().unwrap();
    held_on(&servers, "job");
    links[2].delay(ms(300));
    guard.verify().unwrap();
    drop(guard);
    assert!(!servers.iter().any(|server| server.has("job")));
    eventually("the connections close", || {
        servers.iter().all(|server| server.stat("connected_clients") == 1)
    });
}

#[test]
fn closing_delivers_a_release_to_a_node_that_is_still_connecting() {
    let servers = start(3);
    let links = servers.relays().unwrap();
    let first = patient(urls(&links)).connect().unwrap();
    voting(&first, &servers);
    let guard = first.mutex("job").lease(HOUR).lock().unwrap();
    held_on(&servers, "job");
    let text = guard.into_string().unwrap();

    links[2].delay(secs(1));
    let second = patient(urls(&links)).connect().unwrap();
    second.resume(&text).unwrap().release().unwrap();
    second.close();
    assert!(!servers.iter().any(|server| server.has("job")));
}

#[test]
fn closing_ends_guards_and_leaves_their_keys_to_expire() {
    let servers = start(1);
    let client = connect(&servers);
    let guard = client.mutex("job").try_lock().unwrap();
    let (sender, lost) = mpsc::channel();
    guard.on_lost(move |error| sender.send(error).unwrap());

    client.close();
    client.close();
    mentions(lost.try_recv().unwrap(), "its client was closed");
    assert!(client.mutex("other").lock().unwrap_err().is_cancelled());
    assert!(guard.extend(HOUR).unwrap_err().is_lost() && guard.release().unwrap_err().is_lost());
    assert!(servers[0].pttl("job") > 0);
}

#[test]
fn a_callback_may_close_its_own_client() {
    let servers = start(1);
    let client = Client::builder(servers.urls()).connect_timeout(HOUR).connect().unwrap();
    let guard = client.mutex("job").lease(ms(300)).auto_renew(false).lock().unwrap();
    let (sender, closed) = mpsc::channel();
    guard.on_lost(move |_| {
        client.close();
        sender.send(()).unwrap();
    });
    assert_eq!(closed.recv_timeout(AMPLE), Ok(()));
}

#[test]
fn an_observer_may_close_its_own_client() {
    struct Closing(Arc<OnceLock<Client>>, mpsc::Sender<()>);
    impl quorumlock::Observer for Closing {
        fn acquired(&self, _: &[u8], _: Duration) {
            self.0.wait().close();
            self.1.send(()).unwrap();
        }
    }
    let (servers, shared, (sender, closed)) = (start(1), Arc::default(), mpsc::channel());
    let observer = Closing(Arc::clone(&shared), sender);
    let client = patient(servers.urls()).connect_timeout(HOUR).observer(observer).connect();
    let _guard = shared.get_or_init(|| client.unwrap()).mutex("job").lock();
    assert_eq!(closed.recv_timeout(AMPLE), Ok(()));
}

#[test]
fn a_callback_that_closes_another_client_waits_for_its_releases() {
    let servers = Arc::new(start(1));
    let link = servers[0].relay().unwrap();
    let other = patient([link.url()]).background_release(true).connect().unwrap();
    let others_guard = other.mutex("other").lease(HOUR).lock().unwrap();
    link.delay(ms(400));

    let guard = connect(&servers).mutex("job").lease(secs(1)).auto_renew(false).lock().unwrap();
    let ((sender, is_held), seen) = (mpsc::channel(), Arc::clone(&servers));
    guard.on_lost(move |_| {
        drop(others_guard);
        other.close();
        sender.send(seen[0].has("other")).unwrap();
    });
    assert_eq!(is_held.recv_timeout(AMPLE), Ok(false));
}

#[test]
fn the_callbacks_of_two_clients_may_close_each_others() {
    let servers = start(1);
    let clients =
        [(); 2].map(|()| patient(servers.urls()).connect_timeout(HOUR).connect().unwrap());
    let ((sender, closed), both_lost) = (mpsc::channel(), Arc::new(Barrier::new(2)));
    let _guards = [0, 1].map(|at| {
        let mutex = clients[at].mutex(format!("job-{at}")).lease(secs(1)).auto_renew(false);
        let (guard, other) = (mutex.lock().unwrap(), clients[1 - at].clone());
        let (sender, both_lost) = (sender.clone(), Arc::clone(&both_lost));
        guard.on_lost(move |_| {
            both_lost.wait();
            other.close();
            sender.send(()).unwrap();
        });
        guard
    });
    assert_eq!([(); 2].map(|()| closed.recv_timeout(AMPLE)), [Ok(()); 2]);
}

#[cfg(target_os = "linux")]
fn threads() -> usize {
    std::fs::read_dir("/proc/self/task").unwrap().count()
}

#[test]
#[cfg(target_os = "linux")]
fn threads_do_not_grow_with_guards_and_end_with_the_client() {
    if !child::is_child() {
        let servers = start(5);
        return child::Child::spawn(&mut child::command(&servers.urls())).succeeds();
    }
    let before = threads();
    let client =
        quorumlock::ClientBuilder::from_env().unwrap().node_timeout(AMPLE).connect().unwrap();
    eventually("there is a thread for each node, and three more", || threads() == before + 5 + 3);

    let names = (0..1000).map(|n| format!("job-{n}"));
    let guards = client.mutex_each(names).lease(secs(15)).try_lock().unwrap();
    let taken = Instant::now();
    eventually("each of the guards is renewed", || {
        let first_lease_left = secs(15).saturating_sub(taken.elapsed());
        guards.iter().filter(|guard| guard.remaining() > first_lease_left).count() == 1000
    });
    assert_eq!(threads(), before + 5 + 3);

    drop(guards);
    drop(client);
    eventually("the threads end", || threads() == before);
}

#[test]
#[cfg(target_os = "linux")]
fn waiting_adds_a_thread_for_each_node_and_closing_ends_them_all() {
    if !child::is_child() {
        let servers = start(3);
        return child::Child::spawn(&mut child::command(&servers.urls())).succeeds();
    }
    let before = threads();
    let client =
        quorumlock::ClientBuilder::from_env().unwrap().node_timeout(AMPLE).connect().unwrap();
    let _guard = client.mutex("job").lease(HOUR).try_lock().unwrap();
    assert!(client.mutex("job").try_lock().unwrap_err().is_busy());
    assert!(client.status("job").unwrap().is_held());
    eventually("only the first threads are left", || threads() == before + 3 + 3);

    eventually("each node has a listener", || {
        client.mutex("job").try_lock_for(ms(200)).unwrap_err();
        threads() == before + 2 * 3 + 3
    });
    client.close();
    eventually("the threads end", || threads() == before);
}
