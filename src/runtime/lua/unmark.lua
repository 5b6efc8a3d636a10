-- Deletes a trial's hash. It is a script so that it needs the same rights as locking does.
--
-- KEYS[1]  the trial's hash
-- Reply    1 if the hash was there, and otherwise 0
return redis.call('DEL', KEYS[1])
