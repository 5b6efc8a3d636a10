//! The hash tags by which one Redis Cluster serves as several nodes. They are stored data: see
//! `docs/keys.md`.

/// Each tag's slot lies in the middle of its third, or its fifth, of all slots. A cluster that has
/// spread its slots evenly therefore has each tag on a different primary. Both sets have the middle
/// tag, so that clients which disagree on the count meet there and notice.
const THREE: [&str; 3] = ["{qc53}", "{q10ba9}", "{q270}"];
const FIVE: [&str; 5] = ["{q13f6}", "{q1d0a}", "{q10ba9}", "{q152b}", "{q1bd5}"];

/// Returns the tag of each of `count` votes, if a cluster can give that many.
pub(crate) fn tags(count: usize) -> Option<&'static [&'static str]> {
    match count {
        3 => Some(&THREE),
        5 => Some(&FIVE),
        _ => None,
    }
}
