-- Names this server's data, for a user who may not read the server's run_id.
--   keys:      none
--   arguments: a random name, to be used if the data has none yet
--   reply:     the name
local function identify(_, a)
  local name = call('HGET', COUNTERS, 'id')
  if not name then
    name = ARGV[a]
    call('HSET', COUNTERS, 'id', name)
  end
  return name
end

