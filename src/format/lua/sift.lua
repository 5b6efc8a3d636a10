-- A script of its own. It picks what may be a lock from many keys, cheaply, and reads no long value.
--   keys:      up to 1,000 keys under the prefix
--   arguments: the length of the prefix; what comes before a name in its queue's key; '1' if other
--              programs' keys are wanted too
--   reply:     one text, with three words for each key that may be a lock: its position from 0; its
--              type if it is another program's and nobody waits for it, or else '-'; its PTTL

local call, try, KEYS = redis.call, redis.pcall, KEYS

-- One command reads all the values whose size could be that of ours.
local sizes, readable, count = {}, {}, 0
for i = 1, #KEYS do
  -- An error is a table. It comes from a key of another type, or from a right that is missing.
  local size = try('STRLEN', KEYS[i])
  sizes[i] = size
  if type(size) == 'table' or (size >= #'ql1 readers' and size <= 1024) then
    count = count + 1
    readable[count] = KEYS[i]
  end
end
local values = count > 0 and call('MGET', unpack(readable))

local found, queues, waited_for, read = {}, {}, {}, 0
local queue_start, name_start, wants_foreign = ARGV[2], ARGV[1] + 1, ARGV[3] == '1'
for i = 1, #KEYS do
  local key, value = KEYS[i], nil
  if readable[read + 1] == key then
    read = read + 1
    value = values[read]
  end
  local is_ours = value and string.find(value, '^ql%d+ ')
  local left = wants_foreign and call('PTTL', key) or -1
  if is_ours or left >= 0 then
    local entry = { i - 1, '-', left }
    if not is_ours then
      entry[2] = type(sizes[i]) == 'table' and not value and (try('TYPE', key).ok or 'non-string') or 'string'
      local at = #queues + 1
      queues[at], waited_for[at] = queue_start .. string.sub(key, name_start), entry
    end
    found[#found + 1] = entry
  end
end

-- Usually nobody waits for any of them, and one command shows that.
local any_waiters = #queues > 0 and try('EXISTS', unpack(queues)) ~= 0
for i = 1, any_waiters and #queues or 0 do
  if try('EXISTS', queues[i]) ~= 0 then
    waited_for[i][2] = '-'
  end
end
for i, entry in ipairs(found) do
  found[i] = string.format('%d %s %.0f', entry[1], entry[2], entry[3])
end
return table.concat(found, ' ')
