-- The operations by their letters, and how to read one from the batch.
--   keys:      the tombstone; then for each name its lock and queue, and its shares unless it is exclusive
--   arguments: letter, the operation's two arguments, mode, value, waiter, ticket, subscribed,
--              the count of names, and each name's counter field

local operations = {
  a = acquire, t = record, e = extend, r = release, b = step_back, v = revoke, i = inspect,
}

-- Runs an operation. An error is its reply.
local function perform(letter, claim, first, second)
  local ok, reply = pcall(operations[letter], claim, first, second)
  return (ok or type(reply) == 'table') and reply or { err = reply }
end

-- Runs the operation at KEYS[k] and ARGV[a]. Returns its reply, and where the next one starts.
local function run(k, a)
  local claim = { tombstone = KEYS[k], mode = ARGV[a + 3], value = ARGV[a + 4], names = {} }
  if ARGV[a + 5] ~= '' then
    claim.waiter, claim.ticket, claim.subscribed = ARGV[a + 5], ARGV[a + 6], ARGV[a + 7]
  end
  local is_shared, count = claim.mode ~= 'exclusive', tonumber(ARGV[a + 8])
  k = k + 1
  for i = 1, count do
    claim.names[i] = { lock = KEYS[k], queue = KEYS[k + 1], shares = is_shared and KEYS[k + 2], field = ARGV[a + 8 + i] }
    k = k + (is_shared and 3 or 2)
  end
  return perform(ARGV[a], claim, ARGV[a + 1], ARGV[a + 2]), k, a + 9 + count
end

