//! From merged values to a typed section, with errors that name the key and never the value.

use figment::{Figment, error::Kind, providers::Serialized, value::Dict};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};

use super::{Config, Entry, Origin, Source, duration, within};
use crate::{Error, Result};

impl Config {
    /// Reads one section, such as `shop` or `db.main`. A missing section reads as an empty one.
    ///
    /// A bad value, or a key that `T` does not have, is an error that names the key and its file
    /// or variable. An empty variable that `T` refuses counts as unset.
    pub fn section<T: DeserializeOwned>(&self, section: &str) -> Result<T> {
        let is_first_read = self.read.lock().insert(section.to_owned());
        let value = self.read_section(section)?;
        if is_first_read {
            self.warn_of_bare_durations::<T>(section);
        }
        Ok(value)
    }

    /// Whether `key` is set to text that is not empty, once empty variables are passed over.
    #[cfg(feature = "pool")]
    pub(crate) fn has_text(&self, key: &str) -> bool {
        let without = self.without_empty_variables(key);
        without.as_ref().unwrap_or(self).entries.get(key).is_some_and(|set| !set.value.is_empty())
    }

    pub(super) fn read_section<T: DeserializeOwned>(&self, section: &str) -> Result<T> {
        match self.extract::<T>(section) {
            Ok(Strict { value, unknown: None }) => Ok(value),
            Ok(Strict { unknown: Some(key), .. }) => {
                Err(self.invalid(&format!("{section}.{key}"), "unknown key"))
            }
            Err(Refusal { key, kind }) => {
                let is_about_a_value =
                    !matches!(*kind, Kind::MissingField(_) | Kind::UnknownField(..));
                match self.without_empty_variables(&key).filter(|_| is_about_a_value) {
                    Some(config) => config.read_section(section),
                    None => Err(self.explain(&key, *kind)),
                }
            }
        }
    }

    fn extract<T: DeserializeOwned>(&self, section: &str) -> Result<Strict<T>, Refusal> {
        let empty = Figment::from(Serialized::default(section, Dict::new()));
        let merged = self.sources.iter().fold(empty, |merged, source| match source {
            Source::File(_, table) => merged.merge(Serialized::defaults(table)),
            Source::Value(key, entry) => merged.merge(Serialized::default(key, &entry.value)),
        });
        merged.extract_inner_lossy(section).map_err(|error| {
            // figment puts the section's own path after the path within it.
            let inner = &error.path[..error.path.len().saturating_sub(section.split('.').count())];
            let key = inner.iter().fold(section.to_owned(), |key, part| format!("{key}.{part}"));
            Refusal { key, kind: Box::new(error.kind) }
        })
    }

    /// These settings without the empty variables at or below `key`, if there are any.
    fn without_empty_variables(&self, key: &str) -> Option<Self> {
        let is_empty = |source: &Source| match source {
            Source::Value(set, Entry { value, origin: Origin::Variable(_) }) => {
                value.is_empty() && within(set, key)
            }
            _ => false,
        };
        self.sources.iter().any(is_empty).then(|| {
            let mut config = Self { left_out: self.left_out.clone(), ..Self::default() };
            let kept = self.sources.iter().filter(|source| !is_empty(source));
            kept.for_each(|source| config.merge(source.clone()));
            config
        })
    }

    /// A bare number is milliseconds, but whoever writes one below 1,000 most likely means seconds.
    pub(super) fn warn_of_bare_durations<T: DeserializeOwned>(&self, section: &str) {
        for (key, Entry { value, origin }) in &self.entries {
            let Ok(number @ 1..1000) = value.trim().parse::<u16>() else { continue };
            // Only `T` knows whether the key is a duration, and it says so when it refuses a value.
            let is_duration = || {
                let refusal = self.clone().set(key, "?").read_section::<T>(section).err();
                refusal.is_some_and(|refusal| refusal.to_string().ends_with(duration::EXPECTED))
            };
            if within(key, section) && *origin != Origin::Code && is_duration() {
                tracing::warn!(
                    target: "igo",
                    "setting {key} (from {origin}) is {number} milliseconds: write \"{number}s\" \
                     if you meant seconds, or else \"{number}ms\""
                );
            }
        }
    }

    fn explain(&self, key: &str, kind: Kind) -> Error {
        let reason = match kind {
            Kind::MissingField(field) => {
                let key = format!("{key}.{field}");
                let variable = key.to_uppercase().replace('.', "__");
                return anyhow::anyhow!(
                    "setting {key} is missing: set it in igo.toml or as IGO_{variable}"
                );
            }
            Kind::UnknownField(_, known) => {
                let is_top_level = |(section, _): &&(String, _)| {
                    key == section || key.rsplit_once('.').is_some_and(|(up, _)| up == section)
                };
                let others = self.left_out.iter().filter(is_top_level).flat_map(|(_, keys)| *keys);
                let known: Vec<_> = known.iter().chain(others).copied().collect();
                format!("unknown key; known are {}", known.join(", "))
            }
            Kind::UnknownVariant(_, known) => format!("expected one of {}", known.join(", ")),
            Kind::InvalidType(_, expected)
            | Kind::InvalidValue(_, expected)
            | Kind::InvalidLength(_, expected) => format!("expected {}", in_plain_words(&expected)),
            // Somebody else's message may quote what it was given.
            other => match self.entries.get(key).filter(|entry| !entry.value.is_empty()) {
                Some(entry) => other.to_string().replace(&entry.value, "…"),
                None => other.to_string(),
            },
        };
        self.invalid(key, reason)
    }
}

/// Why a section could not be read.
struct Refusal {
    key: String,
    kind: Box<Kind>,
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
