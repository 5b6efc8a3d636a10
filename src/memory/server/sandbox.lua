-- Makes the globals that a script sees. They are read-only and have no clock or randomness, so a
-- script does the same each time, whichever scripts ran before it.
--   arguments: try(word…)      redis.pcall
--              attempt(word…)  the same, with a second result: whether the reply is an error
--              line()          the line that the script has reached
--   reply:     the scripts' globals, and the function that runs a script

local try, attempt, line = ...
local error, pcall, rawget, tostring, type, xpcall = error, pcall, rawget, tostring, type, xpcall

-- This is redis.call. It is written in Lua because Redis raises its errors as tables, which a Rust
-- function cannot do.
local function call(...)
  local reply, has_failed = attempt(...)
  if has_failed then
    error(reply)
  end
  return reply
end

local function error_reply(message)
  message = string.gsub(message, '^%-', '')
  return { err = string.find(message, ' ', 1, true) and message or 'ERR ' .. message }
end

local function status_reply(message)
  return { ok = message }
end

-- Returns the text of an error table, or false for any other value.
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
  redis = read_only({ call = call, pcall = try, error_reply = error_reply, status_reply = status_reply }),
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

-- Returns the script's result. If the script fails, this returns its error and the line that
-- raised it.
local function run(script, keys, arguments)
  globals.KEYS, globals.ARGV, failed_at = keys, arguments, 0
  local ok, result = xpcall(script, describe)
  if ok then
    return result
  end
  return result, failed_at
end

return read_only(globals), run
