-- A roster says which slots of a semaphore are taken. That takes long to read, so a batch reads it once
-- and keeps it up to date.
-- A roster's `slots` has '1' for each that is taken and '0' for the others. Its `sum` is the same on
-- two nodes if the same holders have the slots there.

local rosters = {}

local function permits_of(mode)
  return tonumber(string.match(mode, '^permits=(%d+)'))
end

-- Returns a share's slot, counted from 1, and what the share adds to the roster's sum.
local function read_share(share)
  local slot, id = string.match(share, '^(%d+) %w* ?(%x?%x?%x?%x?%x?%x?%x?)')
  return (slot or -1) + 1, slot and tonumber(id, 16) or 0
end

-- Returns the name's roster. The caller must have swept the shares that have expired.
local function roster_of(name, mode)
  if not rosters[name.lock] then
    local slots, sum, permits, shares = {}, 0, permits_of(mode), call('ZRANGE', name.shares, '0', '-1')
    for slot = 1, permits do
      slots[slot] = '0'
    end
    for i = 1, #shares do
      local slot, part = read_share(shares[i])
      slots[slot], sum = '1', sum + part
    end
    rosters[name.lock] = { slots = table.concat(slots, '', 1, permits), sum = sum }
  end
  return rosters[name.lock]
end

-- Notes that a share has come, or has gone.
local function amend_roster(name, share, has_come)
  local roster = rosters[name.lock]
  if roster then
    local slot, part = read_share(share)
    roster.slots = string.sub(roster.slots, 1, slot - 1) .. (has_come and '1' or '0') .. string.sub(roster.slots, slot + 1)
    roster.sum = roster.sum + (has_come and part or -part)
  end
end

