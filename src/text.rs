//! Text from users and servers, made safe to print.

/// Decodes `bytes` and escapes what a terminal or a log parser would act on.
pub(crate) fn printable(bytes: impl AsRef<[u8]>) -> String {
    let mut text = String::new();
    for chunk in bytes.as_ref().utf8_chunks() {
        for character in chunk.valid().chars() {
            let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            if character.is_control() || reorders {
                text.extend(character.escape_default());
            } else {
                text.push(character);
            }
        }
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}

/// Returns the longest start of `text` that fits in `most` bytes and splits no character.
pub(crate) fn shortened(text: &str, most: usize) -> &str {
    (0..=most.min(text.len())).rev().find_map(|end| text.get(..end)).unwrap_or_default()
}

/// A server's own words are shown up to this many bytes. Redis's longest error has about 400.
pub(crate) const LONGEST_EXCERPT: usize = 512;

/// Makes `text` [`printable`], and cuts it short if it is long.
pub(crate) fn excerpt(text: &str) -> String {
    let start = shortened(text, LONGEST_EXCERPT);
    printable(start) + if start.len() < text.len() { "…" } else { "" }
}

#[cfg(test)]
mod tests {
    use super::{printable, shortened};

    #[test]
    fn a_text_is_cut_between_characters() {
        assert_eq!([0, 1, 2, 3, 9].map(|most| shortened("aö", most)), ["", "a", "a", "aö", "aö"]);
    }

    #[test]
    fn only_what_would_act_on_a_terminal_is_escaped() {
        assert_eq!(printable("größe 'x' 日本"), "größe 'x' 日本");
        assert_eq!(printable(b"a\n\x1b[2J\xff"), r"a\n\u{1b}[2J\xff");
        assert_eq!(printable("\u{202e}\u{9b}"), r"\u{202e}\u{9b}");
    }
}
