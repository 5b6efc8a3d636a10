-- A script of its own. `init` leaves a voucher, which says that the server is new. Each prefix may
-- use it for one stamp only, so a prefix that loses its data later is not taken for new again.
--   keys:      the hash that has the voucher
--   arguments: a prefix; the id in its stamp; a new voucher to leave first, or '', or '?' to write nothing
--   reply:     the voucher, or '' if there is none for that stamp

local hash, field = KEYS[1], 'new:' .. ARGV[1]
if #ARGV[3] > 1 then
  -- This first write lets the next through on a server that is out of memory.
  redis.call('HDEL', hash, field)
  redis.call('HSET', hash, 'new', ARGV[3])
end
local voucher = redis.call('HGET', hash, 'new') or ''
local id = string.match(voucher, '^%x+')
local used_id, used_for = string.match(redis.call('HGET', hash, field) or '', '^(%x+) (%x+)$')
if not id or used_id == id then
  return used_for == ARGV[2] and voucher or ''
elseif ARGV[3] == '?' then
  return voucher
end
redis.call('HDEL', hash, field)
redis.call('HSET', hash, field, id .. ' ' .. ARGV[2])
return voucher
