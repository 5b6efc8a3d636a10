-- A fencing counter is a field of the hash with the highest token that this node has granted for its
-- names. Lua would print a token as a float, so it is stored as the text that the client sent.

-- Returns the counter in `field`. It fails unless that is a number with room for a token above it.
local function counter_of(field)
  local counter = tonumber(call('HGET', HASH, field) or '0')
  if not (counter and counter >= 0 and counter < 2 ^ 53 - 2) then
    error('ERR fencing counter ' .. field .. ' is not a number below 2^53: delete that field of the hash ' .. HASH
      .. ' there, and run `qlock repair`', 0)
  end
  return counter
end

-- Sets the counters of all the names to `proposal`, or to one above the highest if that is more.
-- Returns 0 in the first case, and otherwise the token that it has stored.
local function advance(names, proposal)
  local highest = 0
  for _, name in ipairs(names) do
    highest = math.max(highest, counter_of(name.field))
  end
  local token = highest < tonumber(proposal) and 0 or highest + 1
  local text = token == 0 and proposal or whole(token)
  for _, name in ipairs(names) do
    call('HSET', HASH, name.field, text)
  end
  return token
end

-- Stores a token on which the nodes did not agree, if the lock is still ours. It lowers no counter.
--   arguments: token
--   reply:     KEPT or GONE
local function store_token(claim, token)
  for _, name in ipairs(claim.names) do
    if not time_left(name, claim) then
      return GONE
    end
  end
  for _, name in ipairs(claim.names) do
    if counter_of(name.field) < tonumber(token) then
      call('HSET', HASH, name.field, token)
    end
  end
  return KEPT
end

