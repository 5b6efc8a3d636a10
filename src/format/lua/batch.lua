-- Runs a batch, which is the requests that one client had waiting for this node. `SCRIPT` in ../call.rs
-- joins the files of this folder into one script, which starts here and returns at the end of chores.lua.
--
-- Most operations are plain: they are on one exclusive lock, and have no place in the queue, no tombstone
-- and no min_hold. A plain acquire is `SET key value NX PX lease`, and it also stores the fencing
-- token and a witness (see witness.lua). A plain release deletes the key and its witness, if the key
-- still has the caller's value. This file runs the plain operations together, so that they share
-- their commands. It passes whatever is unusual to `general()`, whose operations are in acquire.lua,
-- extend.lua and release.lua. Read those for the rules, because this file is only a shortcut.
--
-- The plain releases run first, then the other operations in order, and then the plain acquires.
-- If an operation fails, the error is its reply, and the others still run.
--   keys:      the hash
--              the lock keys of the plain releases, and then those of the plain acquires
--              the queues of the same locks, in the same order
--              the keys of the other operations
--   arguments: how many plain releases there are, and how many plain acquires
--              the letters of the chores (see chores.lua), or ''
--              the caller's wall clock in ms, and the id of its list of nodes
--              the value of each plain release
--              for the plain acquires: all counter fields, all witness fields, all values, all
--              proposed tokens in rising order, and all leases in ms
--              the arguments of the other operations (see `x` below for plain extends, and operations.lua)
--   reply:     one reply for each operation, in the order in which they ran. A plain acquire's 0 is a
--              grant with the proposed token. A release's 1 means that the key was the caller's.
--              the node's stamp, if a chore asked for it or a release found no key
--              the other replies of the chores

-- The code below makes no function and few tables, because making them is much of a small call's cost.
local KEYS, ARGV, try = KEYS, ARGV, redis.pcall
local releases, acquires, chores = ARGV[1] + 0, ARGV[2] + 0, ARGV[3]
local plain, replies, stamp, now = releases + acquires, {}, nil, nil

if releases > 0 then
  local values, count = redis.call('MGET', unpack(KEYS, 2, 1 + releases)), 0
  local fields = { unpack(KEYS, 2, 1 + releases) }
  for i = 1, releases do
    local value = values[i]
    if value == ARGV[5 + i] then
      -- To save a table, `values` is reused for the keys to delete, and `fields` for their witnesses.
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
      -- A key that was evicted leaves a witness, which must go too. If there is none, the node may
      -- have lost its data, so the reply carries the stamp for the client to check.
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
  if ARGV[a] == 'x' then
    -- These are plain extends with one lease. Their keys are all locks and then all tombstones. Their
    -- arguments are their count, the lease, all values and all deadlines.
    local count, lease, fields, writes, n = ARGV[a + 1] + 0, ARGV[a + 2], {}, {}, 0
    for i = 1, 2 * count do
      fields[i] = (i <= count and 'held:' or 'ended:') .. KEYS[k + i - 1]
    end
    local found, stored = try('MGET', unpack(KEYS, k, k + 2 * count - 1)), try('HMGET', KEYS[1], unpack(fields))
    local ms, ends, wall_ends = lease + 0, (now or 0) + lease, ARGV[4] + lease
    local terms = string.format('%.0f %.0f %s %s ', ends, wall_ends, lease, ARGV[5])
    -- The usual extend finds its key, its witness and no tombstone, and makes the first two last longer.
    -- Any other is left without a reply here, and the next loop passes it to `general()`.
    for i = 1, now and count or 0 do
      local lock, value = KEYS[k + i - 1], ARGV[a + 2 + i]
      local old_end, old_wall_end = string.match(stored[i] or '', '^(%d+) (%d+) ')
      local left = found[i] == value and not found[count + i] and not stored[count + i]
        and old_end and old_end + 0 <= ends and old_wall_end + 0 <= wall_ends and try('PTTL', lock)
      if type(left) == 'number' and left <= ms and try('PEXPIRE', lock, lease) == 1 then
        writes[n + 1], writes[n + 2] = fields[i], terms .. value
        replies[done + i], n = 1, n + 2
      end
    end
    local is_written = n > 0 and try('HSET', KEYS[1], unpack(writes)) == 0
    for i = 1, count do
      if not (is_written and replies[done + i]) then
        local names = { { lock = KEYS[k + i - 1] } }
        local claim = { mode = 'exclusive', value = ARGV[a + 2 + i], tombstone = KEYS[k + count + i - 1], names = names }
        replies[done + i] = general().perform('e', claim, lease, ARGV[a + 2 + count + i])
      end
    end
    done, k, a = done + count, k + 2 * count, a + 3 + 2 * count
  elseif ARGV[a] == 'R' or ARGV[a] == 'W' then
    -- A read or a write of a job's record. It has one key, and two arguments.
    done = done + 1
    local ok, reply = pcall(records()[ARGV[a]], KEYS[k], ARGV[a + 1], ARGV[a + 2])
    replies[done], k, a = (ok or type(reply) == 'table') and reply or { err = reply }, k + 1, a + 3
  else
    done = done + 1
    replies[done], k, a = general().run(k, a)
    chores = chores == '' and replies[done] == 0 and 's' or chores
  end
end

if acquires > 0 then
  -- These are offsets into ARGV. For example, acquire number `i` has its value at ARGV[values + i].
  local counters = 5 + releases
  local witnesses, values, tokens, leases = counters + acquires, counters + 2 * acquires, counters + 3 * acquires, counters + 4 * acquires
  local any_waiters = try('EXISTS', unpack(KEYS, 2 + plain + releases, 1 + 2 * plain)) ~= 0
  local stored = try('HMGET', KEYS[1], 'stamp', unpack(ARGV, counters + 1, values))
  stamp = stored[1]
  -- The table starts at its full size, because growing one is slow.
  local writes, count, last_lease, terms = { unpack(ARGV, counters + 1, leases) }, 0, nil, nil
  local may_be_replaced = stamp and string.find(stamp, ARGV[5], 1, true)
  -- The usual acquire finds no waiters, no key and no witness, and a counter below its token.
  -- Any other is left without a reply here, and the next loop passes it to `general()`.
  for i = 1, now and not may_be_replaced and acquires or 0 do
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
