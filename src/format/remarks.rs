//! What helper keys say about a holder: its note and its tombstone. They are stored data: see
//! `docs/keys.md`.

pub(crate) const LONGEST_PROGRAM: usize = 256;
pub(crate) const LONGEST_TEXT: usize = 1024;
pub(crate) const LONGEST_REASON: usize = 256;

/// Sending this in place of a note's text keeps whatever note the node has.
pub(crate) const SAME_NOTE: &str = "-";

/// A holder's note and tombstone, if it has them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Remarks {
    pub(crate) note: Option<Note>,
    pub(crate) ending: Option<Ending>,
}

/// What a holder tells others about itself: its fencing token, its program and a leader's value. Of
/// two notes, the later one compares as greater.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Note {
    pub(crate) token: u64,
    /// This counts the holder's changes to the note, from 1.
    pub(crate) version: u64,
    pub(crate) program: String,
    pub(crate) text: String,
}

/// How a holder's lock ended, according to its tombstone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    /// Someone forced the release, for this reason, which may be empty.
    Forced(String),
    Released,
}

impl Remarks {
    /// Reads the values of the two keys. A key that is missing is given as empty.
    pub(super) fn parse(tombstone: &[u8], note: &[u8]) -> Remarks {
        let ending = match tombstone {
            b"" => None,
            b"released" => Some(Ending::Released),
            forced => {
                let reason = forced.strip_prefix(b"1 ").unwrap_or_default();
                Some(Ending::Forced(String::from_utf8_lossy(reason).into_owned()))
            }
        };
        Remarks { note: str::from_utf8(note).ok().and_then(Note::parse), ending }
    }
}

impl Note {
    pub(crate) fn write(&self) -> String {
        let Note { token, version, program, text } = self;
        format!("{version} {token} {} {program}{text}", program.len())
    }

    fn parse(stored: &str) -> Option<Note> {
        let mut fields = stored.splitn(4, ' ');
        let (version, token) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
        let length = fields.next()?.parse().ok()?;
        let (program, text) = fields.next()?.split_at_checked(length)?;
        Some(Note { token, version, program: program.into(), text: text.into() })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_stored_note_is_read_whole() {
        let note = Note { token: 7, version: 2, program: "a b".into(), text: "c d".into() };
        assert_eq!(Note::parse("2 7 3 a bc d"), Some(note));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_program_and_text_survive_the_note(program in "(?s).{0,9}", text in "(?s).{0,9}") {
            let note = Note { token: 1, version: 1, program, text };
            prop_assert_eq!(Note::parse(&note.write()), Some(note));
        }
    }
}
