-- The queue of one name: a sorted set with two members for each place.
--   'CLIENT:NUMBER MODE PID HOST[ LABEL]'  scored by its ticket, from 1 up
--   '~' and the same text                  scored -(2 * its end in ms + 1 if it is subscribed)

local PLACE_MS = 3000

-- A waiter looks again sooner than this unprompted, so it is not woken for anything further off.
local SOON_MS = 1500

local function mode_of(waiter)
  return string.match(waiter, ' (%S+)') or ''
end

local function enqueue(queue, claim)
  local ending = -(2 * (now() + PLACE_MS) + claim.subscribed)
  call('ZADD', queue, claim.ticket, claim.waiter, ending, '~' .. claim.waiter)
  call('PEXPIRE', queue, PLACE_MS)
end

local function dequeue(queue, waiter)
  call('ZREM', queue, waiter, '~' .. waiter)
end

-- When a place ends, and whether its waiter said that it is subscribed.
local function standing(queue, waiter)
  local score = -(tonumber(call('ZSCORE', queue, '~' .. waiter)) or 0)
  return math.floor(score / 2), score % 2 == 1
end

-- Drops the places that have ended.
local function purge(queue)
  for _, ending in ipairs(call('ZRANGEBYSCORE', queue, -(2 * now() + 1), -1)) do
    dequeue(queue, string.sub(ending, 2))
  end
end

local function waiters(queue, skip, count)
  return call('ZRANGEBYSCORE', queue, 1, '+inf', 'LIMIT', skip, count)
end

-- The first waiter that the claim must let go before it. A reader may pass other readers.
local function first_ahead(queue, claim, passes_readers)
  local size = passes_readers and 16 or 1
  for skip = 0, math.huge, size do
    local page = waiters(queue, skip, size)
    for _, waiter in ipairs(page) do
      if waiter == claim.waiter then
        return nil
      elseif not (passes_readers and mode_of(waiter) == 'readers') then
        return waiter
      end
    end
    if #page < size then
      return nil
    end
  end
end

-- The channel of a waiter that said it is subscribed, and the number by which to wake it.
local function bell(queue, waiter)
  local _, is_subscribed = standing(queue, waiter)
  local client, number = string.match(waiter, '^(%x+):(%d+)')
  return is_subscribed and helper('wake:', client or ''), number
end

-- Whether a waiter was listening and is not, which shows that it has died.
local function has_died(queue, waiter)
  local channel = bell(queue, waiter)
  return channel and redis.pcall('PUBSUB', 'NUMSUB', channel)[2] == 0
end

-- Wakes the head of the queue if it can enter now or soon, unless it is `sender`.
local function nudge(name, sender)
  purge(name.queue)
  while true do
    local head = waiters(name.queue, 0, 1)[1]
    if not head or head == sender or time_to_room(name, mode_of(head)) > SOON_MS then
      return
    end
    local channel, number = bell(name.queue, head)
    if not channel or redis.pcall('PUBLISH', channel, number) ~= 0 then
      return
    end
    -- Nobody heard, so it has died.
    dequeue(name.queue, head)
  end
end

