-- This file reads one operation from the batch, and runs it. A letter says which operation it is.
-- One with a lower-case letter works on a claim, and has these:
--   keys:      the tombstone; the note, if it has one; then for each name its lock and queue, and its
--              shares unless it is exclusive
--   arguments: letter, the operation's three arguments, mode, value, waiter, ticket, subscribed, the
--              note's text, the count of names, and each name's counter field
-- An operation with a capital letter has one key, and two arguments after its letter.

local operations = { a = acquire, t = store_token, e = extend, r = release, f = finish, b = undo, v = revoke }
local rare

-- Runs an operation. If it fails, the error is its reply, so that the rest of the batch still runs.
local function perform(letter, subject, first, second, third)
  rare = rare or not operations[letter] and rare_operations()
  local ok, reply = pcall(operations[letter] or rare[letter], subject, first, second, third)
  -- The server's own words do not say which key is of the wrong type.
  local is_mistyped = not ok and string.find(type(reply) == 'table' and reply.err or tostring(reply), 'WRONGTYPE', 1, true)
  for i = 1, is_mistyped and subject.names and #subject.names or 0 do
    for _, key in pairs({ subject.names[i].queue, subject.names[i].shares }) do
      local size = key and redis.pcall('ZCARD', key)
      if type(size) == 'table' and string.find(size.err, 'WRONGTYPE', 1, true) then
        return { err = 'WRONGTYPE this key is not a sorted set: ' .. key }
      end
    end
  end
  return (ok or type(reply) == 'table') and reply or { err = reply }
end

-- Runs the operation at KEYS[k] and ARGV[a]. Returns its reply, and where the next one starts.
local function run(k, a)
  if string.byte(ARGV[a]) < string.byte('a') then
    return perform(ARGV[a], KEYS[k], ARGV[a + 1], ARGV[a + 2]), k + 1, a + 3
  end
  local claim = { tombstone = KEYS[k], mode = ARGV[a + 4], value = ARGV[a + 5], names = {} }
  if ARGV[a + 6] ~= '' then
    claim.waiter, claim.ticket, claim.subscribed = ARGV[a + 6], ARGV[a + 7], ARGV[a + 8]
  end
  if ARGV[a + 9] ~= '' then
    claim.note, claim.text, k = KEYS[k + 1], ARGV[a + 9], k + 1
  end
  local is_shared, count = claim.mode ~= 'exclusive', tonumber(ARGV[a + 10])
  k = k + 1
  for i = 1, count do
    claim.names[i] = { lock = KEYS[k], queue = KEYS[k + 1], shares = is_shared and KEYS[k + 2], field = ARGV[a + 10 + i] }
    k = k + (is_shared and 3 or 2)
  end
  return perform(ARGV[a], claim, ARGV[a + 1], ARGV[a + 2], ARGV[a + 3]), k, a + 11 + count
end

