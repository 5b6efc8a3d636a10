-- A holder's note, which starts with its version.

local function version(text)
  return type(text) == 'string' and tonumber(string.match(text, '^%d+')) or 0
end

-- Makes the claim's note last as long as its lock, and end with it. A late request brings no old text back.
local function keep_note(claim)
  local left = claim.note and time_left(claim.names[1], claim) or 0
  if left > 0 and version(claim.text) <= version(read(claim.note)) then
    call('PEXPIRE', claim.note, whole(left))
  elseif claim.note then
    -- This first write lets the next through on a server that is out of memory.
    call('DEL', claim.note)
    if left > 0 then
      call('SET', claim.note, claim.text, 'PX', whole(left))
    end
  end
end

