//! What an observer hears.

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use quorumlock::{Error, NodeError, Observer};

use crate::support::*;

#[derive(Default)]
struct Diary {
    lines: Mutex<Vec<String>>,
    spans: Mutex<Vec<Duration>>,
}

impl Diary {
    fn note(&self, what: &str, name: &[u8], span: Option<Duration>) {
        self.spans.lock().unwrap().extend(span);
        self.lines.lock().unwrap().push(format!("{what} {}", name.escape_ascii()));
    }

    fn lines(&self) -> Vec<String> {
        self.lines.lock().unwrap().clone()
    }
}

impl Observer for Diary {
    fn acquired(&self, name: &[u8], waited: Duration) {
        self.note("acquired", name, Some(waited));
    }

    fn released(&self, name: &[u8], held: Duration) {
        self.note("released", name, Some(held));
    }

    fn lost(&self, name: &[u8], error: &Error) {
        self.note(&format!("{:?}", error.kind()), name, None);
    }

    fn node_down(&self, error: &NodeError) {
        self.note("down", error.node().as_bytes(), None);
    }

    fn node_up(&self, node: &str) {
        self.note("up", node.as_bytes(), None);
    }
}

#[test]
fn each_lock_is_acquired_and_then_released_or_lost_once() {
    let (servers, diary) = (start(1), Arc::new(Diary::default()));
    let client = patient(servers.urls()).observer(Arc::clone(&diary)).connect().unwrap();
    let rival = connect(&servers).mutex("a").lock().unwrap();
    assert!(client.mutex("a").try_lock().unwrap_err().is_busy());
    let both = client.mutex_all(["a", "b"]);
    let waiter = thread::spawn(move || both.with_lock(|_| thread::sleep(ms(50))).unwrap());
    queued(&client, "a", 1);
    thread::sleep(ms(200));
    drop(rival);
    joined(waiter).held.unwrap();

    let guard = client.resume(&client.mutex("c").lock().unwrap().into_string().unwrap()).unwrap();
    servers[0].erase("c");
    assert!(guard.verify().is_err() && guard.release().is_err());
    client.close();
    assert_eq!(
        diary.lines()[1..].join(", "),
        "acquired a, acquired b, released a, released b, acquired c, released c, acquired c, Lost c"
    );
    let spans = diary.spans.lock().unwrap();
    assert!(spans[0] >= ms(200) && spans[2] >= ms(50), "{spans:?}");
}

#[test]
fn calls_that_wait_are_refused_or_time_out_are_heard_of_and_so_are_renewals() {
    struct Trouble(Diary);
    impl Observer for Trouble {
        fn waiting(&self, _: &[u8], error: &Error) {
            self.0.note("waiting for", error.holder().unwrap().label().unwrap().as_bytes(), None);
        }

        fn busy(&self, name: &[u8], _: &Error) {
            self.0.note("busy", name, None);
        }

        fn timed_out(&self, name: &[u8], waited: Duration, _: &Error) {
            self.0.note("timed out", name, Some(waited));
        }

        fn renewed(&self, name: &[u8], remaining: Duration) {
            self.0.note("renewed", name, Some(remaining));
        }
    }
    let (servers, observer) = (start(1), Arc::new(Trouble(Diary::default())));
    let client = patient(servers.urls()).observer(Arc::clone(&observer)).connect().unwrap();
    let guard = client.mutex("a").label("me").lease(HOUR).lock().unwrap();
    client.mutex("a").try_lock().unwrap_err();
    client.mutex("a").try_lock_for(secs(2)).unwrap_err();
    guard.verify().unwrap();
    guard.extend(2 * HOUR).unwrap();
    client.close();
    assert_eq!(observer.0.lines()[..4], ["busy a", "waiting for me", "timed out a", "renewed a"]);
    let spans = observer.0.spans.lock().unwrap();
    assert!(spans[0] >= secs(2) && spans[1] > HOUR, "{spans:?}");
}

#[test]
fn a_node_is_heard_of_once_for_each_change() {
    let (mut servers, diary) = (start(1), Arc::new(Diary::default()));
    let client = patient(servers.urls()).observer(Arc::clone(&diary)).connect().unwrap();
    servers[0].kill().unwrap();
    (0..20).for_each(|_| assert!(client.mutex("job").try_lock().is_err()));
    servers[0].restart().unwrap();
    eventually("the node is up", || diary.lines().len() >= 3);
    assert_eq!(
        diary.lines(),
        ["up", "down", "up"].map(|what| format!("{what} 127.0.0.1:{}", servers[0].port()))
    );
}

#[test]
fn an_observer_that_blocks_or_panics_holds_up_no_lock() {
    struct Unruly(Mutex<()>, Diary);
    impl Observer for Unruly {
        fn acquired(&self, _: &[u8], _: Duration) {
            drop(self.0.lock());
            panic!("on purpose");
        }

        fn released(&self, name: &[u8], _: Duration) {
            self.1.note("released", name, None);
        }
    }
    let (servers, observer) = (start(1), Arc::new(Unruly(Mutex::new(()), Diary::default())));
    let client = patient(servers.urls()).observer(Arc::clone(&observer)).connect().unwrap();
    let (blocked, mutex) = (observer.0.lock().unwrap(), client.mutex("job"));
    promptly(move || (0..3).for_each(|_| mutex.lock().unwrap().release().unwrap()));
    drop(blocked);
    client.close();
    assert_eq!(observer.1.lines(), ["released job"; 3]);
}
