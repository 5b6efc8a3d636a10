-- What a script sees. It is read-only and has no clock or randomness, so no run affects another.
--   arguments: short(count, word…)  runs a command of at most 7 words, all strings
--              long(word…)          runs any command
--              text(number)         the number as a word
--              line()               the line that the script has reached
--   reply:     the scripts' globals, and the function that runs a script

local short, long, text, line = ...
local error, pcall, rawget, select, tostring, type, xpcall = error, pcall, rawget, select, tostring, type, xpcall

-- The second result of `short` and `long`, unless the first is the reply itself.
local ERROR, STATUS, EMPTY = 1, 2, 3

-- Nil for a value that can be no word.
local function word(value)
  return type(value) == 'number' and text(value) or nil
end

-- Makes redis.call or redis.pcall. Nearly all of a script's time is spent here, hence no loop.
local function caller(raises)
  return function(...)
    local count, a, b, c, d, e, f, g = select('#', ...), ...
    local reply, kind
    if count <= 7 then
      if type(a) ~= 'string' then a = word(a) end
      if count > 1 and type(b) ~= 'string' then b = word(b) end
      if count > 2 then
        if type(c) ~= 'string' then c = word(c) end
        if count > 3 and type(d) ~= 'string' then d = word(d) end
        if count > 4 and type(e) ~= 'string' then e = word(e) end
        if count > 5 and type(f) ~= 'string' then f = word(f) end
        if count > 6 and type(g) ~= 'string' then g = word(g) end
      end
      reply, kind = short(count, a, b, c, d, e, f, g)
    else
      reply, kind = long(...)
    end
    if not kind then
      return reply
    elseif kind == EMPTY then
      return {}
    elseif kind == STATUS then
      return { ok = reply }
    elseif kind == ERROR and raises then
      error({ err = reply })
    end
    return { err = reply }
  end
end

local function error_reply(message)
  message = string.gsub(message, '^%-', '')
  return { err = string.find(message, ' ', 1, true) and message or 'ERR ' .. message }
end

local function status_reply(message)
  return { ok = message }
end

-- The text of an error table.
local function text_of(raised)
  local message = type(raised) == 'table' and rawget(raised, 'err')
  return type(message) == 'string' and message
end

-- Redis 7's pcall gives an error table's text instead of the table.
local function unwrap(ok, ...)
  if ok then
    return true, ...
  end
  return false, text_of((...)) or (...)
end

local function read_only(fields)
  return setmetatable({}, {
    __index = fields,
    __newindex = function() error('Attempt to modify a readonly table', 2) end,
    __metatable = false,
  })
end

math.random, math.randomseed = nil, nil

local globals = setmetatable({
  KEYS = {}, ARGV = {},
  redis = read_only({
    call = caller(true), pcall = caller(false), error_reply = error_reply, status_reply = status_reply,
  }),
  math = read_only(math), string = read_only(string), table = read_only(table),
  pcall = function(...) return unwrap(pcall(...)) end,
  assert = assert, error = error, ipairs = ipairs, next = next, pairs = pairs, rawequal = rawequal,
  rawget = rawget, select = select, setmetatable = setmetatable, tonumber = tonumber,
  tostring = tostring, type = type, unpack = unpack, xpcall = xpcall,
}, {
  __index = function(_, name)
    error("Script attempted to access nonexistent global variable '" .. tostring(name) .. "'", 2)
  end,
})

local failed_at

local function describe(raised)
  failed_at = line()
  if type(raised) == 'table' then
    return text_of(raised) or 'ERR unknown error'
  end
  return 'ERR ' .. tostring(raised)
end

-- Returns the script's result; or its error, and the line that raised it.
local function run(script, keys, arguments)
  globals.KEYS, globals.ARGV, failed_at = keys, arguments, 0
  local ok, result = xpcall(script, describe)
  if ok then
    return result
  end
  return result, failed_at
end

return read_only(globals), run
