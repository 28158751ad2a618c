//! Sections that more than one type reads.

use serde::de::DeserializeOwned;

use super::{Config, Source, within};
use crate::Result;

impl Config {
    /// Reads `keys` of a section as an `A`, and the rest of it as a `B`.
    pub(crate) fn split_section<A: DeserializeOwned, B: DeserializeOwned>(
        &self,
        section: &str,
        keys: &'static [&'static str],
    ) -> Result<(A, B)> {
        let is_listed = |key: &str| keys.iter().any(|it| within(key, &format!("{section}.{it}")));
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

    /// These settings with each key renamed or, for `None`, left out. Every value keeps its origin.
    fn with_keys(&self, rename: impl Fn(&str) -> Option<String>) -> Self {
        let mut config = Self::default();
        for source in &self.sources {
            match source {
                Source::Value(key, entry) => {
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
