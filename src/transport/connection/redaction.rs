//! Takes the password out of a server's errors, before a message or a log can show them.

use redis::Value;

use crate::text::LONGEST_EXCERPT;

const HIDDEN: &str = "<password>";
/// A server may quote only the start of a long password, so this many characters count as a match.
const RECOGNISED: usize = 16;
/// A password with fewer bytes than this may occur in an ordinary word by chance. Hiding it there
/// would garble the error and give the password away.
const DISTINCT: usize = 8;

/// Hides `password` in each error of `reply`. The recursion is safe, because the parser limits how
/// deeply replies are nested.
pub(super) fn hide_password(reply: &mut Value, password: &str) {
    match reply {
        Value::Array(values) => values.iter_mut().for_each(|value| hide_password(value, password)),
        // We act on these two errors, so they must stay exact even if a host's name equals the
        // password.
        Value::ServerError(error) if !matches!(error.code(), "MOVED" | "NOSCRIPT") => {
            let text = format!("{} {}", error.code(), error.details().unwrap_or_default());
            if let Some(text) = without(&text, password) {
                // Only the `redis` crate's parser can make an error value, and its `!` form takes
                // any text.
                let packed = format!("!{}\r\n{text}\r\n", text.len());
                *reply = redis::parse_redis_value(packed.as_bytes()).unwrap_or(Value::Nil);
            }
        }
        _ => {}
    }
}

/// Returns `text` with the password hidden, or `None` if it does not occur. A very long text is cut
/// off, but only after the part that messages show.
fn without(text: &str, password: &str) -> Option<String> {
    let start = password.char_indices().nth(RECOGNISED).map_or(password, |(at, _)| &password[..at]);
    let (mut shown, mut done) = (String::new(), 0);
    for (at, _) in text.match_indices(start).filter(|_| !start.is_empty()) {
        let same = text[at..].chars().zip(password.chars()).take_while(|(one, other)| one == other);
        let end = at + same.map(|(character, _)| character.len_utf8()).sum::<usize>();
        let is_in_a_word = text[..at].ends_with(char::is_alphanumeric)
            || text[end..].starts_with(char::is_alphanumeric);
        if is_in_a_word && password.len() < DISTINCT {
            continue;
        }
        // A password that repeats its own start matches again inside the part that is hidden
        // already.
        if let Some(between) = text.get(done..at) {
            shown.extend([between, HIDDEN]);
        }
        done = done.max(end);
        if shown.len() > LONGEST_EXCERPT {
            return Some(shown);
        }
    }
    (done > 0).then(|| shown + &text[done..])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_password_is_hidden_whole_or_cut_off_and_ordinary_words_are_kept() {
        let token = "0123456789abcdef-and-much-more";
        for (text, password, shown) in [
            ("ERR 'a b' and a b", "a b", Some("ERR '<password>' and <password>")),
            ("ERR xhunter22x", "hunter22", Some("ERR x<password>x")),
            ("ERR 0123456789abcdef-and...", token, Some("ERR <password>...")),
            ("WRONGPASS invalid username-password pair", "pass", None),
            ("ERR anything", "", None),
        ] {
            assert_eq!(without(text, password).as_deref(), shown);
        }
    }

    #[test]
    fn an_error_within_an_array_is_reached_and_a_redirection_is_left_exact() {
        let parse = |text: &str| redis::parse_redis_value(text.as_bytes()).unwrap();
        let mut reply = parse("*2\r\n-ERR not redis\r\n-MOVED 1 redis:6379\r\n");
        hide_password(&mut reply, "redis");
        assert_eq!(reply, parse("*2\r\n-ERR not <password>\r\n-MOVED 1 redis:6379\r\n"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_password_survives(password in "[xé ]{8,40}", around in "[xé ]{0,40}") {
            let shown = without(&format!("{around}{password}{around}"), &password);
            prop_assert!(shown.is_some_and(|shown| !shown.contains(&password)));
        }
    }
}
