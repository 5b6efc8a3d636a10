//! Numbers as Redis reads and prints them.

use super::reply::ErrorText;

/// Reads an integer, which Redis accepts only in its shortest spelling.
pub(super) fn integer(word: &[u8]) -> Result<i64, ErrorText> {
    let value = match word {
        b"0" => Some(0),
        [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..] => parse(word),
        _ => None,
    };
    value.ok_or("ERR value is not an integer or out of range".into())
}

/// Reads a decimal number or an infinity.
pub(super) fn float(word: &[u8]) -> Option<f64> {
    parse(word).filter(|value: &f64| !value.is_nan())
}

/// Reads a number as [`float`] does, but refuses one that overflows or underflows.
pub(super) fn score(word: &[u8]) -> Result<f64, ErrorText> {
    let mut mantissa = word.iter().take_while(|byte| !matches!(byte, b'e' | b'E'));
    float(word)
        .filter(|&value| {
            (value.is_finite() && value != 0.0) || !mantissa.any(|byte| matches!(byte, b'1'..=b'9'))
        })
        .ok_or("ERR value is not a valid float".into())
}

pub(super) fn parse<T: std::str::FromStr>(word: &[u8]) -> Option<T> {
    str::from_utf8(word).ok()?.parse().ok()
}

/// Prints a number as C's `%.17g` does.
pub(super) fn text(value: f64) -> String {
    let whole = value as i64;
    if (whole as f64).to_bits() == value.to_bits() && value.abs() < 1e17 {
        return whole.to_string();
    }
    let scientific = format!("{value:.16e}");
    let Some((mantissa, Ok(exponent))) =
        scientific.split_once('e').map(|(mantissa, exponent)| (mantissa, exponent.parse::<i32>()))
    else {
        let sign = if value.is_sign_negative() { "-" } else { "" };
        return format!("{sign}{}", if value.is_nan() { "nan" } else { "inf" });
    };
    let trim = |digits: &str| digits.trim_end_matches('0').trim_end_matches('.').to_owned();
    match exponent {
        // This prints at least one decimal, so `trim` cannot remove zeros before the point. A float
        // with the exponent 16 is always whole, and has been printed above.
        -4..16 => trim(&format!("{value:.*}", (16 - exponent) as usize)),
        _ => format!("{}e{exponent:+03}", trim(mantissa)),
    }
}
