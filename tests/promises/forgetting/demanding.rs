//! Servers that ask more of a script than the usual one does, and ACLs that lack a right.

use std::thread;

use super::front::Front;
use super::*;

/// It refuses a key that was not declared, as Kvrocks can. It also notes each command that is given a
/// number, which Redis 7.2.0 to 7.2.4 would pass on as `1e+8`.
const CHECKS: &str = "
local function checked(run)
  return function(name, ...)
    local has_no_key = name == 'TIME' or name == 'INFO' or name == 'PUBLISH' or name == 'PUBSUB'
    local has_many = name == 'MGET' or name == 'DEL' or name == 'EXISTS'
    for i, argument in ipairs({ ... }) do
      if type(argument) == 'number' then
        redis.call('SADD', 'given a number', name)
      end
      local is_allowed = has_no_key or i > 1 and not has_many
      for _, key in ipairs(KEYS) do
        is_allowed = is_allowed or key == argument
      end
      if not is_allowed then
        error('ERR script tried accessing undeclared key ' .. argument, 0)
      end
    end
    return run(name, ...)
  end
end
redis.call('SET', 'checked', '1')
local redis = setmetatable({ call = checked(redis.call), pcall = checked(redis.pcall) }, { __index = redis })
";

#[test]
fn long_leases_and_contention_need_no_undeclared_key_and_no_bare_number() {
    let (servers, lease) = (start(3), secs(100_000));
    let fronts: Vec<_> = servers.iter().map(|server| Front::to(server, CHECKS)).collect();
    let connect = || builder_at(fronts.iter().map(Front::url)).connect().unwrap();
    let contend = move |client: Client| {
        let rwlock = client.rwlock("rw").lease(lease);
        let takes: [&dyn Fn() -> Result<LockGuard, Error>; 5] = [
            &|| client.mutex("job").lease(lease).try_lock_for(AMPLE),
            &|| client.mutex_all(["job", "rw"]).lease(lease).try_lock_for(AMPLE),
            &|| client.semaphore("slots", 2).lease(lease).try_lock_for(AMPLE),
            &|| rwlock.try_read_for(AMPLE),
            &|| rwlock.try_write_for(AMPLE),
        ];
        for take in takes.iter().flat_map(|take| [take; 5]) {
            let guard = take().unwrap();
            guard.extend(2 * lease).unwrap();
            guard.release().unwrap();
        }
    };
    let crowd = [(); 4].map(|()| connect()).map(|client| thread::spawn(move || contend(client)));
    crowd.into_iter().for_each(joined);

    let (holder, rival) = (connect(), connect());
    let holders = Holders::new(&holder, lease);
    leave_the_unattended(&holder);
    let _leader = holder.election("leader").lease(lease).try_campaign("me").unwrap();
    servers[0].run(&["FLUSHALL"]);
    filled(&servers[0]);
    evict(&servers[1], "volatile-lru", || !servers[1].keys().contains(&"read".into()));
    Holders::are_in_the_way_of(&rival);
    assert_eq!(rival.force_release("kept").now().run().unwrap().len(), 1);
    holders.finish_before(&rival);
    for server in servers.iter() {
        assert!(server.has("checked"));
        assert_eq!(server.query::<Vec<String>>(&["SMEMBERS", "given a number"]), [""; 0]);
    }
}

#[test]
fn an_acl_that_lacks_a_right_for_witnesses_is_told_so_before_any_lock_is_taken() {
    for (right, is_lazy) in [("hdel", true), ("hdel", false), ("hscan", true), ("hscan", false)] {
        let servers = start(1);
        let denial = format!("-{right}");
        servers[0].run(&["ACL", "SETUSER", "locker", "on", ">word", "~*", "+@all", &denial]);
        let client = builder(&servers).username("locker").password("word").lazy(is_lazy).connect();
        let error = promptly(|| client?.mutex("job").lock()).unwrap_err();
        mentions(error.to_string().to_lowercase(), right);
        assert!(!error.is_retryable(), "{error}");
        assert_eq!(servers[0].calls("set"), 0);
    }
}
