-- At most this many shares, and this many waiters, are listed for one name.
local MOST_LISTED = '1024'

-- Adds the tombstone and the note of the holder with `value`, if it has either. A server that
-- allows a script only the keys that it was given has none to show.
local function add_remarks(remarks, value)
  local id = string.match(value, 'ql1 (%x+) ')
  local function text(role, reader)
    local ok, stored = pcall(reader, helper(role, id))
    return ok and type(stored) == 'string' and stored or ''
  end
  local remark = id and { id, text('ended:', read_tombstone), text('note:', read_note) }
  if remark and remark[2] .. remark[3] ~= '' then
    remarks[#remarks + 1] = remark
  end
end

-- Reads who holds a name and who waits for it. It writes only to put back a key that went early.
--   reply: {the lock key's type, value and PTTL (see describe), {{share, ms left}…}, {{waiter, ticket}…},
--           {{holder's id, tombstone, note}…}}
local function inspect(claim)
  local name, shares, places, remarks = claim.names[1], {}, {}, {}
  if not pcall(read_lock, name) then
    -- Recovery has failed, perhaps because the caller has no right to write. Marking the name as
    -- recovered lets us read it as it is.
    recovered[name.lock] = 2
  end
  local kind, value, left = describe(name)
  add_remarks(remarks, value)
  if value == 'ql1 readers' or string.find(value, '^ql1 permits=') then
    local live = call('ZRANGEBYSCORE', name.shares, whole(now() + 1), '+inf', 'WITHSCORES', 'LIMIT', '0', MOST_LISTED)
    for i = 1, #live, 2 do
      shares[#shares + 1] = { live[i], live[i + 1] - now() }
      add_remarks(remarks, live[i])
    end
  end
  local queued = call('ZRANGEBYSCORE', name.queue, '1', '+inf', 'WITHSCORES', 'LIMIT', '0', MOST_LISTED)
  for i = 1, #queued, 2 do
    if standing(name.queue, queued[i]) > now() then
      places[#places + 1] = { queued[i], tonumber(queued[i + 1]) }
    end
  end
  return { kind, value, left, shares, places, remarks }
end

