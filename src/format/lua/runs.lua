-- A job's record: a header, and a line for each run, newest first, that starts with its token and state.

local HEADER, MOST_RUNS = 'qlr1\n', 20

-- Of two lines for one run, the one that is further on stays.
local PROGRESS = { started = 1, failed = 2, succeeded = 3 }

--   reply: {the record, '' if there is none, or '?' if the key holds anything else; its PTTL}
local function read_runs(key)
  local stored = read(key)
  if not stored then
    return { '', 0 }
  end
  local is_record = type(stored) == 'string' and #stored < 65536 and string.sub(stored, 1, #HEADER) == HEADER
  return { is_record and stored or '?', call('PTTL', key) }
end

-- Merges lines into the record, and keeps the newest and the last success. It never shortens the record's life.
--   arguments: the lines, each with its line feed; the least life in ms
--   reply:     KEPT
local function write_runs(key, lines, life)
  local stored, left = unpack(read_runs(key))
  if stored ~= '' then
    local tokens, best, states = {}, {}, {}
    for line in string.gmatch(lines .. (stored == '?' and stored or string.sub(stored, 1 + #HEADER)), '[^\n]+') do
      local token, state = string.match(line, '^(%d+) (%a+) ')
      if not PROGRESS[state] then
        error('ERR the record of runs at ' .. key .. ' cannot be read', 0)
      end
      token = tonumber(token)
      if not best[token] then
        tokens[#tokens + 1] = token
      end
      if PROGRESS[state] > (PROGRESS[states[token]] or 0) then
        best[token], states[token] = line .. '\n', state
      end
    end
    table.sort(tokens)
    local kept, has_success = {}, false
    for i = #tokens, 1, -1 do
      local is_success = states[tokens[i]] == 'succeeded'
      if #kept < MOST_RUNS or (is_success and not has_success) then
        kept[#kept + 1], has_success = best[tokens[i]], has_success or is_success
      end
    end
    lines = table.concat(kept)
    -- This first write lets the next through on a server that is out of memory.
    call('PEXPIRE', key, math.max(left, life))
  end
  call('SET', key, HEADER .. lines, 'PX', math.max(left, life))
  return KEPT
end

