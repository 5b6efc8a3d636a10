-- Runs a batch: plain releases, then the other operations in order, then plain acquires.
-- Plain means exclusive, of one name, and with no place, tombstone or min_hold. Those are most of the
-- traffic, so they share their commands. An operation's error is its own reply, and the rest go on.
--   keys:      the hash of fencing counters; the lock keys of the plain releases, then of the plain
--              acquires; their queues in the same order; the other operations' keys
--   arguments: the counts of plain releases and plain acquires; the releases' values; the acquires'
--              counter fields; for each acquire its value, lease in ms and proposed token; the other
--              operations' arguments (see operations.lua)
--   reply:     an array with one reply for each operation, in the order in which they ran

local releases, acquires = tonumber(ARGV[1]), tonumber(ARGV[2])
local plain, replies = releases + acquires, {}
local first_other = 3 + releases + 4 * acquires

-- Whether any of the plain operations from `first` to `last` has waiters.
local function has_waiters(first, last)
  return call('EXISTS', unpack(KEYS, 1 + plain + first, 1 + plain + last)) > 0
end

local function release_plainly()
  local values, ours, count = call('MGET', unpack(KEYS, 2, 1 + releases)), {}, 0
  for i = 1, releases do
    if values[i] == ARGV[2 + i] then
      count = count + 1
      ours[count], replies[i] = KEYS[1 + i], KEPT
    else
      replies[i] = GONE
    end
  end
  if count > 0 then
    call('DEL', unpack(ours))
    if has_waiters(1, releases) then
      for i = 1, releases do
        if replies[i] == KEPT and has_waiters(i, i) then
          pcall(general().nudge, { lock = KEYS[1 + i], queue = KEYS[1 + plain + i] })
        end
      end
    end
  end
end

local function acquire_plainly(done)
  local any_waiters, refused = has_waiters(releases + 1, plain), {}
  local counters, raised = call('HMGET', COUNTERS, unpack(ARGV, 3 + releases, 2 + plain)), {}
  for i = 1, acquires do
    local n, a = releases + i, plain + 3 * i
    local set = not (any_waiters and has_waiters(n, n))
      and redis.pcall('SET', KEYS[1 + n], ARGV[a], 'NX', 'PX', ARGV[a + 1])
    if not set then
      refused[#refused + 1] = i
    elseif set.err then
      replies[done + i] = set
    else
      replies[done + i] = raise(raised, ARGV[2 + n], counters[i], ARGV[a + 2])
    end
  end
  store(raised)
  for _, i in ipairs(refused) do
    local n, a = releases + i, plain + 3 * i
    local name = { lock = KEYS[1 + n], queue = KEYS[1 + plain + n], field = ARGV[2 + n] }
    local claim = { mode = 'exclusive', value = ARGV[a], names = { name } }
    replies[done + i] = caught(pcall(general().acquire, claim, ARGV[a + 1], ARGV[a + 2]))
  end
end

-- Runs `count` plain operations. An error in a command that they share is the reply of each.
local function together(operation, done, count)
  if count > 0 then
    local failure = caught(pcall(operation, done))
    for i = 1, failure and count or 0 do
      replies[done + i] = failure
    end
  end
  return done + count
end

local done, k, a = together(release_plainly, 0, releases), 2 + 2 * plain, first_other
while ARGV[a] do
  done = done + 1
  replies[done], k, a = general().run(k, a)
end
together(acquire_plainly, done, acquires)
return replies
