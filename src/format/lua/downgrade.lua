-- A writer that has downgraded to a reader may still have its exclusive key on this node. This
-- turns that key into a share with the same expiry. Both keep writers out, so it does not matter
-- when each node gets to this.
local function downgrade(claim)
  local name = claim.names[1]
  if claim.mode == 'readers' and read_lock(name) == claim.value then
    call('DEL', name.shares)
    hold(name, claim, math.max(call('PTTL', name.lock), 0) + 1, true)
    admit(name)
  end
end

