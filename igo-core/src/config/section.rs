//! Reads a typed section.

use serde::de::DeserializeOwned;

use super::{
    Config, Entry, Origin, Source,
    reader::{self, Reading},
    refusal::{Problem, Refusal},
    value_files::{file_key, with_value_from_file},
    within,
};
use crate::Result;

impl Config {
    /// Reads one section, such as `shop` or `shop.mail`. A missing section reads as an empty one.
    ///
    /// An empty variable that `T` rejects counts as unset. The variable `NAME_FILE` names a file
    /// that holds the value of `NAME`, unless `T` itself has a key with that `_file` suffix.
    ///
    /// # Errors
    ///
    /// Fails on a bad value, or on a key that `T` does not have. The error names the key and its
    /// file or variable.
    pub fn section<T: DeserializeOwned>(&self, section: &str) -> Result<T> {
        self.mark_as_read(section);
        let reading = self.read_section(section)?;
        // A single key that is not set can only have been read from its file.
        if !self.entries.keys().any(|key| within(key, section)) {
            self.mark_as_read(&file_key(section));
        }
        Ok(self.accept(reading))
    }

    /// Whether `key`, or the file to read it from, is set to text that is not empty. Empty variables
    /// do not count.
    #[cfg(feature = "pool")]
    pub(crate) fn has_text(&self, key: &str) -> bool {
        [key, &file_key(key)].into_iter().any(|key| {
            let cleaned = self.without_empty_variables(key);
            let config = cleaned.as_ref().unwrap_or(self);
            config.entries.get(key).is_some_and(|entry| !entry.value.is_empty())
        })
    }

    pub(super) fn mark_as_read(&self, key: &str) {
        self.usage.lock().read.insert(key.to_owned());
    }

    /// Deserializes a section. When `T` refuses a key whose variable can be understood in another
    /// way, this tries again. Each retry removes a variable, so the recursion ends.
    pub(super) fn read_section<T: DeserializeOwned>(&self, section: &str) -> Result<Reading<T>> {
        let Refusal { key, problem } = match reader::read(self, section) {
            Ok(reading) => return Ok(reading),
            Err(refusal) => refusal,
        };
        let key = key.as_deref().unwrap_or(section);
        match self.reinterpret(key, &problem)? {
            Some(config) => config.read_section(section),
            None => Err(self.explain(key, problem)),
        }
    }

    /// Returns these settings with the variable at a refused `key` taken as unset, or as the path of
    /// a file. Returns `None` if neither applies.
    fn reinterpret(&self, key: &str, problem: &Problem) -> Result<Option<Self>> {
        match problem {
            Problem::Missing(field) => {
                with_value_from_file(self, &file_key(&format!("{key}.{field}"))).transpose()
            }
            Problem::UnknownField(_) | Problem::Ignored => {
                with_value_from_file(self, key).transpose()
            }
            Problem::Expected(_) | Problem::Other(_) => {
                if let Some(cleaned) = self.without_empty_variables(key) {
                    return Ok(Some(cleaned));
                }
                // A map accepts `name_file` as an ordinary key, and then refuses the path.
                if let Some(Ok(resolved)) = with_value_from_file(self, key) {
                    return Ok(Some(resolved));
                }
                with_value_from_file(self, &file_key(key)).transpose()
            }
        }
    }

    /// Returns a copy without the empty variables at or below `key`, or `None` if there are none.
    fn without_empty_variables(&self, key: &str) -> Option<Self> {
        let is_empty = |source: &Source| match source {
            Source::Value(set, Entry { value, origin: Origin::Variable(_) }) => {
                value.is_empty() && within(set, key)
            }
            _ => false,
        };
        if !self.sources.iter().any(is_empty) {
            return None;
        }
        let kept = self.sources.iter().filter(|source| !is_empty(source));
        Some(self.with_sources(kept.cloned()))
    }

    /// Returns what was read, after any warning about it.
    pub(super) fn accept<T>(&self, reading: Reading<T>) -> T {
        for key in &reading.durations {
            self.warn_if_bare(key);
        }
        reading.value
    }

    /// Warns once about a duration that is a bare number below 1,000. A bare number is milliseconds,
    /// but the author of such a small one most likely meant seconds.
    fn warn_if_bare(&self, key: &str) {
        let Some(Entry { value, origin }) = self.entries.get(key) else { return };
        let Ok(number @ 1..1000) = value.trim().parse::<u16>() else { return };
        if *origin == Origin::Code {
            return;
        }
        let is_first_time = self.usage.lock().warned_of.insert(key.to_owned());
        if is_first_time {
            tracing::warn!(
                target: "igo",
                "setting {key} (from {origin}) is {number} milliseconds: write \"{number}s\" if you \
                 meant seconds, or else \"{number}ms\""
            );
        }
    }
}
