-- This file takes, keeps and frees one name. An exclusive holder's value is in the lock key.
-- Readers and permit holders are members of the sorted set `shares`, scored by expiry, and the lock
-- key holds 'ql1 ' .. mode until the last of them expires.

local FOREVER = 2 ^ 40

-- Returns the lock key's type, its value if quorumlock wrote it, and its PTTL.
local function describe(name)
  local key, kind, value = name.lock, 'string', read_lock(name)
  if not value then
    kind, value = 'none', ''
  elseif type(value) == 'table' then
    kind, value = redis.pcall('TYPE', key).ok or 'non-string', ''
  elseif #value > 1024 or not string.find(value, '^ql%d+ ') then
    value = ''
  end
  return kind, value, call('PTTL', key)
end

-- Returns how many ms the claim has left on the name, or nil if it does not hold it.
local function time_left(name, claim)
  local value = read_lock(name)
  if not name.shares then
    return value == claim.value and call('PTTL', name.lock) or nil
  end
  local expiry = value == 'ql1 ' .. claim.mode and tonumber(call('ZSCORE', name.shares, claim.value))
  return expiry and expiry > now() and expiry - now() or nil
end

-- Drops the shares that have expired. The clock stands still for a batch, so once is enough.
local swept = {}
local function sweep(name)
  swept[name.lock] = swept[name.lock] or call('ZREMRANGEBYSCORE', name.shares, '-inf', whole(now()))
end

local function time_to_next_expiry(name)
  local first = call('ZRANGE', name.shares, '0', '0', 'WITHSCORES')[2]
  return first and first - now() or 0
end

-- Returns how many ms it will be until the name has room for a holder of `mode`, if nobody releases
-- or renews. It also returns how many such holders may then enter together.
local function time_to_room(name, mode)
  local value, permits = read_lock(name), permits_of(mode)
  local room = permits or mode == 'readers' and math.huge or 1
  if spoken_for[name.lock] then
    return spoken_for[name.lock], 1
  elseif not value then
    return 0, room
  elseif value ~= 'ql1 ' .. mode then
    local left = call('PTTL', name.lock)
    return left < 0 and FOREVER or left + 1, 1
  elseif not permits then
    return 0, room
  elseif not name.shares then
    return 0, 1
  end
  sweep(name)
  room = permits - call('ZCARD', name.shares)
  return room > 0 and 0 or time_to_next_expiry(name), math.max(room, 1)
end

-- A semaphore can have room while the slot that the claim chose is taken. Then this returns all the
-- slots, so that the client can choose a free one.
local function slots_in_the_way(name, claim)
  local slot = string.match(claim.value, '^(%d+) ')
  local slots = slot and read(name.lock) and roster_of(name, claim.mode).slots
  return slots and string.sub(slots, slot + 1, slot + 1) ~= '0' and slots
end

local function has_room_for(name, claim)
  return time_to_room(name, claim.mode) == 0 and not slots_in_the_way(name, claim)
end

-- Says whether a holder may take a name that this node does not have for it. A request that comes
-- after its deadline may not, because the lock could have been released since.
local function may_take(name, claim, deadline)
  return deadline ~= '0' and now() < tonumber(deadline) and has_room_for(name, claim)
end

-- Writes the witness of a claim that holds the name for `ms`, or removes it if that is 0.
local function attest_holder(name, claim, ms, is_final)
  if not name.shares then
    return attest('held:' .. name.lock, claim.value, ms, is_final)
  end
  attest(field_of_share(name, claim.value), claim.value, ms, is_final, true)
  if ms > 0 then
    attest('held:' .. name.lock, 'ql1 ' .. claim.mode, ms)
  end
end

-- Makes the claim hold the name for `ms` from now, or frees the name if that is 0. A witness that
-- lasts longer is shortened only if `is_final` is set. The caller has checked that the claim either
-- holds the name already, which `is_held` says, or may enter.
local function hold(name, claim, ms, is_held, is_final)
  attest_holder(name, claim, ms, is_final or ms == 0)
  if not name.shares then
    return ms == 0 and call('DEL', name.lock) or call('SET', name.lock, claim.value, 'PX', whole(ms))
  end
  if is_held or read(name.lock) then
    sweep(name)
  else
    -- Shares that outlived their lock key, and have no witness, were lost with it.
    call('DEL', name.shares)
    rosters[name.lock] = nil
  end
  if ms > 0 then
    call('ZADD', name.shares, whole(now() + ms), claim.value)
  else
    call('ZREM', name.shares, claim.value)
  end
  if not is_held or ms == 0 then
    amend_roster(name, claim.value, ms > 0)
  end
  local last = call('ZRANGE', name.shares, '-1', '-1', 'WITHSCORES')[2]
  if last then
    call('SET', name.lock, 'ql1 ' .. claim.mode, 'PX', whole(last - now()))
    call('PEXPIRE', name.shares, whole(last - now()))
  else
    call('DEL', name.lock)
    call('HDEL', HASH, 'held:' .. name.lock)
  end
end

-- Makes the claim hold the name for at least `ms`. `left` is the time that it has left, or nil if
-- it does not hold the name yet.
local function prolong(name, claim, ms, left)
  if not left or left < ms then
    return hold(name, claim, ms, left)
  end
  -- The key lasts long enough, but perhaps only because this server's clock was set back. So the
  -- witness is still renewed.
  attest_holder(name, claim, ms)
end

