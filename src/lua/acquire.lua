-- Raises a fencing counter to `token`, never lowering it, and returns what it was.
-- Tokens are stored as the text that the client sent, because Lua would print them as floats.
local function raise(field, token)
  local stored = call('HGET', COUNTERS, field)
  local counter = 0
  if stored then
    counter = tonumber(stored)
    if not (counter and counter >= 0 and counter < 2 ^ 53 - 2) then
      error('ERR fencing counter ' .. field .. ' is not a number below 2^53', 0)
    end
  else
    -- One long value makes the server keep a real hash table instead of a list that it scans.
    call('HSET', COUNTERS, 'pad', string.rep('-', 65))
  end
  if counter < tonumber(token) then
    call('HSET', COUNTERS, field, token)
  end
  return counter
end

-- Takes a free lock.
--   keys:      lock
--   arguments: value, lease in ms, counter field, proposed token
--   reply:     granted: the counter before this call
--              refused: {the key's type, its value if quorumlock wrote it, its PTTL}
local function acquire(k, a)
  local key = KEYS[k]
  if call('SET', key, ARGV[a], 'NX', 'PX', ARGV[a + 1]) then
    return raise(ARGV[a + 2], ARGV[a + 3])
  end
  local kind, value = 'string', read(key)
  if type(value) ~= 'string' then
    kind, value = redis.pcall('TYPE', key).ok or 'non-string', ''
  elseif #value > 1024 or not string.find(value, '^ql%d+ ') then
    value = ''
  end
  return { kind, value, call('PTTL', key) }
end

-- Records a token that is above the proposed one, if the lock is still ours.
--   keys:      lock
--   arguments: value, counter field, token
--   reply:     KEPT or GONE
local function record(k, a)
  if read(KEYS[k]) ~= ARGV[a] then
    return GONE
  end
  raise(ARGV[a + 1], ARGV[a + 2])
  return KEPT
end

