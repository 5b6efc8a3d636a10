-- A claim with more names than this stops at the first name for which it must wait long. Otherwise
-- a waiter for a thousand names would refresh a thousand places in every round.
local FEW_NAMES = 16

-- Takes all of the claim's names or none. A claim that has a ticket keeps its place if it is refused.
--   arguments: the lease in ms
--              the proposed token
--              '1' to ask for the sum of a semaphore's roster; or 'MS NODE' to be parked for MS ms
--              if refused, where NODE is this node's position in the client's list; or '0'
--   reply:     for a grant, 0 if the proposed token was stored, and otherwise the stored token
--              for a refusal, a list of these:
--                the type, value and PTTL of a key that is in the way (see `describe`)
--                the highest ticket in the queue
--                the claim's rank if it must let another waiter go first, and otherwise 0
--                the ms after which it should look again
--                the roster's slots, if another slot would have been granted
--                the claim's rank, even if it need not let anyone go first
--                the roster's sum, or 0
--                1 if the acquire is parked, and otherwise 0
local function acquire(claim, lease, proposal, wish)
  -- A client whose list of nodes was replaced gets no grant. Even one that it undid at once could
  -- keep a client of the other list from getting this node's vote.
  if is_replaced(LIST) then
    error('ERR another list of nodes is in use', 0)
  end
  local obstacle, slots, last_ticket, rank, turn, look_again = nil, nil, 0, 0, 0, 0
  for _, name in ipairs(claim.names) do
    local queue, ahead = name.queue, nil
    purge(queue)
    if claim.waiter then
      enqueue(queue, claim)
    end
    last_ticket = math.max(last_ticket, tonumber(call('ZRANGE', queue, '-1', '-1', 'WITHSCORES')[2]) or 0)

    local wait, room = time_to_room(name, claim.mode)
    ahead, turn = first_ahead(queue, claim, room)
    -- The name is free, so no release will come and notice that the waiter ahead has died.
    while wait == 0 and ahead and has_died(queue, ahead) do
      dequeue(queue, ahead)
      admit(name, claim.waiter)
      wait, room = time_to_room(name, claim.mode)
      ahead, turn = first_ahead(queue, claim, room)
    end
    slots = wait == 0 and not ahead and name.shares and slots_in_the_way(name, claim)
    wait = slots and time_to_next_expiry(name) or wait
    if wait > 0 then
      obstacle = obstacle or name
    end
    if ahead then
      rank, wait = math.max(rank, turn), math.max(standing(queue, ahead) - now(), 1)
    end
    look_again = math.max(look_again, wait)
    if #claim.names > FEW_NAMES and (claim.waiter and rank > 1 or not claim.waiter and wait > 0) then
      break
    end
  end
  if look_again > 0 then
    local kind, value, left = describe(obstacle or claim.names[1])
    local sums = wish == '1' and value == 'ql1 ' .. claim.mode and (claim.waiter or rank == 0)
    local span, node = string.match(wish or '', '^(%d+) (%d+)')
    -- Nothing is parked behind another program's key, because its release would not run our acquire.
    local is_parked = span and rank < FURTHEST_PARKED and (kind == 'none' or value ~= '')
      and park(claim, lease, proposal, span, node)
    return {
      kind, value, left, last_ticket, rank, look_again, slots or false, turn,
      sums and roster_of(claim.names[1], claim.mode).sum or 0, is_parked and 1 or 0,
    }
  end

  local token = advance(claim.names, proposal)
  for _, name in ipairs(claim.names) do
    hold(name, claim, tonumber(lease))
    if claim.waiter then
      dequeue(name.queue, claim.waiter)
      nudge(name)
    end
  end
  if claim.waiter and claim.mode == 'exclusive' and #claim.names == 1 then
    alert(claim.names[1])
  end
  return token
end

