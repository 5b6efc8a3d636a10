-- What a batch does besides its operations. Each chore has a letter.
--   i   checks by INFO that this is the server for which the stamp was written, and removes it if not
--   t   reads the clock, and sweeps some witnesses
--   reply: the stamp or ''; then with `t` the time in microseconds or an error, and 1 if more is to be swept
local function do_chores(letters)
  if string.find(letters, 'i') then
    local ours = string.match(tostring(try_command('INFO', 'server')), '\nrun_id:(%w*[1-9a-zA-Z]%w*)')
    local stamped_for = string.match(call('HGET', HASH, 'origin') or '', '^%x+ (%w+) ')
    if ours and stamped_for and ours ~= stamped_for then
      call('HDEL', HASH, 'stamp')
    end
  end
  local stamp = call('HGET', HASH, 'stamp') or ''
  if not string.find(letters, 't') then
    return stamp
  end
  local time = redis.pcall('TIME')
  local is_swept, has_more = pcall(sweep_witnesses)
  return stamp, time.err and time or time[1] * 1000000 + time[2], is_swept and has_more and 1 or 0
end

