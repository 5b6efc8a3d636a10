-- The queue of one name is a sorted set with two members for each place:
--   'CLIENT:NUMBER MODE PID HOST[ LABEL]'  scored by its ticket, from 1 up
--   '~' and the same text                  scored -(2 * its end in ms + 1 if it is subscribed)

-- A place ends after this many ms, unless its waiter asks again.
local PLACE_MS = 3000

-- This table saves a batch from reading a queue twice. A queue has an entry once it has been purged. If
-- the entry has a `mode`, its `barrier` is the first waiter of another mode, or false if there is none.
local known = {}

local function mode_of(waiter)
  return string.match(waiter, ' (%S+)') or ''
end

local function waiters(queue, skip, count)
  return call('ZRANGEBYSCORE', queue, '1', '+inf', 'LIMIT', whole(skip), whole(count))
end

-- Returns how many waiters are ahead of `waiter`. If no waiter is given, that is all of them.
local function rank_of(queue, waiter)
  local places = call('ZCARD', queue) / 2
  return waiter and call('ZRANK', queue, waiter) - places or places
end

local function enqueue(queue, claim)
  local ending = -(2 * (now() + PLACE_MS) + claim.subscribed)
  call('ZADD', queue, claim.ticket, claim.waiter, whole(ending), '~' .. claim.waiter)
  call('PEXPIRE', queue, whole(PLACE_MS))
  local facts = known[queue]
  if facts and facts.mode and facts.mode ~= claim.mode
    and (not facts.barrier or rank_of(queue, claim.waiter) < rank_of(queue, facts.barrier)) then
    facts.barrier = claim.waiter
  end
end

local function dequeue(queue, waiter)
  call('ZREM', queue, waiter, '~' .. waiter)
  if known[queue] and known[queue].barrier == waiter then
    known[queue] = {}
  end
end

-- Returns when a waiter's place ends, and whether the waiter said that it is subscribed.
local function standing(queue, waiter)
  local score = -(tonumber(call('ZSCORE', queue, '~' .. waiter)) or 0)
  return math.floor(score / 2), score % 2 == 1
end

-- Drops the places that have ended.
local function purge(queue)
  while not known[queue] do
    local ended = call('ZRANGEBYSCORE', queue, whole(-(2 * now() + 1)), '-1', 'LIMIT', '0', '1000')
    local count = #ended
    for i = 1, count do
      ended[count + i] = string.sub(ended[i], 2)
    end
    if count > 0 then
      call('ZREM', queue, unpack(ended))
    end
    known[queue] = count < 1000 and {} or nil
  end
end

-- Returns the first waiter that cannot share the name with holders of `mode`, or false if there is
-- none. The queue must have been purged.
local function barrier_of(queue, mode)
  local skip = 0
  while known[queue].mode ~= mode do
    local page = waiters(queue, skip, '128')
    local i = 1
    while page[i] and mode_of(page[i]) == mode do
      i = i + 1
    end
    if i <= 128 then
      known[queue] = { mode = mode, barrier = page[i] or false }
    end
    skip = skip + 128
  end
  return known[queue].barrier
end

-- Returns the first waiter that the claim must let go before it, and the claim's rank. `room`
-- holders may enter together, so the claim need not wait for waiters of its own mode as long as
-- they leave room for it.
local function first_ahead(queue, claim, room)
  local head = waiters(queue, '0', '1')[1]
  if not head or head == claim.waiter then
    return nil, 0
  end
  local rank = rank_of(queue, claim.waiter)
  if rank >= room or room == 1 then
    return head, rank
  end
  local barrier = barrier_of(queue, claim.mode)
  return barrier and rank_of(queue, barrier) < rank and barrier or nil, rank
end

-- Returns a waiter's channel, or false if it is not subscribed, and the number by which to wake it.
local function bell(queue, waiter)
  local _, is_subscribed = standing(queue, waiter)
  local client, number = string.match(waiter, '^(%x+):(%d+)')
  return is_subscribed and helper('wake:', client or ''), number
end

-- Says whether a waiter has died. It has if it said that it is subscribed, and nobody listens on
-- its channel.
local function has_died(queue, waiter)
  local channel = bell(queue, waiter)
  return channel and redis.pcall('PUBSUB', 'NUMSUB', channel)[2] == 0
end

