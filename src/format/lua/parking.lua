-- A parked acquire is one that this node has refused but kept. The release that makes it the waiter's
-- turn runs it, which saves the waiter a round trip.
-- Its key holds 'HALFWAY LEASE PROPOSAL FIELD NODE STAMP_ID WALL_END LIST VALUE'. A server that allows a
-- script only the keys that it was given parks nothing.

-- A waiter that is further back in the queue parks nothing, because its acquire would expire before
-- its turn.
local FURTHEST_PARKED = 32

local function park_key(waiter)
  return helper('park:', string.match(waiter, '^%S*'))
end

-- Parks the claim's acquire for `span` ms, and returns whether that worked.
local function park(claim, lease, proposal, span, node)
  local text = table.concat({
    whole(now() + span / 2), lease, proposal, claim.names[1].field, node, stamp_id(), whole(WALL + lease), LIST, claim.value,
  }, ' ')
  return try_command('SET', park_key(claim.waiter), text, 'PX', span)
end

local function unpark(claim)
  if claim.waiter and mode_of(claim.waiter) == 'exclusive' then
    try_command('DEL', park_key(claim.waiter))
  end
end

-- Returns the fields of the waiter's parked acquire and then its claim's id, or nil if it has none.
local function parked(waiter)
  local text = try_command('GET', park_key(waiter)) or ''
  return string.match(text, '^(%d+) (%d+) (%d+) (%d+) (%d+) (%x*) (%d+) (%x*) (ql1 (%x+) .*)')
end

-- Runs the parked acquire of the waiter at the head of a name that is free, and publishes the reply.
-- Returns whether the waiter now has the name. If nobody hears the reply, the grant is taken back.
local function run_parked(name, head)
  local _, lease, proposal, field, node, stamped, wall_end, list, value, id = parked(head)
  -- A published grant carries no stamp, so the client relies on the stamp that came with the
  -- refusal. The acquire may therefore run only if the stamp's id is still the same.
  if not lease or stamped ~= stamp_id() or is_replaced(list) then
    return false
  end
  local channel, number = bell(name.queue, head)
  call('DEL', park_key(head))
  local ok, token = pcall(advance, { { field = field } }, proposal)
  if not (ok and channel and redis.pcall('SET', name.lock, value, 'PX', lease).ok) then
    return false
  end
  local heard = redis.pcall('PUBLISH', channel, string.format('%s granted %s %s %.0f', number, id, node, token))
  if type(heard) ~= 'number' or heard == 0 then
    call('DEL', name.lock)
    return false
  end
  local witness = { node_end = now() + lease, wall_end = wall_end, lease = lease, list = list, value = value }
  write_witnesses('held:' .. name.lock, { witness })
  dequeue(name.queue, head)
  return true
end

