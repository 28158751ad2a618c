//! Deserializes the merged values into a typed section. Errors name the key and never the value.

use figment::{Figment, error::Kind, providers::Serialized, value::Dict};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};

use super::{Config, Entry, Origin, Source, duration, value_files::SUFFIX, within};
use crate::{Error, Result};

impl Config {
    /// Reads one section, such as `shop` or `db.main`. A missing section reads as an empty one.
    ///
    /// An empty variable that `T` rejects counts as unset. The variable `NAME_FILE` names a file
    /// that holds the value of `NAME`, unless `T` itself has a key with that `_file` suffix.
    ///
    /// # Errors
    ///
    /// Fails on a bad value, or on a key that `T` does not have. The error names the key and its
    /// file or variable.
    pub fn section<T: DeserializeOwned>(&self, section: &str) -> Result<T> {
        let is_first_read = self.read.lock().insert(section.to_owned());
        let value = self.read_section(section)?;
        // A single key that is not set can only have been read from its file.
        if !self.entries.keys().any(|key| within(key, section)) {
            self.read.lock().insert(format!("{section}{SUFFIX}"));
        }
        if is_first_read {
            self.warn_of_bare_durations::<T>(section);
        }
        Ok(value)
    }

    /// Whether `key`, or the file to read it from, is set to text that is not empty. Empty variables
    /// do not count.
    #[cfg(feature = "pool")]
    pub(crate) fn has_text(&self, key: &str) -> bool {
        [key, &format!("{key}{SUFFIX}")].into_iter().any(|key| {
            let without = self.without_empty_variables(key);
            let entries = &without.as_ref().unwrap_or(self).entries;
            entries.get(key).is_some_and(|set| !set.value.is_empty())
        })
    }

    /// Deserializes a section. Only `T` knows how a variable should be interpreted, so when `T`
    /// rejects a key, this reinterprets the variable (as unset, as a list or as a file's path) and
    /// tries again. Each retry removes or converts a variable, so the recursion ends.
    pub(super) fn read_section<T: DeserializeOwned>(&self, section: &str) -> Result<T> {
        let Refusal { key, kind } = match self.extract::<T>(section) {
            Ok(Strict { value, unknown: None }) => return Ok(value),
            Ok(Strict { unknown: Some(key), .. }) => {
                let key = format!("{section}.{key}");
                let unknown = || Err(self.invalid(&key, "unknown key"));
                return self
                    .with_value_from_file(&key)
                    .unwrap_or_else(unknown)?
                    .read_section(section);
            }
            Err(refusal) => refusal,
        };
        let from_file = |key: &str| self.with_value_from_file(&format!("{key}{SUFFIX}"));
        let next = match &*kind {
            Kind::MissingField(field) => from_file(&format!("{key}.{field}")),
            Kind::UnknownField(..) => self.with_value_from_file(&key),
            // A map accepts `name_file` as an ordinary key, and then rejects the path as its value.
            kind => (self.without_empty_variables(&key).or_else(|| self.with_list(&key, kind)))
                .or_else(|| self.with_value_from_file(&key)?.ok())
                .map(Ok)
                .or_else(|| from_file(&key)),
        };
        next.unwrap_or_else(|| Err(self.explain(&key, *kind)))?.read_section(section)
    }

    fn extract<T: DeserializeOwned>(&self, section: &str) -> Result<Strict<T>, Refusal> {
        let empty = Figment::from(Serialized::default(section, Dict::new()));
        let merged = self.sources.iter().fold(empty, |merged, source| match source {
            Source::File(_, table) => merged.merge(Serialized::defaults(table)),
            Source::Value(key, entry) => merged.merge(Serialized::default(key, &entry.value)),
            Source::List(key, entry) => merged.merge(Serialized::default(key, list(&entry.value))),
        });
        merged.extract_inner_lossy(section).map_err(|error| {
            // figment puts the section's own path after the path within it.
            let inner = &error.path[..error.path.len().saturating_sub(section.split('.').count())];
            let key = inner.iter().fold(section.to_owned(), |key, part| format!("{key}.{part}"));
            Refusal { key, kind: Box::new(error.kind) }
        })
    }

    /// Returns a copy without the empty variables at or below `key`, or `None` if there are none.
    fn without_empty_variables(&self, key: &str) -> Option<Self> {
        let is_empty = |source: &Source| match source {
            Source::Value(set, Entry { value, origin: Origin::Variable(_) }) => {
                value.is_empty() && within(set, key)
            }
            _ => false,
        };
        let kept = self.sources.iter().filter(|source| !is_empty(source)).cloned();
        self.sources.iter().any(is_empty).then(|| self.with_sources(kept))
    }

    /// Returns a copy with the text at `key` parsed as a list, if the error says that a list was
    /// expected.
    fn with_list(&self, key: &str, refusal: &Kind) -> Option<Self> {
        let Kind::InvalidType(_, expected) = refusal else { return None };
        let wants_list = ["sequence", "array", "tuple"].iter().any(|word| expected.contains(word));
        let is_text = |source: &Source| matches!(source, Source::Value(set, _) if set == key);
        let convert = |source: &Source| match source {
            Source::Value(set, entry) if set == key => Source::List(set.clone(), entry.clone()),
            other => other.clone(),
        };
        (wants_list && self.sources.iter().any(is_text))
            .then(|| self.with_sources(self.sources.iter().map(convert)))
    }

    /// Warns about durations that are a bare number below 1,000. A bare number is milliseconds, but
    /// the author of such a small one most likely meant seconds.
    pub(super) fn warn_of_bare_durations<T: DeserializeOwned>(&self, section: &str) {
        for (key, Entry { value, origin }) in &self.entries {
            let Ok(number @ 1..1000) = value.trim().parse::<u16>() else { continue };
            // Only `T` knows whether the key is a duration. To find out, pass it an invalid value
            // and see whether the error asks for a duration.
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
                    "setting {key} is missing: set the variable IGO_{variable}, which in development \
                     can go in .env. If it is not a secret, it can also go in igo.toml"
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
            // A message from another deserializer may quote the value, so mask the value in it.
            other => {
                let given = self.entries.iter().filter(|(set, _)| within(key, set));
                let given = given.flat_map(|(set, Entry { value, .. })| match set == key {
                    true => vec![value.clone()],
                    false => {
                        list(value).iter().filter_map(|it| it.as_str()).map(Into::into).collect()
                    }
                });
                let given = given.filter(|text| !text.is_empty());
                given.fold(other.to_string(), |message, text| message.replace(&text, "…"))
            }
        };
        self.invalid(key, reason)
    }
}

/// Parses a TOML array, or else splits the text at commas and newlines.
fn list(text: &str) -> Vec<toml::Value> {
    if let Ok(toml::Value::Array(items)) = text.trim().parse() {
        return items;
    }
    let items = text.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty());
    items.map(toml::Value::from).collect()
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

/// A deserialized `T`, and the first key that it ignored.
struct Strict<T> {
    value: T,
    unknown: Option<String>,
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Strict<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut unknown = None;
        let value = serde_ignored::deserialize(deserializer, |path| {
            // serde_ignored writes an `Option` in the path as `?`.
            unknown.get_or_insert_with(|| path.to_string().replace("?.", ""));
        })?;
        Ok(Self { value, unknown })
    }
}
