//! The patterns of `SCAN` and `KEYS`: `*`, `?`, `[^a-z]`, and `\` to escape.

pub(super) fn matches(mut pattern: &[u8], mut text: &[u8]) -> bool {
    if text.is_empty() {
        return matches!(pattern, b"" | b"*");
    }
    // After a mismatch, matching resumes here: at the pattern after the last star, with the text
    // that is left if that star takes one more byte.
    let mut retry = None;
    while let [byte, rest @ ..] = text {
        if let [b'*', after @ ..] = pattern {
            (pattern, retry) = (after, Some((after, rest)));
        } else if let Some(after) = step(pattern, *byte) {
            (pattern, text) = (after, rest);
        } else if let Some((after, left)) = retry {
            (pattern, text) = (after, left);
            retry = left.get(1..).map(|left| (after, left));
        } else {
            return false;
        }
    }
    pattern.iter().all(|&byte| byte == b'*')
}

/// Returns the rest of the pattern, if its first item matches `byte`.
fn step(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    let (is_match, rest) = match pattern {
        [] => return None,
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', rest @ ..] => {
            let (is_member, rest) = class(rest, byte);
            (!is_member, rest)
        }
        [b'[', rest @ ..] => class(rest, byte),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (*literal == byte, rest),
    };
    is_match.then_some(rest)
}

/// Returns whether the class has `byte`, and the pattern after the class. The pattern's end also
/// closes a class.
fn class(mut pattern: &[u8], byte: u8) -> (bool, &[u8]) {
    let mut is_member = false;
    loop {
        let (one, other, rest) = match pattern {
            [] => return (is_member, pattern),
            [b']', rest @ ..] => return (is_member, rest),
            [b'\\', literal, rest @ ..] => (literal, literal, rest),
            [one, b'-', other, rest @ ..] => (one, other, rest),
            [literal, rest @ ..] => (literal, literal, rest),
        };
        is_member |= (one.min(other)..=one.max(other)).contains(&&byte);
        pattern = rest;
    }
}
