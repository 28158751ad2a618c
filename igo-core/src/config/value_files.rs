//! Variables of the form `NAME_FILE`, which name a file that holds the value of `NAME`.
//!
//! Such a variable is first stored under its own key, such as `mail.token_file`, because a setting
//! may really have that name. The file is opened only when the section turns out to have no such
//! key.

use anyhow::ensure;

use super::{Config, Entry, Origin, Source, sources::read};
use crate::Result;

pub(super) const SUFFIX: &str = "_file";

impl Config {
    /// Returns these settings with the variable at `file_key` replaced by the value in its file.
    /// Returns `None` if no `NAME_FILE` variable sets `file_key`.
    #[doc(hidden)]
    pub fn with_value_from_file(&self, file_key: &str) -> Option<Result<Self>> {
        let key = file_key.strip_suffix(SUFFIX)?;
        if !matches!(self.entries.get(file_key)?.origin, Origin::Variable(_)) {
            return None;
        }
        let replace = |source: &Source| match source {
            Source::Value(set, Entry { value: path, origin: origin @ Origin::Variable(name) })
            | Source::List(set, Entry { value: path, origin: origin @ Origin::Variable(name) })
                if set == file_key =>
            {
                (!path.is_empty()).then(|| {
                    let value = self.read_value(key, name, path)?;
                    Ok(Source::Value(key.to_owned(), Entry { value, origin: origin.clone() }))
                })
            }
            other => Some(Ok(other.clone())),
        };
        let sources: Result<Vec<_>> = self.sources.iter().filter_map(replace).collect();
        Some(sources.map(|sources| self.with_sources(sources)))
    }

    /// Reads the value of `key` from the file at `path`. Errors never quote `path`, since users
    /// easily put the secret itself there by mistake.
    fn read_value(&self, key: &str, variable: &str, path: &str) -> Result<String> {
        let text = read(&self.folder.join(path)).map_err(|error| {
            anyhow::anyhow!("setting {key}: cannot read the file that {variable} names: {error}")
        })?;
        let text = text.trim_start_matches('\u{feff}');
        let value = text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(text);

        let plain = variable.get(..variable.len().saturating_sub(SUFFIX.len())).unwrap_or_default();
        let contradicts = |source: &Source| {
            matches!(source, Source::Value(_, Entry { value: other, origin: Origin::Variable(name) })
                if name == plain && !other.is_empty() && other != value)
        };
        ensure!(
            !self.sources.iter().any(contradicts),
            "setting {key}: {plain} and {variable} are both set, and differ. Set only one of them"
        );
        Ok(value.to_owned())
    }
}
