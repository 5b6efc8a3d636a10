-- A job's record has a header, a line for each run with the newest first, and then its marks. Each
-- line starts with a token and a word. The record is kept as a witness in the hash, where nothing
-- expires or is evicted. The record's own key has a copy of the runs in the format `qlr1`, for
-- clients that read and write only that.

local HEADER, COPY_HEADER, MOST_RUNS = 'qlr2\n', 'qlr1\n', 20

-- A life in ms that is longer than LASTING has no end, and is stored as FOR_EVER.
local LASTING, FOR_EVER = 3e12, 9e12
-- The copy of such a record lasts for this many ms.
local COPY_LIFE = 35 * 86400000

-- When two lines are for the same run, the one whose word has the greater number here stays.
local PROGRESS = { started = 1, failed = 2, succeeded = 3 }

-- A mark is a line that says `forgotten` or `checkpoint`. Of two marks of one kind, the one with the
-- greater token stays. If their tokens are the same, the one with the greater number stays.
local function merge_mark(marks, token, word, line)
  local number, old = tonumber(string.match(line, '^%d+ %a+ (%d+)')), marks[word]
  if not old or token > old.token or (token == old.token and number > old.number) then
    marks[word] = { token = token, number = number, line = line .. '\n' }
  end
end

-- Merges the lines of records. It returns the lines of the newest runs and of the last success as
-- one text, and the marks as another.
local function merge_runs(key, lines)
  local tokens, best, states, marks = {}, {}, {}, {}
  for line in string.gmatch(lines, '[^\n]+') do
    local token, word = string.match(line, '^(%d+) (%a+) %x')
    token = tonumber(token)
    if word == 'forgotten' or word == 'checkpoint' then
      merge_mark(marks, token, word, line)
    elseif not PROGRESS[word] or not string.find(line, '^%d+ %a+ %x+ %d+ %d+ %d+ %S+ %d+ ') then
      error('ERR the record of runs at ' .. key .. ' cannot be read', 0)
    elseif PROGRESS[word] > (PROGRESS[states[token]] or 0) then
      tokens[#tokens + 1] = not best[token] and token or nil
      best[token], states[token] = line .. '\n', word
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
  -- Each run writes the checkpoint again under its own token. So a checkpoint with an earlier run's
  -- token is out of date, and is dropped.
  local newest, checkpoint = tokens[#tokens], marks.checkpoint
  local is_current = checkpoint and checkpoint.token == newest and states[newest] ~= 'succeeded'
  return table.concat(kept), (marks.forgotten and marks.forgotten.line or '') .. (is_current and checkpoint.line or '')
end

local function lines_of(record)
  return record == '?' and record or string.sub(record, 1 + #HEADER)
end

local function newest_token(lines)
  return tonumber(string.match(lines, '^%d+')) or 0
end

-- Merges the hash's record with its copy. Returns the result, its ms left, and whether the hash had all
-- of it. A record that only the copy has is kept for ever from now on, unless the caller `is_bounded`.
local function stored_runs(key, is_bounded)
  local copy, witness = read(key), standing_witnesses('runs:' .. key)[1]
  local record, left = witness and witness.value or '', witness and witness.node_end - now() or 0
  if not copy then
    return record, left, true
  elseif type(copy) ~= 'string' or #copy >= 65536 or string.sub(copy, 1, #HEADER) ~= COPY_HEADER then
    return '?', left, true
  elseif witness and string.sub(record, 1 + #HEADER, #copy) == lines_of(copy) then
    return record, left, true
  end
  local is_adopted = not (witness or is_bounded or string.find(copy, '^qlr1\n[^\n]* keep='))
  local copy_left = call('PTTL', key)
  left = (is_adopted or copy_left < 0) and FOR_EVER or math.max(left, copy_left)
  local runs, marks = merge_runs(key, lines_of(copy) .. lines_of(record))
  return HEADER .. runs .. marks, left, false
end

local function store_runs(key, record, life)
  attest('runs:' .. key, record, life > LASTING and FOR_EVER or life, true)
end

-- Reads a record. What only the copy has goes into the hash, if the caller may write.
--   arguments: nothing; 1 if the caller bounds how long the record is kept
--   reply:     {the record, '' if there is none, or '?' if the key holds anything else; its ms left}
local function read_runs(key, _, is_bounded)
  local is_read, record, left, is_whole = pcall(stored_runs, key, is_bounded == '1')
  if not is_read and not string.find(tostring(record), 'the record of runs at', 1, true) then
    error(record, 0)
  elseif not is_read then
    return { '?', 0 }
  elseif not is_whole and left > 0 then
    pcall(store_runs, key, record, left)
  end
  return { record, left }
end

-- Merges lines into the record. The newest run decides whether the record expires at all. If it has
-- an expiry already, that is never brought forward.
--   arguments: the lines, newest first, each with its line feed; the least life in ms
--   reply:     KEPT
local function write_runs(key, lines, wanted)
  wanted = tonumber(wanted)
  local stored, left, is_whole = stored_runs(key, wanted <= LASTING)
  local runs, marks = merge_runs(key, lines .. lines_of(stored))
  local lead, life = newest_token(lines) - newest_token(lines_of(stored)), math.max(left, wanted)
  if lead < 0 then
    life = left
  elseif lead > 0 and left > LASTING then
    life = wanted
  end
  local record = HEADER .. runs .. marks
  if life > 0 and not (is_whole and record == stored and (life == left or left > LASTING)) then
    store_runs(key, record, life)
    call('SET', key, COPY_HEADER .. runs, 'PX', whole(life > LASTING and COPY_LIFE or life))
  end
  return KEPT
end
