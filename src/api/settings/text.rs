//! Reading a setting from text. A message never quotes the text, which may be a misplaced password.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::Duration;

use super::fields::ClientSettings;
use crate::api::credentials::only_line;
use crate::protocol::settings::RestartPolicy;

impl ClientSettings {
    /// Sets the setting `name` from text. An error is the rest of a sentence that begins with the
    /// setting's name.
    pub(super) fn set(&mut self, name: &str, value: &OsStr) -> Result<(), &'static str> {
        let whole = || value.to_str().ok_or("is not UTF-8");
        let text = || whole().map(|text| text.trim_start_matches('\u{feff}').trim());
        let word = || text().map(str::to_ascii_lowercase);
        let path = || Some(text().map_or(value.into(), PathBuf::from));
        let span = || {
            let form = "is not seconds, or a duration such as 500ms, 2m or 1h30m, with a small m for minutes";
            ClientSettings::parse_duration(text()?).map(Some).ok_or(form)
        };
        match name {
            "nodes" => self.nodes = Some(whole()?.into()),
            "nodes_file" => self.nodes_file = path(),
            // A file with Windows line ends leaves a `\r` at the end of the prefix. This host would
            // then use other keys than the rest, and would share no lock with them.
            "prefix"
                if value.as_encoded_bytes().last().is_some_and(|end| b"\r\n".contains(end)) =>
            {
                return Err("ends with a line end: save its file with Unix line ends");
            }
            "prefix" => self.prefix = Some(value.as_encoded_bytes().into()),
            "username" => self.username = Some(text()?.into()),
            "password" => self.password = Some(only_line(whole()?)?),
            "password_file" => self.password_file = path(),
            "password_command" => self.password_command = Some(text()?.into()),
            "node_timeout" => self.node_timeout = span()?,
            "connect_timeout" => self.connect_timeout = span()?,
            "outage_timeout" => self.outage_timeout = span()?,
            "drift_factor" => self.drift_factor = Some(text()?.parse().or(Err("is not a number"))?),
            "restart_policy" => {
                self.restart_policy = Some(match word()?.as_str() {
                    "standard" => RestartPolicy::Standard,
                    "strict" => RestartPolicy::Strict,
                    "off" => RestartPolicy::Off,
                    _ => return Err("is not standard, strict or off"),
                })
            }
            "quarantine" => self.quarantine = span()?,
            "min_replicas" => {
                self.min_replicas = Some(text()?.parse().or(Err("is not a number from 0 to 255"))?)
            }
            "address_map" => self.address_map = Some(text()?.into()),
            "tls_ca" => self.tls_ca = path(),
            "tls_cert" => self.tls_cert = path(),
            "tls_key" => self.tls_key = path(),
            "tls_server_name" => self.tls_server_name = Some(text()?.into()),
            "tls_insecure" => {
                self.tls_insecure = match word()?.as_str() {
                    "true" | "yes" | "on" | "1" => Some(true),
                    "false" | "no" | "off" | "0" => Some(false),
                    _ => return Err("is not true or false"),
                }
            }
            _ => return Err("is not a setting"),
        }
        Ok(())
    }

    /// Reads a duration as the settings do: like `500ms`, `2m` or `1h30m`, or a number of seconds.
    /// The unit `M` is refused, because it may mean minutes or months.
    pub fn parse_duration(text: &str) -> Option<Duration> {
        let text = text.trim();
        match text.parse() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            Err(_) if has_ambiguous_unit(text) => None,
            Err(_) => sum_of_terms(&text.to_lowercase()),
        }
    }
}

/// Adds up the terms of a duration such as `1h30m`. `humantime` is given one term at a time,
/// because it panics on some sums that overflow.
fn sum_of_terms(mut text: &str) -> Option<Duration> {
    let mut sum = Duration::ZERO;
    loop {
        let unit = text.find(char::is_alphabetic)?;
        let next = text[unit..].find(|digit: char| digit.is_ascii_digit());
        let term;
        (term, text) = text.split_at(next.map_or(text.len(), |next| unit + next));
        sum = sum.checked_add(humantime::parse_duration(term).ok()?)?;
        if text.is_empty() {
            return Some(sum);
        }
    }
}

/// Returns whether `text` has the unit `M`, which may mean minutes or months.
pub(in crate::api) fn has_ambiguous_unit(text: &str) -> bool {
    text.split(|letter: char| !letter.is_alphabetic()).any(|unit| unit == "M")
}
