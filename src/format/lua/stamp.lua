-- The stamp names this server's data, and says since when it has been there. A restart or a flush
-- takes it away, whatever becomes of the connections.
--   arguments: the stored stamp, false or an error; a random id for a new one, or '' to write none
--   reply:     the stamp, or false if there is none; the time in microseconds, or an error
local function stamp(stored, id)
  local time = redis.pcall('TIME')
  if time.err or type(stored) == 'table' then
    return false, time.err and time or stored
  end
  local micros = time[1] * 1000000 + time[2]
  local since = stored and tonumber(string.match(stored, '^%x+ (%d+) '))
  -- A stamp from the future would look new until the clock that was set back had caught up.
  if id ~= '' and not (since and since < micros / 1000 + 1000) then
    -- Only a release that knows no stamps writes `pad`, and nothing says how old its data is.
    local is_inherited = not stored and call('HGET', COUNTERS, 'pad')
    local text = string.format('%s %.0f ', id, is_inherited and 0 or math.ceil(micros / 1000))
    -- One long value makes the server keep a real hash table instead of a list that it scans.
    text = text .. string.rep('-', 65 - #text)
    stored = type(redis.pcall('HSET', COUNTERS, 'stamp', text)) == 'number' and text
  end
  return stored, micros
end

