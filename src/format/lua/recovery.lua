-- This file puts back a lock's keys if they have vanished before their witnesses ended. Every operation
-- reads a lock through `read_lock`, which does this first, so no operation sees that anything was lost.

-- This table has the names that this batch has recovered. An entry is 1 if only the lock key has
-- been recovered, and 2 if nothing is left to do for the name's shares either.
local recovered = {}

-- A lost key cannot be put back if somebody else has set it since. For each such name, this table has
-- the ms that its witness has left, during which we grant the name to nobody.
local spoken_for = {}

local function field_of_share(name, share)
  return 'held' .. (string.match(share, 'ql1 (%x%x)') or '00') .. ':' .. name.lock
end

local function recover_exclusive(name, value, stored)
  local field = 'held:' .. name.lock
  local witness = standing_witnesses(field, stored)[1]
  if not witness then
    return
  elseif value then
    spoken_for[name.lock] = witness.node_end - now()
  else
    restore(name.lock, witness.value, witness)
  end
end

-- Returns the fields that may have the witness of a lost share. If the set of shares is still there,
-- only its expired members can be lost. Otherwise any of the 256 fields may have one.
local function fields_in_doubt(name, is_intact)
  local fields = {}
  if is_intact and not name.shares then
    return fields
  elseif is_intact and call('ZCARD', name.shares) > 0 then
    for _, share in ipairs(call('ZRANGEBYSCORE', name.shares, '-inf', whole(now()))) do
      fields[#fields + 1] = field_of_share(name, share)
    end
    return fields
  end
  for i = 1, 256 do
    fields[i] = string.format('held%02x:', i - 1) .. name.lock
  end
  return fields
end

-- Puts back the shares of a name, and its lock key, whose value should be `marker`.
local function recover_shared(name, value, marker)
  local last, is_done = nil, {}
  for _, field in ipairs(fields_in_doubt(name, value == marker)) do
    for _, witness in ipairs(not is_done[field] and standing_witnesses(field) or {}) do
      last = last and last.node_end > witness.node_end and last or witness
      if name.shares and (not value or value == marker) then
        allow_writes()
        call('ZADD', name.shares, whole(witness.node_end), witness.value)
      end
    end
    is_done[field] = true
  end
  if not last then
    return value ~= marker and call('HDEL', HASH, 'held:' .. name.lock)
  elseif value and value ~= marker then
    spoken_for[name.lock] = last.node_end - now()
    return
  end
  local left = math.max(last.node_end - now(), call('PTTL', name.lock))
  attest('held:' .. name.lock, marker, left)
  call('SET', name.lock, marker, 'PX', whole(left))
  if name.shares then
    call('PEXPIRE', name.shares, whole(left))
  end
end

-- Recovers what the name has lost, and then returns its lock key's value, as `read` does.
local function read_lock(name)
  local value, depth = read(name.lock), name.shares and 2 or 1
  if (recovered[name.lock] or 0) >= depth then
    return value
  end
  local stored = call('HGET', HASH, 'held:' .. name.lock)
  local witness = witnesses(stored)[1]
  if not witness then
    recovered[name.lock] = 2
    return value
  elseif not string.find(witness.value, '^ql1 %x+ ') then
    recover_shared(name, value, witness.value)
  elseif is_freed(witness.value) then
    -- This node missed the release, and has learned of it from another.
    call('HDEL', HASH, 'held:' .. name.lock)
    if value == witness.value then
      call('DEL', name.lock)
    end
  elseif value ~= witness.value then
    recover_exclusive(name, value, stored)
  else
    recovered[name.lock] = 2
    return value
  end
  recovered[name.lock] = depth
  return read(name.lock)
end

