-- Runs a batch of operations in order. An operation's error is its own reply, and the rest go on.
--   keys:      the hash of fencing counters, then each operation's keys
--   arguments: for each operation, its letter and then its arguments
--   reply:     an array with one reply for each operation

-- The function for a letter, and how many keys and arguments it takes.
local function operation(letter)
  if letter == 'a' then return acquire, 1, 4 end
  if letter == 'r' then return release, 1, 2 end
  if letter == 'e' then return extend, 2, 2 end
  if letter == 't' then return record, 1, 3 end
  if letter == 'b' then return bury, 2, 3 end
  if letter == 'i' then return identify, 0, 1 end
end

local replies, count, k, a, last = {}, 0, 2, 1, #ARGV
while a <= last do
  local run, keys, arguments = operation(ARGV[a])
  local ok, reply = pcall(run, k, a + 1)
  if not ok and type(reply) ~= 'table' then
    reply = { err = reply }
  end
  count = count + 1
  replies[count] = reply
  k, a = k + keys, a + 1 + arguments
end
return replies
