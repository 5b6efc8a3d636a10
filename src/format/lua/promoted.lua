-- A script of its own. A server does not say when it was promoted, so the first client to notice
-- writes the time down for all the others.
--   keys:      the hash of fencing counters
--   arguments: the server's replication id, which is new after each promotion
--   reply:     the seconds since that id was first seen

local now = tonumber(redis.call('TIME')[1])
local id, seen = string.match(redis.call('HGET', KEYS[1], 'promoted') or '', '^(%x+) (%d+)$')
if id ~= ARGV[1] then
  seen = now
  redis.call('HSET', KEYS[1], 'promoted', ARGV[1] .. ' ' .. now)
end
-- Both times were rounded down.
return math.max(now - seen - 1, 0)
