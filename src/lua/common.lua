-- What the operations share. The files of this folder are joined into one script; see batch.lua.

local call, KEYS, ARGV = redis.call, KEYS, ARGV

-- The hash of fencing counters.
local COUNTERS = KEYS[1]

-- Replies of the operations on a lock that was granted.
local GONE, KEPT, RETAKEN = 0, 1, 2

-- The key's value: false if there is no key, and a table if the key is not a string.
local function read(key)
  local value = redis.pcall('GET', key)
  if type(value) == 'table' and not string.find(value.err, 'WRONGTYPE', 1, true) then
    error(value.err, 0)
  end
  return value
end

