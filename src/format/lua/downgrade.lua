-- Turns a reader's key into a share with the same expiry, if it is still the key that it had as a
-- writer. Both keep writers out, so it does not matter when each node gets to this.
local function downgrade(claim)
  local name = claim.names[1]
  if claim.mode == 'readers' and read_lock(name) == claim.value then
    call('DEL', name.shares)
    hold(name, claim, math.max(call('PTTL', name.lock), 0) + 1, true)
    admit(name)
  end
end

