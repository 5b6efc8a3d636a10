-- The most shares, and the most waiters, that are listed for one name.
local MOST_LISTED = 1024

-- Reads who holds a name and who waits for it. It writes nothing.
--   reply: {the lock key's type, value and PTTL (see describe), {{share, ms left}…}, {{waiter, ticket}…}}
local function inspect(claim)
  local name, shares, places = claim.names[1], {}, {}
  local kind, value, left = describe(name.lock)
  if value == 'ql1 readers' or string.find(value, '^ql1 permits=') then
    local live = call('ZRANGEBYSCORE', name.shares, now() + 1, '+inf', 'WITHSCORES', 'LIMIT', 0, MOST_LISTED)
    for i = 1, #live, 2 do
      shares[#shares + 1] = { live[i], live[i + 1] - now() }
    end
  end
  local queued = call('ZRANGEBYSCORE', name.queue, 1, '+inf', 'WITHSCORES', 'LIMIT', 0, MOST_LISTED)
  for i = 1, #queued, 2 do
    if standing(name.queue, queued[i]) > now() then
      places[#places + 1] = { queued[i], tonumber(queued[i + 1]) }
    end
  end
  return { kind, value, left, shares, places }
end

