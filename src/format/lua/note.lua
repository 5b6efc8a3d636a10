-- A note is a text that a holder keeps beside its lock, such as its command or a leader's value. It
-- starts with a version, which rises with each change.

local function version(text)
  return type(text) == 'string' and tonumber(string.match(text, '^%d+')) or 0
end

-- Returns the text of the note with this key, or false if there is none.
local function read_note(key)
  local text = read(key)
  local witness = not text and standing_witnesses('note:' .. key)[1]
  return witness and witness.value or text
end

-- Makes the claim's note last as long as its lock, and end with it. The text with the higher
-- version stays, so that a late request cannot bring an old text back.
local function keep_note(claim)
  if not claim.note then
    return
  end
  local left, stored = time_left(claim.names[1], claim) or 0, read_note(claim.note)
  local text = version(claim.text) > version(stored) and claim.text or stored
  if left > 0 and type(text) == 'string' then
    attest('note:' .. claim.note, text, left, true)
    call('SET', claim.note, text, 'PX', whole(left))
  elseif stored then
    call('HDEL', HASH, 'note:' .. claim.note)
    call('DEL', claim.note)
  end
end

