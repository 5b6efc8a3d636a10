-- Runs a batch: plain releases, then the other operations in order, then plain acquires.
-- Plain means exclusive, of one name, and with no place, tombstone or min_hold. Those are most of the
-- traffic, so they share their commands. An operation's error is its own reply, and the rest go on.
--   keys:      the hash of fencing counters; the lock keys of the plain releases, then of the plain
--              acquires; their queues in the same order; the other operations' keys
--   arguments: the counts of plain releases and plain acquires; what else to tell (0 for nothing,
--              1 for the stamp, 2 for the time too); an id for the stamp if there is none, or '';
--              the releases' values; the acquires' counter fields; for each acquire its value, lease
--              in ms and proposed token; the other operations' arguments (see operations.lua)
--   reply:     an array with one reply for each operation, in the order in which they ran; then the
--              stamp and the time, if they were asked for (see stamp.lua)

-- This part makes no function and few tables, because they are much of a small call's cost.
local KEYS, ARGV, try = KEYS, ARGV, redis.pcall
local releases, acquires = ARGV[1] + 0, ARGV[2] + 0
local plain, replies, stamp = releases + acquires, {}, nil

if releases > 0 then
  local values, count = redis.call('MGET', unpack(KEYS, 2, 1 + releases)), 0
  for i = 1, releases do
    replies[i] = values[i] == ARGV[4 + i] and 1 or 0
    -- The keys to delete take the place of the values that have been read.
    if replies[i] == 1 then
      count = count + 1
      values[count] = KEYS[1 + i]
    end
  end
  local deleted = count > 0 and try('DEL', unpack(values, 1, count))
  if type(deleted) == 'table' then
    for i = 1, releases do
      replies[i] = deleted
    end
  elseif deleted and try('EXISTS', unpack(KEYS, 2 + plain, 1 + plain + releases)) ~= 0 then
    for i = 1, releases do
      local queue = KEYS[1 + plain + i]
      if replies[i] == 1 and try('EXISTS', queue) ~= 0 then
        pcall(general().admit, { lock = KEYS[1 + i], queue = queue })
      end
    end
  end
end

local done, k, a = releases, 2 + 2 * plain, 5 + releases + 4 * acquires
while ARGV[a] do
  done = done + 1
  if ARGV[a] == 'x' then
    -- A plain extend. Its keys are the lock and the tombstone, and its arguments the value, lease and deadline.
    local lock, value, lease = KEYS[k], ARGV[a + 1], ARGV[a + 2]
    local found = try('MGET', lock, KEYS[k + 1])
    local left = found[1] == value and not found[2] and try('PTTL', lock)
    if type(left) == 'number' and (left >= lease + 0 or try('PEXPIRE', lock, lease) == 1) then
      replies[done] = 1
    else
      local claim = { mode = 'exclusive', value = value, tombstone = KEYS[k + 1], names = { { lock = lock } } }
      replies[done] = general().perform('e', claim, lease, ARGV[a + 3])
    end
    k, a = k + 2, a + 4
  else
    replies[done], k, a = general().run(k, a)
  end
end

if acquires > 0 then
  local any_waiters = try('EXISTS', unpack(KEYS, 2 + plain + releases, 1 + 2 * plain)) ~= 0
  local fields, raised, count = try('HMGET', KEYS[1], 'stamp', unpack(ARGV, 5 + releases, 4 + plain)), {}, 0
  stamp = fields[1]
  -- The usual acquire has no waiters, a free key, and a counter below its token that it alone uses.
  for i = 1, acquires do
    local n, a = releases + i, plain + 3 * i + 2
    local field, counter, token = ARGV[4 + n], fields[1 + i], ARGV[a + 2]
    local is_granted = counter and #counter == #token and counter < token and not raised[field]
      and not (any_waiters and try('EXISTS', KEYS[1 + plain + n]) ~= 0)
      and try('SET', KEYS[1 + n], ARGV[a], 'NX', 'PX', ARGV[a + 1])
    is_granted = is_granted and is_granted.ok
    if is_granted then
      raised[count + 1], raised[count + 2], count = field, token, count + 2
    end
    replies[done + i] = is_granted and 0 or false
    if i < acquires then
      raised[field] = true
    end
  end
  local stored = count > 0 and try('HSET', KEYS[1], unpack(raised, 1, count))
  for i = 1, acquires do
    local n, a = releases + i, plain + 3 * i + 2
    if not replies[done + i] then
      local name = { lock = KEYS[1 + n], queue = KEYS[1 + plain + n], field = ARGV[4 + n] }
      local claim = { mode = 'exclusive', value = ARGV[a], names = { name } }
      replies[done + i] = general().perform('a', claim, ARGV[a + 1], ARGV[a + 2])
    elseif type(stored) == 'table' then
      replies[done + i] = stored
    end
  end
  done = done + acquires
end

if ARGV[3] ~= '0' then
  stamp = stamp or try('HGET', KEYS[1], 'stamp')
  if ARGV[3] == '1' and type(stamp) == 'string' then
    replies[done + 1] = stamp
  else
    replies[done + 1], replies[done + 2] = general().stamp(stamp, ARGV[4])
  end
end
return replies
