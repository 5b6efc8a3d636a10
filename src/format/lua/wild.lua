-- A script of its own. It finds the fencing counters that no client can have written, and changes nothing.
--   keys:      the hash
--   arguments: how many counters there are
--   reply:     the field of each counter that is not a whole number, or is 8.5e15 or more

local found = {}
for number = 0, ARGV[1] - 1 do
  local counter = redis.call('HGET', KEYS[1], string.format('%d', number))
  if counter and not (string.find(counter, '^%d+$') and tonumber(counter) < 8.5e15) then
    found[#found + 1] = number
  end
end
return found
