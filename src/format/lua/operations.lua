-- The operations by their letters, and how to read one from the batch.
--   keys:      the tombstone; then for each name its lock and queue, and its shares unless it is exclusive
--   arguments: letter, the operation's three arguments, mode, value, waiter, ticket, subscribed,
--              the count of names, and each name's counter field

local operations = {
  a = acquire, t = record, e = extend, r = release, b = step_back, v = revoke, i = inspect,
}

-- Runs an operation. An error is its reply.
local function perform(letter, claim, first, second, third)
  local ok, reply = pcall(operations[letter], claim, first, second, third)
  return (ok or type(reply) == 'table') and reply or { err = reply }
end

-- Runs the operation at KEYS[k] and ARGV[a]. Returns its reply, and where the next one starts.
local function run(k, a)
  local claim = { tombstone = KEYS[k], mode = ARGV[a + 4], value = ARGV[a + 5], names = {} }
  if ARGV[a + 6] ~= '' then
    claim.waiter, claim.ticket, claim.subscribed = ARGV[a + 6], ARGV[a + 7], ARGV[a + 8]
  end
  local is_shared, count = claim.mode ~= 'exclusive', tonumber(ARGV[a + 9])
  k = k + 1
  for i = 1, count do
    claim.names[i] = { lock = KEYS[k], queue = KEYS[k + 1], shares = is_shared and KEYS[k + 2], field = ARGV[a + 9 + i] }
    k = k + (is_shared and 3 or 2)
  end
  return perform(ARGV[a], claim, ARGV[a + 1], ARGV[a + 2], ARGV[a + 3]), k, a + 10 + count
end

