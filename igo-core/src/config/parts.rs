//! Sections that more than one type reads.

use serde::de::DeserializeOwned;

use super::{Config, LeftOut, Source, tree, value_files::SUFFIX, within};
use crate::Result;

/// Reads a section except for `keys`, which count as unread until another caller reads them.
pub fn section_without<T: DeserializeOwned>(
    config: &Config,
    section: &str,
    keys: &'static [&'static str],
) -> Result<T> {
    config.usage.lock().partly_read.insert(section.to_owned());
    let rest = config.without(section, keys);
    let reading = rest.read_section(section)?;
    for key in rest.entries.keys().filter(|key| within(key, section)) {
        config.mark_as_read(key);
    }
    Ok(config.accept(reading))
}

/// Reads a section whose defaults are the values of the section `base`, except for the keys in
/// `not_inherited`.
pub fn section_inheriting<T: DeserializeOwned>(
    config: &Config,
    section: &str,
    base: &str,
    not_inherited: &[&str],
) -> Result<T> {
    config.mark_as_read(section);
    let mut merged = config.with_keys_renamed(|key| {
        if !within(key, base) || is_among(key, base, not_inherited) {
            return None;
        }
        Some(format!("{section}{}", &key[base.len()..]))
    });
    for source in &config.sources {
        merged.merge(source.clone());
    }
    Ok(config.accept(merged.read_section(section)?))
}

impl Config {
    /// Reads `keys` of a section as an `A`, and the rest of it as a `B`.
    #[cfg(feature = "pool")]
    pub(crate) fn split_section<A: DeserializeOwned, B: DeserializeOwned>(
        &self,
        section: &str,
        keys: &'static [&'static str],
    ) -> Result<(A, B)> {
        self.mark_as_read(section);
        let listed = self.only(|key| is_among(key, section, keys)).read_section(section)?;
        let rest = self.without(section, keys).read_section(section)?;
        Ok((self.accept(listed), self.accept(rest)))
    }

    fn without(&self, section: &str, keys: &'static [&'static str]) -> Self {
        let left_out = Some(LeftOut { section: section.to_owned(), keys });
        Self { left_out, ..self.only(|key| !is_among(key, section, keys)) }
    }

    fn only(&self, is_kept: impl Fn(&str) -> bool) -> Self {
        self.with_keys_renamed(|key| is_kept(key).then(|| key.to_owned()))
    }

    /// Returns a copy with each key mapped by `rename`, and without the keys for which that returns
    /// `None`. Every value keeps its origin.
    fn with_keys_renamed(&self, rename: impl Fn(&str) -> Option<String>) -> Self {
        let mut config = Self { folder: self.folder.clone(), ..Self::default() };
        for source in &self.sources {
            match source {
                Source::Value(key, entry) => {
                    let Some(key) = rename(key) else { continue };
                    config.merge(Source::Value(key, entry.clone()));
                }
                Source::File(path, table) => {
                    for (key, value) in tree::leaves(table) {
                        let Some(key) = rename(&key) else { continue };
                        config.merge(Source::File(path.clone(), tree::nest(&key, value.clone())));
                    }
                }
            }
        }
        config
    }
}

/// Whether `key` is one of `names` in `section`, lies below one, or names the file for one.
fn is_among(key: &str, section: &str, names: &[&str]) -> bool {
    let key = key.strip_suffix(SUFFIX).unwrap_or(key);
    names.iter().any(|name| within(key, &format!("{section}.{name}")))
}
