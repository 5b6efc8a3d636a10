-- What the operations share. The files of this folder are joined into one script; see batch.lua.
--
-- An operation on a lock takes a claim, which is a table of:
--   names      for each name: its keys (lock, queue, and shares if it is shared) and its counter's field
--   mode       'exclusive', 'readers' or 'permits=K'
--   value      what identifies the holder; in a semaphore, its slot and a space come first
--   tombstone  the key that ends this claim
--   note, text the key of its note and what to write there ('-' for nothing new), if it has one
--   waiter, ticket, subscribed   the claim's place in the queues, if it has one

local call, KEYS, ARGV = redis.call, KEYS, ARGV

-- The hash of fencing counters.
local COUNTERS = KEYS[1]

-- Replies of the operations on a lock that was granted.
local GONE, KEPT, RETAKEN, REVOKED, RELEASED = 0, 1, 2, 3, 4

-- The values of a tombstone. A space and a reason may follow the first.
local BY_FORCE, BY_RELEASE = '1', 'released'

-- The name of a helper key or channel that the client could not know.
local function helper(role, of)
  return string.sub(COUNTERS, 1, -1 - #'fence') .. role .. of
end

-- The key's value: false if there is no key, and a table if the key is not a string.
local function read(key)
  local value = redis.pcall('GET', key)
  if type(value) == 'table' and not string.find(value.err, 'WRONGTYPE', 1, true) then
    error(value.err, 0)
  end
  return value
end

