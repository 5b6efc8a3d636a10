-- Raises fencing counters, and then reads those from field 0 up to a count. A counter that is not a
-- number is neither raised nor read.
--   arguments: 'FIELD TOKEN ' for each counter to raise; how many to read
--   reply:     {the same text for each counter that there is now, 0}
local function counters(_, raised, count)
  for field, token in string.gmatch(raised, '(%d+) (%d+) ') do
    if (tonumber(call('HGET', HASH, field) or '0') or math.huge) < tonumber(token) then
      allow_writes()
      call('HSET', HASH, field, token)
    end
  end
  local all = {}
  for field = 0, count - 1 do
    local token = call('HGET', HASH, whole(field))
    all[#all + 1] = token and string.find(token, '^%d+$') and field .. ' ' .. token .. ' ' or nil
  end
  return { table.concat(all), 0 }
end

