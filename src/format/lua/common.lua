-- The constants and helpers that all operations use. The script starts in batch.lua.
--
-- A claim is one holder's request for a lock. An operation gets it as a table with these fields:
--   names      for each name: its keys (lock, queue, and shares if it is shared) and its counter's field
--   mode       'exclusive', 'readers' or 'permits=K'
--   value      what identifies the holder; in a semaphore, its slot and a space come first
--   tombstone  the key that ends this claim
--   note, text the key of its note and what to write there ('-' for nothing new), if it has one
--   waiter, ticket, subscribed   the claim's place in the queues, if it has one

local call, KEYS, ARGV = redis.call, KEYS, ARGV

-- The hash is the only key without an expiry, so a volatile eviction policy never takes it. It has the
-- fencing counters, the witnesses, and the fields that say how old this node's data is.
local HASH = KEYS[1]

-- These are the caller's wall clock in ms, and the id of its list of nodes.
local WALL, LIST = ARGV[4] + 0, ARGV[5]

-- These are the replies to an operation on a lock that the caller already holds.
--   GONE      this node does not have the lock for the caller
--   KEPT      the operation is done
--   RETAKEN   this node had lost the lock, and has taken it again
--   REVOKED   somebody has released the lock by force
--   RELEASED  its holder has released it
local GONE, KEPT, RETAKEN, REVOKED, RELEASED = 0, 1, 2, 3, 4

-- Writes a number as an argument of a command, because some servers would pass 100000000 as '1e+8'.
local function whole(number)
  return string.format('%.0f', number)
end

-- `now` returns the server's clock in ms. It reads the clock only once, and keeps the result here.
local clock
local function now()
  if not clock then
    local time = call('TIME')
    clock = time[1] * 1000 + math.floor(time[2] / 1000)
  end
  return clock
end

-- A server that is out of memory refuses only a script's first write, and only one that may grow.
-- An operation that keeps or ends a lock must not be refused, so it first makes this empty write.
local has_written
local function allow_writes()
  has_written = has_written or call('HDEL', HASH, '')
end

-- Runs a command that we can do without, and returns false if it fails. Some servers refuse every key
-- that the caller has not declared, and some do so by an error that `redis.pcall` does not catch.
local function try_command(...)
  local ok, reply = pcall(call, ...)
  return ok and reply
end

-- Makes the name of a key or channel that belongs to another client, which our caller could not declare.
local function helper(role, of)
  return string.sub(HASH, 1, -1 - #'fence') .. role .. of
end

-- Returns the key's value, or false if there is no key, or a table if the key is not a string.
-- Nothing of ours is over 64 KiB, and reading a long value would hold the server up, so '?' stands for it.
local function read(key)
  local size = redis.pcall('STRLEN', key)
  if type(size) == 'number' and size > 65536 then
    return '?'
  end
  local value = redis.pcall('GET', key)
  if type(value) == 'table' and not string.find(value.err, 'WRONGTYPE', 1, true) then
    error(value.err, 0)
  end
  return value
end

local stamp
local function read_stamp()
  stamp = stamp or call('HGET', HASH, 'stamp') or ''
  return stamp
end

-- The stamp starts with a random id for this node's data. A new id tells clients that the data was lost.
local function stamp_id()
  return string.match(read_stamp(), '^%x*')
end

-- Says whether clients with this list of nodes are refused, because another list is in use here.
local function is_replaced(list)
  return string.find(read_stamp(), ' !' .. list, 1, true)
end

