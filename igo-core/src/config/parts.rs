//! Sections that more than one type reads.

use serde::de::DeserializeOwned;

use super::{Config, Source, value_files::SUFFIX, within};
use crate::Result;

impl Config {
    /// Reads `keys` of a section as an `A`, and the rest of it as a `B`.
    #[cfg(feature = "pool")]
    pub(crate) fn split_section<A: DeserializeOwned, B: DeserializeOwned>(
        &self,
        section: &str,
        keys: &'static [&'static str],
    ) -> Result<(A, B)> {
        let is_listed = |key: &str| is_among(key, section, keys);
        let listed = self.with_keys(|key| is_listed(key).then(|| key.to_owned()));
        let mut rest = self.with_keys(|key| (!is_listed(key)).then(|| key.to_owned()));
        rest.left_out = Some((section.to_owned(), keys));
        let is_first_read = self.read.lock().insert(section.to_owned());
        let parts = (listed.read_section(section)?, rest.read_section(section)?);
        if is_first_read {
            listed.warn_of_bare_durations::<A>(section);
            rest.warn_of_bare_durations::<B>(section);
        }
        Ok(parts)
    }

    /// Reads a section except for `keys`, which count as unread until another caller reads them.
    /// This is for igo's crates, and may change in any release.
    #[doc(hidden)]
    pub fn section_without<T: DeserializeOwned>(
        &self,
        section: &str,
        keys: &'static [&'static str],
    ) -> Result<T> {
        let mut rest =
            self.with_keys(|key| (!is_among(key, section, keys)).then(|| key.to_owned()));
        rest.left_out = Some((section.to_owned(), keys));
        let value = rest.read_section(section)?;
        let set = rest.entries.keys().filter(|key| within(key, section));
        if set.filter(|key| self.read.lock().insert(key.to_string())).count() > 0 {
            rest.warn_of_bare_durations::<T>(section);
        }
        Ok(value)
    }

    /// Reads a section whose defaults are the values of the section `base`, except for the keys in
    /// `not_inherited`. This is for igo's crates, and may change in any release.
    #[doc(hidden)]
    pub fn section_inheriting<T: DeserializeOwned>(
        &self,
        section: &str,
        base: &str,
        not_inherited: &[&str],
    ) -> Result<T> {
        let mut merged = self.with_keys(|key| {
            let is_inherited = within(key, base) && !is_among(key, base, not_inherited);
            is_inherited.then(|| format!("{section}{}", &key[base.len()..]))
        });
        self.sources.iter().for_each(|source| merged.merge(source.clone()));
        if self.read.lock().insert(section.to_owned()) {
            self.warn_of_bare_durations::<T>(section);
        }
        merged.read_section(section)
    }

    /// Returns a copy with each key mapped by `rename`, and without the keys for which that returns
    /// `None`. Every value keeps its origin.
    fn with_keys(&self, rename: impl Fn(&str) -> Option<String>) -> Self {
        let mut config = Self { folder: self.folder.clone(), ..Self::default() };
        for source in &self.sources {
            match source {
                Source::Value(key, entry) | Source::List(key, entry) => {
                    rename(key)
                        .into_iter()
                        .for_each(|key| config.merge(Source::Value(key, entry.clone())));
                }
                Source::File(path, table) => {
                    for (key, value) in leaves("", table) {
                        let Some(key) = rename(&key) else { continue };
                        config.merge(Source::File(path.clone(), nest(&key, value.clone())));
                    }
                }
            }
        }
        config
    }
}

fn is_among(key: &str, section: &str, names: &[&str]) -> bool {
    let key = key.strip_suffix(SUFFIX).unwrap_or(key);
    names.iter().any(|name| within(key, &format!("{section}.{name}")))
}

/// Every value that is not a table, with its dotted key.
fn leaves<'a>(prefix: &str, table: &'a toml::Table) -> Vec<(String, &'a toml::Value)> {
    let below = |(name, value): (&String, &'a toml::Value)| match value {
        toml::Value::Table(inner) => leaves(&format!("{prefix}{name}."), inner),
        value => vec![(format!("{prefix}{name}"), value)],
    };
    table.iter().flat_map(below).collect()
}

fn nest(key: &str, value: toml::Value) -> toml::Table {
    toml::Table::from_iter([match key.split_once('.') {
        Some((first, rest)) => (first.to_owned(), nest(rest, value).into()),
        None => (key.to_owned(), value),
    }])
}
