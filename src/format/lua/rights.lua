-- A script of its own. It tries the commands that the batch script uses, in a way that changes
-- nothing. It leaves out STRLEN, PUBSUB and INFO, which the batch script can do without.
--   keys:      a helper key that does not exist
--   arguments: a channel that nobody listens to
--   reply:     for each command, its name and the error that it got, or ''

local key, replies = KEYS[1], {}
for _, command in ipairs({
  -- SET comes first to show whether the server is out of memory, because such a server refuses only
  -- a script's first write.
  { 'SET', key, '', 'XX' }, { 'GET', key }, { 'MGET', key }, { 'DEL', key }, { 'EXISTS', key },
  { 'PTTL', key }, { 'PEXPIRE', key, '1' }, { 'TYPE', key }, { 'TIME' },
  -- The spare argument makes HSET fail, after the server has checked the right to it.
  { 'HGET', key, '' }, { 'HMGET', key, '' }, { 'HSET', key, '', '', '' }, { 'HDEL', key, '' }, { 'HSCAN', key, '0' },
  { 'ZADD', key, 'XX', '0', '' }, { 'ZREM', key, '' }, { 'ZSCORE', key, '' }, { 'ZCARD', key },
  { 'ZRANK', key, '' }, { 'ZRANGE', key, '0', '0' }, { 'ZRANGEBYSCORE', key, '0', '0' },
  { 'ZREMRANGEBYSCORE', key, '0', '0' }, { 'PUBLISH', ARGV[1], '' },
}) do
  local reply = redis.pcall(unpack(command))
  replies[#replies + 1] = { command[1], type(reply) == 'table' and reply.err and reply or '' }
end
return replies
