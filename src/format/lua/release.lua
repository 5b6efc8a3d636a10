-- Frees each name that the claim holds, and wakes whoever is next. It also takes the claim out of
-- every queue, whether or not it held the name.
--   arguments: what is left of min_hold in ms, for which the names stay taken
--              for how many ms to leave a tombstone
--              a time in ms on this server's clock, before which min_hold also takes the names that
--              this node does not have for the claim
--              (each is 0 if it does not apply)
--   reply:     KEPT if the claim held every name, or GONE
local function release(claim, keep, tombstone, deadline)
  local reply, spreads = KEPT, deadline ~= '0' and not read_tombstone(claim.tombstone)
  unpark(claim)
  downgrade(claim)
  for _, name in ipairs(claim.names) do
    local was_ours, was_head = time_left(name, claim), false
    if was_ours or (spreads and may_take(name, claim, deadline)) then
      hold(name, claim, tonumber(keep), was_ours, true)
    elseif spoken_for[name.lock] and keep == '0' then
      -- Someone else has the key, and the witness may still be ours.
      attest(name.shares and field_of_share(name, claim.value) or 'held:' .. name.lock, claim.value, 0, true, true)
      recovered[name.lock], spoken_for[name.lock] = nil, nil
    end
    if not was_ours then
      reply = GONE
    end
    if claim.waiter then
      was_head = waiters(name.queue, '0', '1')[1] == claim.waiter
      dequeue(name.queue, claim.waiter)
    end
    if was_ours or was_head then
      admit(name, nil, claim)
    end
  end
  if tombstone ~= '0' then
    bury(claim.tombstone, BY_RELEASE, tonumber(tombstone), claim.is_over and (keep == '0' and '1' or '0'))
  end
  keep_note(claim)
  return reply
end

-- Releases a lock that its holder is giving up on every node, so its tombstone may be copied to others.
local function finish(claim, keep, tombstone, deadline)
  claim.is_over = true
  return release(claim, keep, tombstone, deadline)
end

-- Gives back an acquire that did not make a majority, and restores the place that the grant removed.
--   reply: KEPT
local function undo(claim)
  unpark(claim)
  for _, name in ipairs(claim.names) do
    local was_ours = time_left(name, claim)
    if was_ours then
      hold(name, claim, 0, true)
    end
    enqueue(name.queue, claim)
    if was_ours then
      admit(name, claim.waiter, claim)
    elseif #claim.names > FEW_NAMES then
      break
    end
  end
  return KEPT
end

-- Ends someone else's claim with a tombstone that outlasts it. If the claim's value is empty, the
-- key is another program's, and it is deleted only if it has an expiry.
--   arguments: the tombstone's least life in ms, '1' to free the name now, the reason or ''
--   reply:     KEPT
local function revoke(claim, life, frees, reason)
  local name = claim.names[1]
  if claim.value ~= '' then
    local cause = reason == '' and BY_FORCE or BY_FORCE .. ' ' .. reason
    bury(claim.tombstone, cause, math.max(tonumber(life), time_left(name, claim) or 0), frees)
    if frees == '1' then
      release(claim, '0', '0', '0')
    end
  else
    local _, value, left = describe(name)
    if value == '' and left >= 0 and frees == '1' then
      call('DEL', name.lock)
      admit(name)
    end
  end
  return KEPT
end

