
-- Chores are the upkeep that a batch does after its operations. This file continues batch.lua, and
-- uses its variables. The client asks for each chore by a letter:
--   s   returns the stamp, as every other chore does too
--   i   checks by INFO that this is the server for which the stamp was written, and removes it if not
--   t   returns the time, and sweeps a part of the hash for witnesses that have ended. Without that,
--       a dead holder's witness would stay for ever if nobody asked for its name again.
--   reply: the stamp or ''; then with `t` the time in microseconds or an error, and 1 if more is to be swept

if chores == '' then
  return replies
end

if chores ~= 's' and string.find(chores, 'i') then
  local _, info = pcall(redis.call, 'INFO', 'server')
  local ours = string.match(tostring(info), '\nrun_id:(%w*[1-9a-zA-Z]%w*)')
  local stamped_for = string.match(tostring(try('HGET', KEYS[1], 'origin')), '^%x+ (%w+) ')
  if ours and stamped_for and ours ~= stamped_for then
    try('HDEL', KEYS[1], 'stamp')
    stamp = ''
  end
end

stamp = stamp or try('HGET', KEYS[1], 'stamp')
replies[done + 1] = type(stamp) == 'string' and stamp or ''

if chores ~= 's' and string.find(chores, 't') then
  local time = try('TIME')
  -- The sweep reads up to eight pages, and stops at one that has few ended witnesses. It returns
  -- whether the last page still had many, so that the client asks again soon.
  local function sweep()
    local began, clock = redis.call('HGET', KEYS[1], 'swept') or '0', time[1] * 1000 + time[2] / 1000
    local cursor, emptied = began, 0
    for _ = 1, 8 do
      local page = redis.call('HSCAN', KEYS[1], cursor, 'MATCH', '[henr]*:*', 'COUNT', '256')
      local fields = page[2]
      cursor, emptied = page[1], 0
      for i = 1, #fields, 2 do
        -- A field's first witness is its newest, so the others can wait until that has ended.
        local has_ended = (tonumber(string.match(fields[i + 1], '^%d+ ')) or math.huge) <= clock
        emptied = emptied + (has_ended and #general().standing_witnesses(fields[i], fields[i + 1]) == 0 and 1 or 0)
      end
      if cursor == '0' or emptied < 4 then
        break
      end
    end
    if cursor ~= began then
      redis.call('HSET', KEYS[1], 'swept', cursor)
    end
    return emptied >= 4
  end
  local is_swept, has_more = pcall(sweep)
  replies[done + 2], replies[done + 3] = time.err and time or time[1] * 1000000 + time[2], is_swept and has_more and 1 or 0
end
return replies
