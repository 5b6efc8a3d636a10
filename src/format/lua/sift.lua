-- A script of its own. It picks what may be a lock from many keys, cheaply, and reads no long value.
--   keys:      any keys under the prefix
--   arguments: the length of the prefix; what comes before a name in its queue's key
--   reply:     for each key that may be a lock: its position from 0; its type if it is another
--              program's and nobody waits for it, or else ''; its PTTL

local try, found = redis.pcall, {}
for i, key in ipairs(KEYS) do
  local left, size = redis.call('PTTL', key), try('STRLEN', key)
  -- An error is a table. It comes from a key of another type, or from a right that is missing.
  local value = (type(size) == 'table' or (size >= #'ql1 readers' and size <= 1024)) and try('GET', key)
  local is_ours = type(value) == 'string' and string.find(value, '^ql%d+ ')
  if is_ours or left >= 0 then
    local kind = type(value) == 'table' and (try('TYPE', key).ok or 'non-string') or 'string'
    local is_plain = not is_ours and try('EXISTS', ARGV[2] .. string.sub(key, ARGV[1] + 1)) == 0
    found[#found + 1] = { i - 1, is_plain and kind or '', left }
  end
end
return found
