-- This file wakes the waiters whose turn has come. Each client listens on a channel of its own. A
-- message starts with the number of one of its waiters, and may go on with ' ready' or ' slot N'.

-- Every waiter asks again within this time anyway, so it is not woken for a lock that ends later.
local SOON_MS = 1500

-- A batch wakes each waiter once. `spare` limits how many it wakes together, so that it stays short.
local woken, spare = {}, 2048

-- Wakes one waiter, and adds the text `more` to the message. If nobody hears the message, the
-- waiter has died, so this drops its place and returns false.
local function ring(queue, waiter, more)
  if woken[waiter] and not more then
    return true
  end
  local channel, number = bell(queue, waiter)
  local text = more and number and number .. more or number
  if channel and redis.pcall('PUBLISH', channel, text) == 0 then
    dequeue(queue, waiter)
    return false
  end
  woken[waiter] = woken[waiter] or channel and more ~= ' ready'
  return true
end

-- After a grant, this tells the next two waiters to park an acquire (see parking.lua), unless they have
-- one that will last. The next release can then hand the lock on at once.
local function alert(name)
  for _, waiter in ipairs(waiters(name.queue, '0', '2')) do
    if mode_of(waiter) == 'exclusive' and (tonumber(parked(waiter) or '0')) < now() then
      ring(name.queue, waiter, ' ready')
    end
  end
end

-- Hands the name to the first waiter, or wakes that waiter if it can enter now or soon. It does nothing
-- if the first waiter is `sender`. If the waiter can enter now, this returns its mode, and how many of
-- that mode have room. `offer` names a free slot, which is sent only if there is room for exactly one.
local function nudge(name, sender, offer)
  purge(name.queue)
  while true do
    local head = waiters(name.queue, '0', '1')[1]
    if not head or head == sender then
      return
    end
    local mode = mode_of(head)
    local wait, room = time_to_room(name, mode)
    if wait > SOON_MS then
      return
    elseif wait == 0 and mode == 'exclusive' and run_parked(name, head) then
      alert(name)
    elseif ring(name.queue, head, room == 1 and offer) then
      return wait == 0 and mode, room
    end
  end
end

-- Wakes the first waiter and all who can enter with it, after `leaver` has left the name or its queue.
local function admit(name, sender, leaver)
  local slot = leaver and string.match(leaver.value, '^(%d+) ')
  local offer = slot and ' slot ' .. slot
  local mode, room = nudge(name, sender, offer)
  if not mode or room == 1 then
    return
  elseif leaver and leaver.mode == mode then
    -- One holder has made room for one more waiter. Those ahead of that one were woken earlier.
    local waiter = mode ~= 'readers' and waiters(name.queue, room - 1, '1')[1]
    return waiter and mode_of(waiter) == mode and ring(name.queue, waiter, offer)
  end
  local has_slots = mode ~= 'readers' and not read(name.lock)
  local barrier = barrier_of(name.queue, mode)
  local count = math.min(room, spare, rank_of(name.queue, barrier))
  spare = spare - count
  for i, waiter in ipairs(waiters(name.queue, '0', count)) do
    ring(name.queue, waiter, has_slots and ' slot ' .. i - 1)
  end
end

