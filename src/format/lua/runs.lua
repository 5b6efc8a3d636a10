-- A job's record: a header, and a line for each run, newest first, that starts with its token and state.

local HEADER, MOST_RUNS = 'qlr1\n', 20

-- Of two lines for one run, the one that is further on stays.
local PROGRESS = { started = 1, failed = 2, succeeded = 3 }

-- Merges the lines of a record, and keeps the newest and the last success.
local function merge_runs(key, lines)
  local tokens, best, states = {}, {}, {}
  for line in string.gmatch(lines, '[^\n]+') do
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
  return HEADER .. table.concat(kept)
end

local function lines_of(record)
  return record == '?' and record or string.sub(record, 1 + #HEADER)
end

-- The record as its key and its witness have it between them, its ms left, and whether both have all of it.
local function stored_runs(key)
  local stored, witness = read(key), standing_witnesses('runs:' .. key)[1]
  local is_record = type(stored) == 'string' and #stored < 65536 and string.sub(stored, 1, #HEADER) == HEADER
  local left = math.max(call('PTTL', key), witness and witness.node_end - now() or 0)
  if stored and not is_record then
    return '?', left, true
  end
  stored = stored or ''
  if not witness or witness.value == stored then
    return stored, left, witness or stored == ''
  end
  return merge_runs(key, lines_of(stored) .. lines_of(witness.value)), left, false
end

local function store_runs(key, record, life)
  local witness = read_witnesses('runs:' .. key)[1]
  if witness then
    witness.value = record
    write_witnesses('runs:' .. key, { witness })
  end
  attest('runs:' .. key, record, life)
  call('SET', key, record, 'PX', whole(life))
end

-- Reads a record. It gives one that lacks its key or its witness both again, if the caller may write.
--   reply: {the record, '' if there is none, or '?' if the key holds anything else; its ms left}
local function read_runs(key)
  local record, left, is_whole = stored_runs(key)
  if not is_whole and left > 0 then
    pcall(store_runs, key, record, left)
  end
  return { record, left }
end

-- Merges lines into the record. It never shortens the record's life.
--   arguments: the lines, each with its line feed; the least life in ms
--   reply:     KEPT
local function write_runs(key, lines, life)
  local stored, left = stored_runs(key)
  local record = stored == '' and HEADER .. lines or merge_runs(key, lines .. lines_of(stored))
  store_runs(key, record, math.max(left, tonumber(life)))
  return KEPT
end

