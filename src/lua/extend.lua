-- Gives a lock at least `lease` more. Where this node has lost it and has room, it may take it again.
--   arguments: lease in ms, '1' to allow taking it again
--   reply:     KEPT, RETAKEN, GONE, or REVOKED if the claim has a tombstone
local function extend(claim, lease, may_retake)
  if read(claim.tombstone) then
    return REVOKED
  end
  local reply, left = KEPT, {}
  for i, name in ipairs(claim.names) do
    left[i] = time_left(name, claim)
    if not left[i] then
      if may_retake ~= '1' or time_to_enter(name, claim) > 0 then
        return GONE
      end
      reply = RETAKEN
    end
  end
  lease = tonumber(lease)
  for i, name in ipairs(claim.names) do
    if not left[i] or (name.shares and left[i] < lease) then
      hold(name, claim, lease)
    elseif left[i] < lease then
      -- Unlike SET, this works on a server that is out of memory.
      call('PEXPIRE', name.lock, lease)
    end
  end
  return reply
end

