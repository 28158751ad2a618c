//! From merged values to a typed section, with errors that name the key and never the value.

use figment::{Figment, error::Kind, providers::Serialized, value::Dict};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};

use super::Config;
use crate::{Error, Result};

impl Config {
    /// Reads one section, such as `shop` or `db.main`. A missing section reads as an empty one.
    ///
    /// A bad value, or a key that `T` does not have, is an error that names the key and its file
    /// or variable.
    pub fn section<T: DeserializeOwned>(&self, section: &str) -> Result<T> {
        self.read.lock().insert(section.to_owned());
        let empty = Serialized::default(section, Dict::new());
        let strict: Strict<T> = Figment::from(empty)
            .merge(&self.figment)
            .extract_inner_lossy(section)
            .map_err(|error| self.explain(section, error))?;
        match strict.unknown {
            Some(key) => Err(self.invalid(&format!("{section}.{key}"), "unknown key")),
            None => Ok(strict.value),
        }
    }

    fn explain(&self, section: &str, error: figment::Error) -> Error {
        // figment puts the section's own path after the path within it.
        let inner = &error.path[..error.path.len().saturating_sub(section.split('.').count())];
        let key = inner.iter().fold(section.to_owned(), |key, part| format!("{key}.{part}"));
        let reason = match error.kind {
            Kind::MissingField(field) => {
                let key = format!("{key}.{field}");
                let variable = key.to_uppercase().replace('.', "__");
                return anyhow::anyhow!(
                    "setting {key} is missing: set it in igo.toml or as IGO_{variable}"
                );
            }
            Kind::UnknownField(_, known) => format!("unknown key; known are {}", known.join(", ")),
            Kind::UnknownVariant(_, known) => format!("expected one of {}", known.join(", ")),
            Kind::InvalidType(_, expected)
            | Kind::InvalidValue(_, expected)
            | Kind::InvalidLength(_, expected) => format!("expected {}", in_plain_words(&expected)),
            // Somebody else's message may quote what it was given.
            other => match self.entries.get(&key).filter(|entry| !entry.value.is_empty()) {
                Some(entry) => other.to_string().replace(&entry.value, "…"),
                None => other.to_string(),
            },
        };
        self.invalid(&key, reason)
    }
}

fn in_plain_words(expected: &str) -> &str {
    match expected {
        "u8" => "a whole number from 0 to 255",
        "u16" => "a whole number from 0 to 65535",
        "u32" | "u64" | "usize" => "a whole number that is not negative",
        "a boolean" => "true or false",
        _ if expected.starts_with("struct ") => "a section with keys",
        _ => expected,
    }
}

/// A `T`, and the first key that it passed over.
struct Strict<T> {
    value: T,
    unknown: Option<String>,
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Strict<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut unknown = None;
        let value = serde_ignored::deserialize(deserializer, |path| {
            // An `Option` on the way shows as `?`.
            unknown.get_or_insert_with(|| path.to_string().replace("?.", ""));
        })?;
        Ok(Self { value, unknown })
    }
}
