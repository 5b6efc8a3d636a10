-- Who has a semaphore's slots. Reading that is dear, so a batch does it once and keeps it up to date.
-- A roster has '1' for each slot that is taken and '0' for the others, and a sum that is the same on
-- two nodes if the same holders have the slots there.

local rosters = {}

local function permits_of(mode)
  return tonumber(string.match(mode, '^permits=(%d+)'))
end

-- Adds a share to the roster if `sign` is 1, and takes it off if that is -1.
local function enter(roster, share, sign)
  local slot, id = string.match(share, '^(%d+) %w* ?(%x?%x?%x?%x?%x?%x?%x?)')
  if slot and roster[slot + 1] then
    roster[slot + 1], roster.sum = sign > 0 and '1' or '0', roster.sum + sign * (tonumber(id, 16) or 0)
  end
end

-- The shares that have expired must have been swept.
local function roster_of(name, mode)
  local roster = rosters[name.lock]
  if not roster then
    roster = { sum = 0 }
    for slot = 1, permits_of(mode) do
      roster[slot] = '0'
    end
    for _, share in ipairs(call('ZRANGE', name.shares, '0', '-1')) do
      enter(roster, share, 1)
    end
    rosters[name.lock] = roster
  end
  return roster
end

