-- A tombstone is a key which says that a claim has ended. An extend takes a lock again where a node has
-- lost it, so without a tombstone a late extend could bring back a lock that was released.

-- These are the values of a tombstone. BY_FORCE may be followed by a space and a reason.
local BY_FORCE, BY_RELEASE = '1', 'released'

-- Returns the value of the tombstone with this key, or false if there is none.
local function read_tombstone(key)
  local value = read(key)
  local witness = not value and standing_witnesses('ended:' .. key)[1]
  return witness and string.sub(witness.value, 2) or value
end

-- Says whether the holder with `value` is known to have freed its names, or to have lost them by force.
local function is_freed(value)
  local id = string.match(value, 'ql1 (%x+) ')
  local witness = id and standing_witnesses('ended:' .. helper('ended:', id))[1]
  return witness and string.sub(witness.value, 1, 1) == '1'
end

-- Leaves a tombstone for at least `ms`. If it already says that the claim was released, it keeps
-- saying so. `ending` is '1' if the claim's names are freed, and '0' if they stay until they
-- expire. It is nil if the claim ends on this node alone. Such a tombstone gets no witness, because
-- healing copies witnesses to other nodes.
local function bury(key, cause, ms, ending)
  cause = read_tombstone(key) == BY_RELEASE and BY_RELEASE or cause
  ms = math.max(ms, call('PTTL', key))
  allow_writes()
  call('SET', key, cause, 'PX', whole(ms))
  if ending then
    local earlier = read_witnesses('ended:' .. key)[1]
    ending = earlier and string.sub(earlier.value, 1, 1) == '1' and '1' or ending
    attest('ended:' .. key, ending .. cause, ms)
  end
end

