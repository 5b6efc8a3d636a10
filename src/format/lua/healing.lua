-- A client uses these operations to heal a node that has lost its data. It reads the other nodes with
-- `scan`, and gives this node what they have with `copy` and `copy_tombstone`.

-- Says whether this node is known to lack nothing, because it is new or has been filled.
local function is_filled()
  local id, state = string.match(call('HGET', HASH, 'state') or '', '^(%x+) (%a+)$')
  return id == stamp_id() and (state == 'filled' or state == 'new')
end

-- Reads a part of the hash: counters, records, and the locks and tombstones that have a long lease.
--   arguments: the cursor; the longest lease in ms that is left out
--   reply:     {the stamp's id, the next cursor, 'FIELD TOKEN ' for each counter,
--               {{'held', 'ended' or 'runs', the key, the lock key's value, the witness's value, ms left}…}}
local function scan(_, cursor, short)
  local page, counters, found = call('HSCAN', HASH, cursor, 'COUNT', '512'), {}, {}
  for i = 1, #page[2], 2 do
    local field, stored = page[2][i], page[2][i + 1]
    local kind, key = string.match(field, '^(%w+):(.*)')
    local is_share = kind and string.find(kind, '^held%x%x$')
    -- A counter this high is damage, and must not spread.
    if string.find(field .. ' ' .. stored, '^%d+ %d+$') and stored + 0 < 8.5e15 then
      counters[#counters + 1] = field .. ' ' .. stored .. ' '
    elseif is_share or kind == 'held' or kind == 'ended' or kind == 'runs' then
      for _, witness in ipairs(standing_witnesses(field, stored)) do
        local main = is_share and standing_witnesses('held:' .. key)[1] or witness
        local is_holder = kind ~= 'held' or string.find(witness.value, '^ql1 %x+ ')
        if is_holder and (kind == 'runs' or witness.lease > tonumber(short)) then
          found[#found + 1] = { is_share and 'held' or kind, key, main.value, witness.value, witness.node_end - now() }
        end
      end
    end
  end
  return { stamp_id(), page[1], table.concat(counters), found }
end

-- Copies a lock to this node from another node's witness. The claim has one name.
--   arguments: the ms that it has left
--   reply:     KEPT, or GONE if another holder is in the way
local function copy(claim, left)
  local name, ms = claim.names[1], tonumber(left)
  if is_filled() or is_freed(claim.value) then
    return KEPT
  end
  downgrade(claim)
  local held = time_left(name, claim)
  if held or has_room_for(name, claim) then
    prolong(name, claim, ms, held)
    return KEPT
  end
  -- This node has another holder than the one being copied, and we cannot tell which is a leftover.
  -- So a witness keeps the name taken here for as long as the copy would have lasted. None is
  -- written if the name is shared here, or if the copy is a share and the other holder has no witness.
  local rival = read_witnesses('held:' .. name.lock)[1]
  if rival and string.find(rival.value, '^ql1 %x+ ') then
    attest('held:' .. name.lock, rival.value, ms)
  elseif not rival and not name.shares then
    attest('held:' .. name.lock, claim.value, ms)
  end
  return GONE
end

-- Copies a tombstone to this node from another node's witness.
--   arguments: that witness's value; the ms that it has left
--   reply:     KEPT
local function copy_tombstone(key, value, left)
  bury(key, string.sub(value, 2), tonumber(left), string.sub(value, 1, 1))
  return KEPT
end

-- Notes how far the node has been filled, unless it has lost its data again.
--   arguments: the text for the field `state`, which starts with the id in the stamp
--   reply:     KEPT, or GONE if the stamp now has another id
local function note_progress(_, state)
  if string.match(state, '^%x+') ~= stamp_id() then
    return GONE
  elseif not is_filled() then
    allow_writes()
    call('HSET', HASH, 'state', state)
  end
  return KEPT
end

