//! A held lock as a string, for another process. It is stored data: see `docs/keys.md`.

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use uuid::Uuid;

use super::holder::Value;
use super::invalid::Invalid;
use super::target::Mode;

const FORMAT: &str = "qlg1";
/// A string that has a `min_hold` starts with this in place of `FORMAT`.
const WITH_MIN_HOLD: &str = "qlg2";

/// Everything that another process needs to take over a held lock.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct GuardString {
    pub(crate) token: u64,
    pub(crate) lease_ms: u64,
    pub(crate) auto_renew: bool,
    pub(crate) release_when_lost: bool,
    pub(crate) min_hold: Option<MinHold>,
    /// This is the end of `max_hold`, in milliseconds since 1970.
    pub(crate) not_after: Option<u64>,
    pub(crate) mode: Mode,
    pub(crate) prefix: Vec<u8>,
    pub(crate) id: Uuid,
    pub(crate) value: String,
    pub(crate) names: Vec<Vec<u8>>,
    /// These nodes did not answer the acquire. They may not vote for this holder, because they may
    /// yet run the request that undoes it.
    pub(crate) excluded: Vec<Vec<u8>>,
}

/// What is left of a `min_hold`, in milliseconds. It is stored in three ways, because no one clock
/// is trusted to say when it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct MinHold {
    /// This is its end since 1970, first on the writer's wall clock and then on the nodes' clocks.
    pub(crate) ends: [u64; 2],
    /// This much was left when the string was written.
    pub(crate) left: u64,
}

impl MinHold {
    fn write(self) -> String {
        format!("{}-{}-{}", self.ends[0], self.ends[1], self.left)
    }

    /// Returns `None` if the field is malformed, and `Some(None)` if the lock has no `min_hold`.
    fn parse(format: &str, text: &str) -> Option<Option<MinHold>> {
        let numbers: Option<Vec<u64>> =
            text.split_terminator('-').map(|it| it.parse().ok()).collect();
        match (format, &numbers?[..]) {
            (FORMAT, []) => Some(None),
            (FORMAT, &[wall]) => Some(Some(MinHold { ends: [wall, 0], left: u64::MAX })),
            (WITH_MIN_HOLD, &[wall, nodes, left]) => {
                Some(Some(MinHold { ends: [wall, nodes], left }))
            }
            _ => None,
        }
    }
}

impl GuardString {
    pub(crate) fn write(&self) -> String {
        let optional =
            |number: Option<u64>| number.map(|number| number.to_string()).unwrap_or_default();
        let list = |items: &[Vec<u8>]| {
            items.iter().map(|item| URL_SAFE_NO_PAD.encode(item)).collect::<Vec<_>>().join(",")
        };
        let fields = [
            if self.min_hold.is_some() { WITH_MIN_HOLD } else { FORMAT }.to_owned(),
            self.token.to_string(),
            self.lease_ms.to_string(),
            u8::from(self.auto_renew).to_string(),
            u8::from(self.release_when_lost).to_string(),
            self.min_hold.map(MinHold::write).unwrap_or_default(),
            optional(self.not_after),
            self.mode.word().into_owned(),
            URL_SAFE_NO_PAD.encode(&self.prefix),
            URL_SAFE_NO_PAD.encode(&self.value),
            list(&self.names),
            list(&self.excluded),
            // A string that was cut short must not pass for one with fewer names or exclusions.
            "end".to_owned(),
        ];
        fields.join(".")
    }

    pub(crate) fn read(text: &str) -> Result<GuardString, Invalid> {
        GuardString::parse(text).ok_or_else(|| {
            Invalid(format!(
                "this is not a whole guard string, which starts with \"{FORMAT}.\" or \"{WITH_MIN_HOLD}.\" and ends with \".end\""
            ))
        })
    }

    fn parse(text: &str) -> Option<GuardString> {
        let fields: Vec<_> = text.trim_start_matches('\u{feff}').trim().splitn(13, '.').collect();
        let [
            format,
            token,
            lease_ms,
            renews,
            releases,
            min_hold,
            not_after,
            mode,
            prefix,
            value,
            names,
            excluded,
            "end",
        ] = fields[..]
        else {
            return None;
        };
        let flag = |text| ["0", "1"].contains(&text).then_some(text == "1");
        let optional =
            |text: &str| if text.is_empty() { Some(None) } else { text.parse().ok().map(Some) };
        let bytes = |text: &str| URL_SAFE_NO_PAD.decode(text).ok();
        let list = |text: &str| text.split_terminator(',').map(bytes).collect::<Option<Vec<_>>>();
        let value = Value::parse(&bytes(value)?)?;
        let string = GuardString {
            token: token.parse().ok()?,
            lease_ms: lease_ms.parse().ok()?,
            auto_renew: flag(renews)?,
            release_when_lost: flag(releases)?,
            min_hold: MinHold::parse(format, min_hold)?,
            not_after: optional(not_after)?,
            mode: Mode::parse(mode)?,
            prefix: bytes(prefix)?,
            id: value.id,
            value: value.text,
            names: list(names)?,
            excluded: list(excluded)?,
        };
        (string.mode == Mode::Exclusive || string.names.len() == 1).then_some(string)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn guards() -> impl Strategy<Value = GuardString> {
        let list =
            |least| prop::collection::vec(prop::collection::vec(any::<u8>(), 1..9), least..4);
        (any::<([u64; 2], [bool; 2], [Option<u64>; 2], Vec<u8>)>(), "(?s).{0,9}", list(1), list(0))
            .prop_map(|((numbers, flags, ends, prefix), label, names, excluded)| GuardString {
                token: numbers[0],
                lease_ms: numbers[1],
                auto_renew: flags[0],
                release_when_lost: flags[1],
                min_hold: ends[0].map(|end| MinHold { ends: [end, end / 2], left: end / 3 }),
                not_after: ends[1],
                mode: if names.len() == 1 { Mode::Permit(3) } else { Mode::Exclusive },
                prefix,
                id: Uuid::nil(),
                value: format!("ql1 {} 1 2 host {label}", "0".repeat(32)),
                names,
                excluded,
            })
    }

    #[test]
    fn a_format_1_string_is_read_whole() {
        let value = "cWwxIDAxMjM0NTY3ODlhYmNkZWYwMTIzNDU2Nzg5YWJjZGVmIDEgMiBo";
        let read = GuardString::parse(&format!(
            "qlg1.7.30000.1.0.5..exclusive.cDo.{value}.YQ,Yg.aDox.end"
        ))
        .unwrap();
        assert_eq!(
            (read.token, read.lease_ms, read.auto_renew, read.release_when_lost),
            (7, 30_000, true, false)
        );
        assert_eq!(read.min_hold, Some(MinHold { ends: [5, 0], left: u64::MAX }));
        assert_eq!((read.not_after, read.mode), (None, Mode::Exclusive));
        assert_eq!(read.value, "ql1 0123456789abcdef0123456789abcdef 1 2 h");
        assert_eq!(
            (read.prefix, read.names, read.excluded),
            (b"p:".to_vec(), vec![b"a".to_vec(), b"b".to_vec()], vec![b"h:1".to_vec()])
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_string_is_one_plain_word_and_reads_back_as_saved(guard in guards()) {
            let text = guard.write();
            prop_assert!(text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".,-_=".contains(&byte)));
            prop_assert_eq!(GuardString::parse(&format!("\u{feff}{text}\r\n")), Some(guard));
        }

        #[test]
        fn a_string_that_was_cut_short_is_refused(guard in guards(), cut: prop::sample::Index) {
            let text = guard.write();
            prop_assert_eq!(GuardString::parse(&text[..cut.index(text.len())]), None);
        }

        #[test]
        fn a_damaged_string_never_passes_for_the_original(guard in guards(), at: prop::sample::Index, junk in "[^0+\\s\u{feff}]") {
            let mut text = guard.write();
            text.insert_str(at.index(text.len()), &junk);
            prop_assert!(junk == "," || GuardString::parse(&text) != Some(guard));
        }
    }
}
