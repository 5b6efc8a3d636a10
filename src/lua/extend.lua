-- Gives a lock at least `lease` more, and takes it again if this node has no key.
--   keys:      lock, tombstone
--   arguments: value, lease in ms
--   reply:     KEPT, RETAKEN or GONE
local function extend(k, a)
  local key, value, lease = KEYS[k], ARGV[a], ARGV[a + 1]
  if read(KEYS[k + 1]) then
    return GONE
  end
  local current = read(key)
  if not current then
    call('SET', key, value, 'PX', lease)
    return RETAKEN
  end
  if current ~= value then
    return GONE
  end
  if call('PTTL', key) < tonumber(lease) then
    call('PEXPIRE', key, lease)
  end
  return KEPT
end

