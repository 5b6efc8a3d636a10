-- Witnesses. A key that has an expiry can go early, by eviction or by a step of the server's clock.
-- So what such a key says is also written in the hash, which has no expiry. Its fields are:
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

-- The witnesses of a field that still stand. One is over when both of its ends have passed. If only
-- this server's clock says so, that may have been stepped. Then the witness gets what the caller's
-- clock says is left, but only once and one lease at most, because that clock may be wrong too.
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

-- Writes that `value` stands for `ms` from now. An earlier witness of it is not shortened, unless
-- `is_final`. With `has_peers`, the field keeps the witnesses of other values too.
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

-- Sets a key for as long as its witness stands.
local function restore(key, value, witness)
  allow_writes()
  call('SET', key, value, 'PX', whole(witness.node_end - now()))
end

