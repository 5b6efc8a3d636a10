-- Marks a server for a trial. A server that has the mark already shares its data with one that was
-- marked before.
--
-- KEYS[1]  the trial's hash
-- ARGV[1]  the milliseconds after which the hash expires, in case the client dies
-- Reply    1 if the mark is new, and otherwise 0
local is_new = redis.call('HSET', KEYS[1], 'trial', '')
redis.call('PEXPIRE', KEYS[1], ARGV[1])
return is_new
