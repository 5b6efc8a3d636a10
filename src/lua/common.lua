-- What the operations share. The files of this folder are joined into one script; see batch.lua.
--
-- An operation on a lock takes a claim, which is a table of:
--   names      for each name: its keys (lock, queue, and shares if it is shared) and its counter's field
--   mode       'exclusive', 'readers' or 'permits=K'
--   value      what identifies the holder; in a semaphore, its slot and a space come first
--   tombstone  the key that ends this claim
--   waiter, ticket, subscribed   the claim's place in the queues, if it has one

local call, KEYS, ARGV = redis.call, KEYS, ARGV

-- The hash of fencing counters.
local COUNTERS = KEYS[1]

-- Replies of the operations on a lock that was granted.
local GONE, KEPT, RETAKEN, REVOKED = 0, 1, 2, 3

-- The key's value: false if there is no key, and a table if the key is not a string.
local function read(key)
  local value = redis.pcall('GET', key)
  if type(value) == 'table' and not string.find(value.err, 'WRONGTYPE', 1, true) then
    error(value.err, 0)
  end
  return value
end

-- Raises a fencing counter that holds `stored` to `token` in the table `raised`, never lowering it.
-- Returns the counter if it is not below the token, and otherwise 0.
-- Tokens stay the text that the client sent, because Lua would print them as floats.
local function raise(raised, field, stored, token)
  stored = raised[field] or stored
  if not stored then
    -- One long value makes the server keep a real hash table instead of a list that it scans.
    raised.pad = string.rep('-', 65)
  elseif #stored ~= #token or stored >= token then
    local counter = tonumber(stored)
    if not (counter and counter >= 0 and counter < 2 ^ 53 - 2) then
      return { err = 'ERR fencing counter ' .. field .. ' is not a number below 2^53' }
    elseif counter >= tonumber(token) then
      return counter
    end
  end
  raised[field] = token
  return 0
end

-- Writes what `raise` collected.
local function store(raised)
  local arguments, count = {}, 0
  for field, token in pairs(raised) do
    arguments[count + 1], arguments[count + 2], count = field, token, count + 2
  end
  if count > 0 then
    call('HSET', COUNTERS, unpack(arguments))
  end
end

-- What pcall returned, as a reply.
local function caught(ok, reply)
  if ok or type(reply) == 'table' then
    return reply
  end
  return { err = reply }
end

