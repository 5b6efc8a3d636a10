-- A script of its own. It reads a node's papers, which are the fields of the hash that say how old its
-- data is and who uses it. First it changes some, if nobody else has done so since they were read.
--   keys:      the hash
--   arguments: the caller's wall clock in ms; the ids of lists of nodes that must have no live lock;
--              then for each field its name, the text that it must have, and its new text or ''.
--              In a new stamp or origin, '@' stands for this server's clock in ms.
--   reply:     {stamp, origin, state, lists, the time in microseconds or an error, the error of a
--               command that locking needs or '', the id of a list that has a live lock or ''}

local hash, try = KEYS[1], redis.pcall
local time, refusal, in_use = try('TIME'), '', ''

-- Runs a command that locking needs. Not every server names the command in its error.
local function need(command, ...)
  local reply = try(command, hash, ...)
  if refusal == '' and type(reply) == 'table' and reply.err then
    refusal = { err = reply.err .. ' (locking needs ' .. command .. ')' }
  end
end

local function read(field)
  return redis.call('HGET', hash, field) or ''
end

local function list_with_a_lock(now)
  local cursor = '0'
  repeat
    local page = redis.call('HSCAN', hash, cursor, 'MATCH', 'held*:*', 'COUNT', '1000')
    for i = 2, #page[2], 2 do
      for node_end, wall_end, list in string.gmatch(page[2][i], '(%d+) (%d+) %d+ (%x+) [^\255]*') do
        if string.find(ARGV[2], list, 1, true) and (node_end + 0 > now or wall_end + 0 > ARGV[1] + 0) then
          return list
        end
      end
    end
    cursor = page[1]
  until cursor == '0'
  return ''
end

-- These two change nothing. The first also lets a write through on a server that is out of memory.
need('HDEL', '')
need('HSCAN', '0', 'MATCH', '', 'COUNT', '1')

if ARGV[3] and not time.err and refusal == '' then
  local now, is_unchanged = time[1] * 1000 + math.ceil(time[2] / 1000), true
  for i = 3, #ARGV, 3 do
    is_unchanged = is_unchanged and read(ARGV[i]) == ARGV[i + 1]
  end
  in_use = is_unchanged and ARGV[2] ~= '' and list_with_a_lock(now) or ''
  for i = 3, is_unchanged and in_use == '' and #ARGV or 0, 3 do
    local is_dated = ARGV[i] == 'stamp' or ARGV[i] == 'origin'
    local text = is_dated and string.gsub(ARGV[i + 2], '@', string.format('%.0f', now)) or ARGV[i + 2]
    if text ~= '' then
      need('HSET', ARGV[i], text)
    end
  end
end

local micros = time.err and time or time[1] * 1000000 + time[2]
return { read('stamp'), read('origin'), read('state'), read('lists'), micros, refusal, in_use }
