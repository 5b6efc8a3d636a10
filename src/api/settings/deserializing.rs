//! Reading settings from any serde format that describes itself. Each value is turned into the text
//! that its environment variable would have, so that both are read by the same rules.
//!
//! Serde's derive is not used, for two reasons. Its errors quote the value that they reject, which
//! may be a password or a URL with one. And it would read `address_map` into a map, which silently
//! drops one of two entries that contradict each other.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::fields::{ClientSettings, NAMES};

/// These settings must be strings. A format may read `007` as the number 7, which would be another
/// prefix or password. And if a command were given as a list, each of its words would be run as a
/// command of its own.
const ONLY_IN_QUOTES: [&str; 4] = ["prefix", "username", "password", "password_command"];

/// The keys are the fields' names, and any other is an error. `nodes` may be a list, and
/// `address_map` a map.
impl<'de> Deserialize<'de> for ClientSettings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<ClientSettings, D::Error> {
        deserializer.deserialize_any(TableVisitor)
    }
}

/// The visitor for the whole table of settings.
struct TableVisitor;

impl<'de> Visitor<'de> for TableVisitor {
    type Value = ClientSettings;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table of quorumlock's settings")
    }

    /// Refuses a string without quoting it, because it is probably a URL and may hold a password.
    fn visit_str<E: Error>(self, _: &str) -> Result<ClientSettings, E> {
        Err(E::custom("expected a table of quorumlock's settings, with the URLs under `nodes`"))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut table: A) -> Result<ClientSettings, A::Error> {
        let mut settings = ClientSettings::default();
        while let Some(key) = table.next_key::<String>()? {
            let name = NAMES.iter().find(|name| **name == key);
            let name = *name.ok_or_else(|| A::Error::unknown_field(&key, NAMES))?;
            if settings.given().contains(&name) {
                return Err(A::Error::duplicate_field(name));
            }
            let set = match table.next_value()? {
                SettingText::Nothing => Ok(()),
                SettingText::Bare(_) if ONLY_IN_QUOTES.contains(&name) => {
                    Err("must be text in quotes")
                }
                SettingText::Quoted(text) | SettingText::Bare(text) => {
                    settings.set(name, text.as_ref())
                }
            };
            set.map_err(|why| A::Error::custom(format_args!("{name} {why}")))?;
        }
        Ok(settings)
    }
}

/// One value of the table, as text.
enum SettingText {
    /// The value was null, which leaves the setting unset.
    Nothing,
    /// The value was a string.
    Quoted(String),
    /// The value was a number, a boolean, a list or a map. A list or a map has a line for each
    /// entry.
    Bare(String),
}

impl SettingText {
    fn into_string(self) -> String {
        match self {
            SettingText::Nothing => String::new(),
            SettingText::Quoted(text) | SettingText::Bare(text) => text,
        }
    }
}

impl<'de> Deserialize<'de> for SettingText {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<SettingText, D::Error> {
        deserializer.deserialize_any(TextVisitor)
    }
}

/// The visitor that turns a value of any type into a [`SettingText`].
struct TextVisitor;

macro_rules! bare {
    ($($visit:ident: $kind:ty),*) => {$(
        fn $visit<E>(self, value: $kind) -> Result<SettingText, E> {
            Ok(SettingText::Bare(value.to_string()))
        }
    )*};
}

impl<'de> Visitor<'de> for TextVisitor {
    type Value = SettingText;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, a number or a list")
    }

    bare!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64);

    fn visit_str<E>(self, text: &str) -> Result<SettingText, E> {
        Ok(SettingText::Quoted(text.into()))
    }

    fn visit_unit<E>(self) -> Result<SettingText, E> {
        Ok(SettingText::Nothing)
    }

    fn visit_none<E>(self) -> Result<SettingText, E> {
        Ok(SettingText::Nothing)
    }

    fn visit_some<D: Deserializer<'de>>(self, value: D) -> Result<SettingText, D::Error> {
        SettingText::deserialize(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<SettingText, A::Error> {
        let mut lines = Vec::new();
        while let Some(item) = list.next_element::<SettingText>()? {
            lines.push(item.into_string());
        }
        Ok(SettingText::Bare(lines.join("\n")))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<SettingText, A::Error> {
        let mut lines = Vec::new();
        while let Some((key, value)) = map.next_entry::<SettingText, SettingText>()? {
            lines.push(format!("{}={}", key.into_string(), value.into_string()));
        }
        Ok(SettingText::Bare(lines.join("\n")))
    }
}
