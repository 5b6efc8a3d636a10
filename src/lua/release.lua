-- Gives a lock up if it is ours: now, or after `hold` if that is not 0.
--   keys:      lock
--   arguments: value, hold in ms
--   reply:     KEPT if it was ours, or GONE
local function release(k, a)
  local key, hold = KEYS[k], ARGV[a + 1]
  if read(key) ~= ARGV[a] then
    return GONE
  end
  if hold == '0' then
    call('DEL', key)
  else
    call('PEXPIRE', key, hold)
  end
  return KEPT
end

-- Releases, and leaves a tombstone that stops a late extend from taking the lock again.
--   keys:      lock, tombstone
--   arguments: value, hold in ms, the tombstone's life in ms
--   reply:     as for release
local function bury(k, a)
  local reply = release(k, a)
  call('SET', KEYS[k + 1], '1', 'PX', ARGV[a + 2])
  return reply
end

