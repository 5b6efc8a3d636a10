//! Passing a held lock to another process as a string. The string is stored data: see `docs/keys.md`.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::{Lease, Terms};
use crate::clock::{self, Moment};
use crate::engine::Engine;
use crate::error::{Error, Loss};
use crate::holder::Value;
use crate::node::Claim;
use crate::quorum::{Bid, Extended, Grant, Limit, Turn, check_span};
use crate::sync::lock;
use crate::target::{Mode, Target};

const FORMAT: &str = "qlg1";

/// What the string holds.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Handover {
    token: u64,
    lease_ms: u64,
    auto_renew: bool,
    release_when_lost: bool,
    /// The ends of `min_hold` and `max_hold`, in milliseconds since 1970.
    not_before: Option<u64>,
    not_after: Option<u64>,
    mode: Mode,
    prefix: Vec<u8>,
    value: Value,
    names: Vec<Vec<u8>>,
    /// The nodes on which a request from the earlier process may still run.
    excluded: Vec<Vec<u8>>,
}

impl Handover {
    fn write(&self) -> String {
        let optional =
            |number: Option<u64>| number.map(|number| number.to_string()).unwrap_or_default();
        let list = |items: &[Vec<u8>]| {
            items.iter().map(|item| URL_SAFE_NO_PAD.encode(item)).collect::<Vec<_>>().join(",")
        };
        let fields = [
            FORMAT.to_owned(),
            self.token.to_string(),
            self.lease_ms.to_string(),
            u8::from(self.auto_renew).to_string(),
            u8::from(self.release_when_lost).to_string(),
            optional(self.not_before),
            optional(self.not_after),
            self.mode.word().into_owned(),
            URL_SAFE_NO_PAD.encode(&self.prefix),
            URL_SAFE_NO_PAD.encode(&self.value.text),
            list(&self.names),
            list(&self.excluded),
            // A string that was cut short must not pass for one with fewer names or exclusions.
            "end".to_owned(),
        ];
        fields.join(".")
    }

    fn read(text: &str) -> Option<Handover> {
        let fields: Vec<_> = text.trim_start_matches('\u{feff}').trim().splitn(13, '.').collect();
        let [
            FORMAT,
            token,
            lease_ms,
            renews,
            releases,
            not_before,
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
        let handover = Handover {
            token: token.parse().ok()?,
            lease_ms: lease_ms.parse().ok()?,
            auto_renew: flag(renews)?,
            release_when_lost: flag(releases)?,
            not_before: optional(not_before)?,
            not_after: optional(not_after)?,
            mode: Mode::parse(mode)?,
            prefix: bytes(prefix)?,
            value: Value::parse(&bytes(value)?)?,
            names: list(names)?,
            excluded: list(excluded)?,
        };
        (handover.mode == Mode::Exclusive || handover.names.len() == 1).then_some(handover)
    }
}

impl Lease {
    /// Ends the lease here without releasing it, and returns the string that resumes it.
    pub(crate) fn hand_over(&self, engine: &Engine) -> Result<String, Error> {
        let quorum = &engine.quorum;
        let state = lock(&self.state);
        if let Some(why) = self.loss(&state) {
            return Err(self.lose(engine, state, why));
        }
        let valid_until = state.valid_until;
        drop(self.end(engine, state, Loss::HandedOver));
        self.announce_release(engine);

        // A node that answers this has run all that we sent it. Any other may yet be sent an undo.
        let answered = quorum
            .extend(
                &self.claim,
                Duration::from_millis(clock::millis(valid_until.left()).max(1)),
                Some(valid_until),
                None,
            )
            .answered();
        let excluded =
            (self.claim.end() - answered) | self.claim.undone.get() | self.claim.doubtful.get();
        let on_the_wall = |moment: Moment| clock::millis(clock::wall() + moment.left());
        let handover = Handover {
            token: self.token,
            lease_ms: clock::millis(self.terms.lease),
            auto_renew: self.terms.auto_renew,
            release_when_lost: self.terms.release_when_lost,
            not_before: self.not_before.map(on_the_wall),
            not_after: self.terms.max_hold.map(|_| on_the_wall(self.not_after)),
            mode: self.claim.target.mode,
            prefix: quorum.keys().prefix().to_vec(),
            value: Value::parse(self.claim.value.as_bytes()).ok_or_else(not_a_guard)?,
            names: self.claim.target.names.iter().map(|name| name.name().to_vec()).collect(),
            excluded: excluded
                .iter()
                .map(|node| quorum.nodes()[node].name().as_bytes().to_vec())
                .collect(),
        };
        Ok(handover.write())
    }

    /// Takes a lease over. Another process's clock proves nothing, so a majority must still have the key.
    pub(crate) fn resume(engine: &Engine, text: &str) -> Result<Arc<Lease>, Error> {
        let quorum = &engine.quorum;
        let handover = Handover::read(text).ok_or_else(not_a_guard)?;
        if handover.prefix != quorum.keys().prefix() {
            return Err(Error::config("the guard string was made under another key prefix"));
        }
        let from_now = |end: u64| Duration::from_millis(end).saturating_sub(clock::wall());
        let terms = Terms {
            lease: quorum.drift.check(Duration::from_millis(handover.lease_ms))?,
            auto_renew: handover.auto_renew,
            min_hold: handover.not_before.map(from_now),
            max_hold: handover.not_after.map(from_now),
            release_when_lost: handover.release_when_lost,
        };
        check_span("min_hold", terms.min_hold.unwrap_or_default())?;
        let target = Arc::new(Target::new(quorum.keys(), &handover.names, handover.mode)?);
        let claim =
            Arc::new(Claim::new(handover.value.id, Arc::clone(&target), handover.value.text, None));
        for name in &handover.excluded {
            let node = quorum.nodes().iter().position(|node| node.name().as_bytes() == name);
            let node = node.ok_or_else(|| {
                Error::config("the guard string was made with other node addresses")
            })?;
            claim.undone.insert(node);
            claim.doubtful.insert(node);
        }
        // Any node may have the key, and so is owed the release.
        for node in 0..quorum.nodes().len() {
            claim.reach(node, terms.lease);
        }

        let limit = Limit { turn: Turn::Only, deadline: Moment::NEVER, is_cancelled: &|| false };
        quorum
            .reach_majority(&Bid { target: &target, lease: terms.lease, label: "" }, &limit)
            .map_err(|denied| denied.error)?;
        let start = Moment::now();
        match quorum.extend(&claim, terms.lease, None, None).wait(quorum) {
            Extended::Until(valid_until) => {
                let lease = Lease::begin(
                    engine,
                    Grant { claim, token: handover.token, start, valid_until },
                    terms,
                    start,
                );
                lease.valid_until().map(|_| lease)
            }
            Extended::Lost(why) => {
                quorum.discard(&claim, None);
                Err(Error::lost(target.to_string(), why, Vec::new()))
            }
            Extended::Unknown(error) => Err(error),
        }
    }
}

fn not_a_guard() -> Error {
    Error::config(format!(
        "this is not a whole guard string, which starts with \"{FORMAT}.\" and ends with \".end\""
    ))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn handovers() -> impl Strategy<Value = Handover> {
        let list =
            |least| prop::collection::vec(prop::collection::vec(any::<u8>(), 1..9), least..4);
        (any::<([u64; 2], [bool; 2], [Option<u64>; 2], Vec<u8>)>(), "(?s).{0,9}", list(1), list(0))
            .prop_map(|((numbers, flags, ends, prefix), label, names, excluded)| Handover {
                token: numbers[0],
                lease_ms: numbers[1],
                auto_renew: flags[0],
                release_when_lost: flags[1],
                not_before: ends[0],
                not_after: ends[1],
                mode: if names.len() == 1 { Mode::Permit(3) } else { Mode::Exclusive },
                prefix,
                value: Value::parse(format!("ql1 {} 1 2 host {label}", "0".repeat(32)).as_bytes())
                    .unwrap(),
                names,
                excluded,
            })
    }

    #[test]
    fn a_format_1_string_is_read_whole() {
        let value = "cWwxIDAxMjM0NTY3ODlhYmNkZWYwMTIzNDU2Nzg5YWJjZGVmIDEgMiBo";
        let read =
            Handover::read(&format!("qlg1.7.30000.1.0.5..exclusive.cDo.{value}.YQ,Yg.aDox.end"))
                .unwrap();
        assert_eq!(
            (read.token, read.lease_ms, read.auto_renew, read.release_when_lost),
            (7, 30_000, true, false)
        );
        assert_eq!((read.not_before, read.not_after, read.mode), (Some(5), None, Mode::Exclusive));
        assert_eq!(read.value.text, "ql1 0123456789abcdef0123456789abcdef 1 2 h");
        assert_eq!(
            (read.prefix, read.names, read.excluded),
            (b"p:".to_vec(), vec![b"a".to_vec(), b"b".to_vec()], vec![b"h:1".to_vec()])
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_string_is_one_plain_word_and_reads_back_as_saved(handover in handovers()) {
            let text = handover.write();
            prop_assert!(text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".,-_=".contains(&byte)));
            prop_assert_eq!(Handover::read(&format!("\u{feff}{text}\r\n")), Some(handover));
        }

        #[test]
        fn a_string_that_was_cut_short_is_refused(handover in handovers(), cut: prop::sample::Index) {
            let text = handover.write();
            prop_assert_eq!(Handover::read(&text[..cut.index(text.len())]), None);
        }

        #[test]
        fn a_damaged_string_never_passes_for_the_original(handover in handovers(), at: prop::sample::Index, junk in "[^0+\\s\u{feff}]") {
            let mut text = handover.write();
            text.insert_str(at.index(text.len()), &junk);
            prop_assert!(junk == "," || Handover::read(&text) != Some(handover));
        }
    }
}
