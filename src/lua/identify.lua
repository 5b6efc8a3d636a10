-- A script of its own. It names this server's data, for a user who may not read the server's run_id.
--   keys:      the hash of fencing counters
--   arguments: a random name, to be used if the data has none yet
--   reply:     the name

local name = redis.call('HGET', KEYS[1], 'id')
if not name then
  name = ARGV[1]
  redis.call('HSET', KEYS[1], 'id', name)
end
return name
