-- Waking those whose turn has come. A message is the waiter's number, and may say more after it.

-- A waiter looks again sooner than this unprompted, so it is not woken for anything further off.
local SOON_MS = 1500

-- Who has been woken in this batch, and how many more it may wake in crowds.
local woken, spare = {}, 2048

-- Returns false, and drops the place, if nobody heard: that waiter has died.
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

-- After a grant, has the next two park an acquire, unless they have one that will last.
local function alert(name)
  for _, waiter in ipairs(waiters(name.queue, '0', '2')) do
    if mode_of(waiter) == 'exclusive' and (tonumber(parked(waiter) or '0')) < now() then
      ring(name.queue, waiter, ' ready')
    end
  end
end

-- Hands the name to the head of the queue, or wakes it if it can enter now or soon, unless it is `sender`.
-- If it can enter now, returns its mode and how many of that mode can. `offer` is for one that enters alone.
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

-- As nudge, when `leaver` has left the name or its queue. It also wakes those who can enter with the head.
local function admit(name, sender, leaver)
  local slot = leaver and string.match(leaver.value, '^(%d+) ')
  local offer = slot and ' slot ' .. slot
  local mode, room = nudge(name, sender, offer)
  if not mode or room == 1 then
    return
  elseif leaver and leaver.mode == mode then
    -- The others that have room were woken when it came about.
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

