-- A key that has an expiry can vanish early, by eviction or by a step of the server's clock. So the
-- hash, which has no expiry, keeps a copy of what each such key says. That copy is the key's witness,
-- and recovery.lua puts a lost key back from it. The fields that have witnesses are:
--   'held:' .. lock key      the exclusive holder, or 'ql1 ' .. mode while the name is shared
--   'heldXX:' .. lock key    the readers or permit holders whose ids start with XX
--   'ended:' .. tombstone    '1' if the lock was freed and '0' if it stays, and then the tombstone's value
--   'note:' .. note key      a holder's note
--   'runs:' .. record key    the record of a job's runs
-- A witness is 'END WALL_END LEASE LIST VALUE'. END is on this server's clock and WALL_END on its
-- writer's, in ms, and LIST names its writer's list of nodes. Byte 255, which is in no UTF-8 text,
-- stands between the witnesses of one field.

local function witnesses(stored)
  local found = {}
  for witness in string.gmatch(stored or '', '[^\255]+') do
    local node_end, wall_end, lease, list, value = string.match(witness, '^(%d+) (%d+) (%d+) (%x*) (.*)')
    if value then
      found[#found + 1] = { node_end = node_end + 0, wall_end = wall_end + 0, lease = lease + 0, list = list, value = value }
    end
  end
  return found
end

local function read_witnesses(field)
  return witnesses(call('HGET', HASH, field))
end

local function write_witnesses(field, found)
  if #found == 0 then
    return call('HDEL', HASH, field)
  end
  local texts = {}
  for i, witness in ipairs(found) do
    texts[i] = string.format('%.0f %.0f %.0f %s ', witness.node_end, witness.wall_end, witness.lease, witness.list)
      .. witness.value
  end
  allow_writes()
  call('HSET', HASH, field, table.concat(texts, '\255'))
end

-- Returns the witnesses of a field that have not ended, and removes the others. A witness ends when
-- both clocks say so. If only this server's clock does, it may have been stepped, so the witness gets
-- the time that is left by the caller's clock. That happens only once, and gives one lease at most,
-- because the caller's clock may be wrong too.
local function standing_witnesses(field, stored)
  local found, has_changed = {}, false
  for _, witness in ipairs(witnesses(stored or call('HGET', HASH, field))) do
    if witness.node_end <= now() then
      witness.node_end, witness.wall_end = now() + math.min(witness.wall_end - WALL, witness.lease), 0
      has_changed = true
    end
    found[#found + 1] = witness.node_end > now() and witness or nil
  end
  if has_changed then
    write_witnesses(field, found)
  end
  return found
end

-- Writes a witness for `value` that lasts `ms` from now. It never shortens an earlier witness of the
-- same value, unless `is_final` is set. If `has_peers` is set, the witnesses of other values stay too.
local function attest(field, value, ms, is_final, has_peers)
  local new = { node_end = now() + ms, wall_end = WALL + ms, lease = ms, list = LIST, value = value }
  local found = { ms > 0 and new or nil }
  for _, old in ipairs((has_peers or ms > 0 and not is_final) and read_witnesses(field) or {}) do
    if old.value ~= value then
      found[#found + 1] = has_peers and old or nil
    elseif not is_final and (old.node_end > new.node_end or old.wall_end > new.wall_end) then
      new.node_end, new.wall_end = math.max(old.node_end, new.node_end), math.max(old.wall_end, new.wall_end)
      new.lease = math.max(old.lease, ms)
    end
  end
  write_witnesses(field, found)
end

-- Puts a lost key back, so that it expires when its witness ends.
local function restore(key, value, witness)
  allow_writes()
  call('SET', key, value, 'PX', whole(witness.node_end - now()))
end

