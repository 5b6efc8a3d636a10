//! Reading a command in the wire format.

/// Returns the words of `packed`, if it is exactly one array of bulk strings.
pub(super) fn words(packed: &[u8]) -> Option<Vec<&[u8]>> {
    let (count, mut rest) = length(b'*', packed)?;
    let mut words = Vec::with_capacity(count.min(rest.len()));
    for _ in 0..count {
        let (len, body) = length(b'$', rest)?;
        let (word, end) = body.split_at_checked(len)?;
        words.push(word);
        rest = end.strip_prefix(b"\r\n")?;
    }
    rest.is_empty().then_some(words)
}

/// Returns the number on a line that starts with `mark`, and what follows the line.
fn length(mark: u8, bytes: &[u8]) -> Option<(usize, &[u8])> {
    let mut rest = bytes.strip_prefix(&[mark])?;
    let mut length = None;
    while let [digit @ b'0'..=b'9', tail @ ..] = rest {
        length =
            Some(length.unwrap_or(0usize).checked_mul(10)?.checked_add((digit - b'0').into())?);
        rest = tail;
    }
    Some((length?, rest.strip_prefix(b"\r\n")?))
}
