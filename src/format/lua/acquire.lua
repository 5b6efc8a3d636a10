-- Raises the counters of all the claim's names to `token`, never lowering one.
-- Returns the highest that was not below it, or 0.
-- Tokens are stored as the text that the client sent, because Lua would print them as floats.
local function raise_all(claim, token)
  local seen, highest = {}, 0
  for _, name in ipairs(claim.names) do
    -- Two names may share a counter, which must not read as raised by someone else.
    local field = name.field
    if not seen[field] then
      seen[field] = true
      local stored = call('HGET', COUNTERS, field)
      local counter = tonumber(stored or '0')
      if not (counter and counter >= 0 and counter < 2 ^ 53 - 2) then
        error('ERR fencing counter ' .. field .. ' is not a number below 2^53', 0)
      elseif counter >= tonumber(token) then
        highest = math.max(highest, counter)
      else
        call('HSET', COUNTERS, field, token)
      end
    end
  end
  return highest
end

-- Takes all of the claim's names or none. A claim that has a ticket keeps its place if it is refused.
--   arguments: lease in ms, proposed token, '1' to be told who has a semaphore's permits
--   reply:     granted: the highest counter that was not below the proposal, or 0
--              refused: {the type, value and PTTL of a key in the way (see describe),
--                        the last ticket, the claim's rank, ms until it should look again,
--                        the taken slots if another slot would do, the sum of the shares or 0}
local function acquire(claim, lease, proposal, sums_shares)
  local obstacle, taken, last_ticket, rank, look_again = nil, nil, 0, 0, 0
  for _, name in ipairs(claim.names) do
    local queue = name.queue
    purge(queue)
    if claim.waiter then
      enqueue(queue, claim)
    end
    last_ticket = math.max(last_ticket, tonumber(call('ZRANGE', queue, -1, -1, 'WITHSCORES')[2]) or 0)

    local wait = time_to_room(name, claim.mode)
    local passes_readers = wait == 0 and claim.mode == 'readers'
    local ahead = first_ahead(queue, claim, passes_readers)
    -- No release is coming to find a dead waiter out, so those behind it do.
    while wait == 0 and ahead and has_died(queue, ahead) do
      dequeue(queue, ahead)
      nudge(name, claim.waiter)
      ahead = first_ahead(queue, claim, passes_readers)
    end
    if wait == 0 and not ahead then
      wait, taken = time_to_enter(name, claim)
    end
    if wait > 0 then
      obstacle = obstacle or name.lock
    end
    if ahead then
      local places = call('ZCARD', queue) / 2
      rank = math.max(rank, claim.waiter and call('ZRANK', queue, claim.waiter) - places or places)
      wait = math.max(standing(queue, ahead) - now(), 1)
    end
    look_again = math.max(look_again, wait)
  end
  if look_again > 0 then
    local kind, value, left = describe(obstacle or claim.names[1].lock)
    local sum = sums_shares == '1' and sum_of_shares(claim.names[1]) or 0
    return { kind, value, left, last_ticket, rank, look_again, taken or false, sum }
  end

  local counter = raise_all(claim, proposal)
  for _, name in ipairs(claim.names) do
    hold(name, claim, tonumber(lease))
    if claim.waiter then
      dequeue(name.queue, claim.waiter)
      nudge(name)
    end
  end
  return counter
end

-- Records a token that is above the proposed one, if the lock is still ours.
--   arguments: token
--   reply:     KEPT or GONE
local function record(claim, token)
  for _, name in ipairs(claim.names) do
    if not time_left(name, claim) then
      return GONE
    end
  end
  raise_all(claim, token)
  return KEPT
end

