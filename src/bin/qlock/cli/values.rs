//! Reading the values of options.

use std::env;
use std::ffi::{OsStr, OsString};
use std::time::Duration;

use quorumlock::{ClientSettings, Error, Period};

pub fn duration(text: &str) -> Result<Duration, String> {
    ClientSettings::parse_duration(text).ok_or_else(|| {
        "expected seconds, or a duration such as 500ms, 2m or 1h30m (M is ambiguous: write m for minutes)"
            .into()
    })
}

pub fn period(text: &str) -> Result<Period, String> {
    text.parse().map_err(|error: Error| error.to_string())
}

/// Reads a number of bytes. `K` and `KiB` stand for 1,024, `KB` for 1,000, and so on up to `E`.
pub fn size(text: &str) -> Result<u64, String> {
    let read = || {
        let text = text.to_ascii_uppercase();
        if let Some(digits) = text.strip_prefix("0X") {
            return u64::from_str_radix(digits, 16).ok();
        }
        let Some(at) = text.find(char::is_alphabetic) else { return text.parse().ok() };
        let power = "KMGTPE".find(text.get(at..=at)?)? + 1;
        let base: u64 = match &text[at + 1..] {
            "" | "IB" => 1024,
            "B" => 1000,
            _ => return None,
        };
        text[..at].parse::<u64>().ok()?.checked_mul(base.pow(power.try_into().ok()?))
    };
    read().ok_or_else(|| "expected a number of bytes, such as 512, 4K or 1MiB".into())
}

/// Returns the command that has the user's shell run the `script` of `-c`.
pub fn shell_command(script: &OsStr) -> Vec<OsString> {
    let shell = env::var_os("SHELL").filter(|shell| !shell.is_empty());
    vec![shell.unwrap_or("/bin/sh".into()), "-c".into(), script.into()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_is_read_as_people_type_it() {
        let cases = [
            ("2", 2000),
            ("0.25", 250),
            (" 500ms", 500),
            ("1.5s", 1500),
            ("2MIN", 120_000),
            ("1m 1S", 61_000),
        ];
        for (text, millis) in cases {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "-1", "inf", "nan", "1e99", "soon", "5x", "1,5", "1M", "1h 5M"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
