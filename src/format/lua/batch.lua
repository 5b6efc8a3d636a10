-- Runs a batch: plain releases, then the other operations in order, then plain acquires.
-- Plain means exclusive, of one name, and with no place, tombstone or min_hold. Those are most of the
-- traffic, so they share their commands. An operation's error is its own reply, and the rest go on.
--   keys:      the hash; the lock keys of the plain releases, then of the plain acquires; their queues
--              in the same order; the other operations' keys
--   arguments: the counts of plain releases and plain acquires; the letters of chores (see
--              chores.lua), or ''; the caller's wall clock in ms; the id of its list of
--              nodes; the releases' values; the acquires' counter fields, then their witnesses' fields,
--              their values, their proposed tokens, which rise, and their leases in ms; the other
--              operations' arguments (see operations.lua)
--   reply:     an array with one reply for each operation, in the order in which they ran; then the
--              stamp, if it was asked for or a release found no key; then the chores' other replies

-- This part makes no function and few tables, because they are much of a small call's cost.
local KEYS, ARGV, try = KEYS, ARGV, redis.pcall
local releases, acquires, chores = ARGV[1] + 0, ARGV[2] + 0, ARGV[3]
local plain, replies, stamp, now = releases + acquires, {}, nil, nil

if releases > 0 then
  local values, count = redis.call('MGET', unpack(KEYS, 2, 1 + releases)), 0
  local fields = { unpack(KEYS, 2, 1 + releases) }
  for i = 1, releases do
    local value = values[i]
    if value == ARGV[5 + i] then
      -- The keys to delete take the place of the values that have been read.
      count = count + 1
      local lock = fields[i]
      replies[i], values[count], fields[count] = 1, lock, 'held:' .. lock
    else
      replies[i] = value and 0
    end
  end
  local deleted = count > 0 and try('HDEL', KEYS[1], unpack(fields, 1, count))
  deleted = type(deleted) == 'number' and try('DEL', unpack(values, 1, count)) or deleted
  local any_waiters = deleted and try('EXISTS', unpack(KEYS, 2 + plain, 1 + plain + releases)) ~= 0
  local is_all_done = deleted == releases and not any_waiters
  for i = 1, is_all_done and 0 or releases do
    local lock, queue = KEYS[1 + i], KEYS[1 + plain + i]
    if type(deleted) == 'table' then
      replies[i] = deleted
    elseif replies[i] ~= 1 then
      -- The key may have gone early. If its witness has gone too, the stamp tells why.
      local has_witness = not replies[i] and try('HGET', KEYS[1], 'held:' .. lock)
      local claim = has_witness and { mode = 'exclusive', value = ARGV[5 + i], names = { { lock = lock, queue = queue } } }
      replies[i], chores = claim and general().perform('r', claim, '0', '0', '0') or 0, chores == '' and 's' or chores
    elseif any_waiters and try('EXISTS', queue) ~= 0 then
      pcall(general().admit, { lock = lock, queue = queue })
    end
  end
end

local done, k, a = releases, 2 + 2 * plain, 6 + releases + 5 * acquires
if acquires > 0 or ARGV[a] then
  local time = try('TIME')
  now = time[1] and time[1] * 1000 + (time[2] - time[2] % 1000) / 1000
end

while ARGV[a] do
  done = done + 1
  if ARGV[a] == 'x' then
    -- A plain extend. Its keys are the lock and the tombstone, and its arguments the value, lease and deadline.
    local lock, value, lease = KEYS[k], ARGV[a + 1], ARGV[a + 2]
    local found, witnesses = try('MGET', lock, KEYS[k + 1]), try('HMGET', KEYS[1], 'held:' .. lock, 'ended:' .. KEYS[k + 1])
    local node_end, wall_end, holder = string.match(witnesses[1] or '', '^(%d+) (%d+) %d+ %x* (.*)')
    -- The usual extend finds its key and its witness, and makes both last longer.
    local left = now and found[1] == value and holder == value and not found[2] and not witnesses[2]
      and node_end - lease <= now and wall_end - lease <= ARGV[4] + 0 and try('PTTL', lock)
    local witness = type(left) == 'number' and left <= lease + 0 and try('PEXPIRE', lock, lease) == 1
      and string.format('%.0f %.0f %s %s ', now + lease, ARGV[4] + lease, lease, ARGV[5]) .. value
    if witness and try('HSET', KEYS[1], 'held:' .. lock, witness) == 0 then
      replies[done] = 1
    else
      local claim = { mode = 'exclusive', value = value, tombstone = KEYS[k + 1], names = { { lock = lock } } }
      replies[done] = general().perform('e', claim, lease, ARGV[a + 3])
    end
    k, a = k + 2, a + 4
  elseif ARGV[a] == 'R' or ARGV[a] == 'W' then
    -- A read or a write of a job's record. It has one key, and two arguments.
    local ok, reply = pcall(records()[ARGV[a]], KEYS[k], ARGV[a + 1], ARGV[a + 2])
    replies[done], k, a = (ok or type(reply) == 'table') and reply or { err = reply }, k + 1, a + 3
  else
    replies[done], k, a = general().run(k, a)
    chores = chores == '' and replies[done] == 0 and 's' or chores
  end
end

if acquires > 0 then
  -- These come just before the first acquire's counter field, witness's field, value, token and lease.
  local counters = 5 + releases
  local witnesses, values, tokens, leases = counters + acquires, counters + 2 * acquires, counters + 3 * acquires, counters + 4 * acquires
  local any_waiters = try('EXISTS', unpack(KEYS, 2 + plain + releases, 1 + 2 * plain)) ~= 0
  local stored = try('HMGET', KEYS[1], 'stamp', unpack(ARGV, counters + 1, values))
  stamp = stored[1]
  -- The table starts at its full size, because growing one is slow.
  local writes, count, last_lease, terms = { unpack(ARGV, counters + 1, leases) }, 0, nil, nil
  local may_be_out = stamp and string.find(stamp, ARGV[5], 1, true)
  -- The usual acquire has no waiters, no key and no witness, and a counter below its token.
  for i = 1, now and not may_be_out and acquires or 0 do
    local counter, token, value, lease = stored[1 + i], ARGV[tokens + i], ARGV[values + i], ARGV[leases + i]
    local granted = counter and #counter == #token and counter < token and not stored[1 + acquires + i]
      and not (any_waiters and try('EXISTS', KEYS[1 + plain + releases + i]) ~= 0)
      and try('SET', KEYS[1 + releases + i], value, 'NX', 'PX', lease)
    if granted and granted.ok then
      if lease ~= last_lease then
        local ends, wall_ends = now + lease, ARGV[4] + lease
        -- This is quicker than '%.0f', and each part fits the integers of a 32-bit server.
        terms = string.format('%d%06d %d%06d %s %s ', ends / 1e6, ends % 1e6, wall_ends / 1e6, wall_ends % 1e6, lease, ARGV[5])
        last_lease = lease
      end
      writes[count + 1], writes[count + 2] = ARGV[counters + i], token
      writes[count + 3], writes[count + 4] = ARGV[witnesses + i], terms .. value
      replies[done + i], count = 0, count + 4
    end
  end
  local written = count > 0 and try('HSET', KEYS[1], unpack(writes, 1, count))
  local is_all_granted = count == 4 * acquires and type(written) == 'number'
  for i = 1, is_all_granted and 0 or acquires do
    if not replies[done + i] then
      local name = { lock = KEYS[1 + releases + i], queue = KEYS[1 + plain + releases + i], field = ARGV[counters + i] }
      local claim = { mode = 'exclusive', value = ARGV[values + i], names = { name } }
      replies[done + i] = general().perform('a', claim, ARGV[leases + i], ARGV[tokens + i])
    elseif type(written) == 'table' then
      replies[done + i] = written
    end
  end
  done = done + acquires
end
