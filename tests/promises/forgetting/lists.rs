//! Clients that list different nodes.

use super::*;

fn listing(servers: &[Server], nodes: &[usize]) -> Client {
    builder_at(nodes.iter().map(|node| servers[*node].url())).connect().unwrap()
}

#[test]
fn a_list_that_need_not_overlap_is_refused_until_the_locks_of_the_other_are_gone() {
    let pairs: [(&[usize], &[usize]); 3] =
        [(&[0], &[0, 1, 2]), (&[0, 1, 2], &[0]), (&[0, 1, 2], &[0, 1, 3])];
    for (first, second) in pairs {
        let servers = start(4);
        let (holder, rival) = (listing(&servers, first), listing(&servers, second));
        let guard = holder.mutex("job").lease(HOUR).try_lock().unwrap();
        held_on(&servers[..1], "job");
        for name in ["job", "other"] {
            let error = rival.mutex(name).try_lock_for(AMPLE).unwrap_err();
            assert!(error.is_config(), "{error}");
            first.iter().chain(second).for_each(|node| mentions(&error, &name_of(&servers[*node])));
        }
        guard.verify().unwrap();
        guard.release().unwrap();
        free_on(&servers, "job");

        // The two change places, and the client that was there first finds that out.
        let _guard = rival.mutex("job").lease(HOUR).try_lock().unwrap();
        held_on(&servers[..1], "job");
        assert!(holder.mutex("job").try_lock().is_err());
        assert!(holder.mutex("job").try_lock_for(AMPLE).unwrap_err().is_config());
    }
}

#[test]
fn a_host_that_brings_an_old_server_into_its_list_is_refused_each_time_that_it_comes() {
    let mut servers = start(4);
    // The restart undoes `init`, so only its uptime shows that this server is none of the others.
    servers[3].restart().unwrap();
    eventually("it is old", || servers[3].stat("uptime_in_seconds") > 8);
    let _guard = listing(&servers, &[0, 1, 2]).mutex("job").lease(HOUR).try_lock().unwrap();
    held_on(&servers[..3], "job");

    let first = listing(&servers, &[0, 1, 3]);
    assert!(first.mutex("other").try_lock_for(AMPLE).unwrap_err().is_config());
    filled(&servers[3]);
    let uptime = servers[3].stat("uptime_in_seconds");
    eventually("its papers are old", || {
        servers[3].stat("uptime_in_seconds") > uptime + QUARANTINE.as_secs()
    });
    let second = listing(&servers, &[0, 1, 3]);
    assert!(second.mutex("other").try_lock_for(AMPLE).unwrap_err().is_config());
}

fn name_of(server: &Server) -> String {
    format!("127.0.0.1:{}", server.port())
}

#[test]
fn other_spellings_and_another_order_are_the_same_list() {
    let servers = start(3);
    let (holder, links) = (client(&servers), servers.relays().unwrap());
    let _guard = holder.mutex("held").try_lock().unwrap();
    let by_name = servers.iter().rev().map(|server| format!("localhost:{}", server.port()));
    for other in [builder_at(by_name), builder_at(urls(&links))] {
        let other = other.connect().unwrap();
        assert!(other.mutex("held").try_lock().unwrap_err().is_busy());
        works(&other);
    }
}

#[test]
fn a_node_is_replaced_one_step_at_a_time_while_locks_are_held() {
    let servers = start(4);
    let mut held = listing(&servers, &[0, 1, 2]).mutex("0").try_lock().unwrap();
    for (step, nodes) in [&[0, 1, 2, 3][..], &[1, 2, 3]].into_iter().enumerate() {
        let next = listing(&servers, nodes);
        assert!(next.mutex(step.to_string()).try_lock().unwrap_err().is_busy());
        let guard = next.mutex((step + 1).to_string()).try_lock().unwrap();
        held.verify().unwrap();
        std::mem::replace(&mut held, guard).release().unwrap();
        free_on(&servers, &step.to_string());
    }
}

#[test]
fn a_member_that_is_dead_or_has_forgotten_is_no_proof_of_another_list() {
    let mut servers = start(3);
    let holder = client(&servers);
    let _guard = holder.mutex("held").lease(HOUR).try_lock().unwrap();
    held_on(&servers, "held");
    servers[2].kill().unwrap();
    works(&client(&servers));
    servers[2].restart().unwrap();
    let links = servers.relays().unwrap();
    works(&builder_at(urls(&links)).connect().unwrap());
}

#[test]
fn an_idle_client_hears_of_another_list_from_a_node_that_is_slower_than_its_majority() {
    let servers = start(3);
    let links = servers.relays().unwrap();
    links[0].delay(ms(20));
    let idle = builder_at(urls(&links)).connect().unwrap();
    voting(&idle, &servers);
    let _guard = listing(&servers, &[0]).mutex("job").try_lock().unwrap();
    assert!(idle.mutex("job").try_lock().is_err());
}
