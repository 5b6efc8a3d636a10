-- Makes a lock last at least `lease` from now. If this node has lost the lock and the name is free, it
-- takes the lock again. It does not if the request comes after its deadline, because by then the lock
-- may have been released, and its tombstone may have expired.
--   arguments: the lease in ms; the deadline, in ms on this server's clock
--   reply:     KEPT, RETAKEN or GONE; if the claim has a tombstone, RELEASED, REVOKED or the
--              reason for which it was revoked
local function extend(claim, lease, deadline)
  unpark(claim)
  local tombstone = read_tombstone(claim.tombstone)
  if tombstone then
    local reason = type(tombstone) == 'string' and string.match(tombstone, '^' .. BY_FORCE .. ' (.+)')
    return tombstone == BY_RELEASE and RELEASED or reason or REVOKED
  end
  downgrade(claim)
  local reply, left = KEPT, {}
  for i, name in ipairs(claim.names) do
    left[i] = time_left(name, claim)
    if not left[i] then
      if not may_take(name, claim, deadline) then
        return GONE
      end
      reply = RETAKEN
    end
  end
  for i, name in ipairs(claim.names) do
    prolong(name, claim, tonumber(lease), left[i])
  end
  keep_note(claim)
  return reply
end

