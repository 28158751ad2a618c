//! Variables of the form `NAME_FILE`, which name a file that holds the value of `NAME`.
//!
//! Such a variable is first stored under its own key, such as `mail.token_file`, because a setting
//! may really have that name. The file is opened only when the section turns out to have no such
//! key.

use anyhow::ensure;

use super::{Config, Entry, Origin, Source, sources::read};
use crate::Result;

pub(super) const SUFFIX: &str = "_file";

/// The key under which the variable `NAME_FILE` for `key` is stored.
pub(crate) fn file_key(key: &str) -> String {
    format!("{key}{SUFFIX}")
}

/// Returns the settings with the variable at `file_key` replaced by the value in its file. Returns
/// `None` if no `NAME_FILE` variable sets `file_key`.
pub fn with_value_from_file(config: &Config, file_key: &str) -> Option<Result<Config>> {
    let key = file_key.strip_suffix(SUFFIX)?;
    match config.entries.get(file_key)?.origin {
        Origin::Variable(_) => Some(config.resolve_files(file_key, key)),
        _ => None,
    }
}

impl Config {
    fn resolve_files(&self, file_key: &str, key: &str) -> Result<Self> {
        let mut sources = Vec::new();
        for source in &self.sources {
            match source {
                Source::Value(set, Entry { value: path, origin: Origin::Variable(variable) })
                    if set == file_key =>
                {
                    if path.is_empty() {
                        continue;
                    }
                    let value = self.read_value(key, variable, path)?;
                    let origin = Origin::Variable(variable.clone());
                    sources.push(Source::Value(key.to_owned(), Entry { value, origin }));
                }
                other => sources.push(other.clone()),
            }
        }
        Ok(self.with_sources(sources))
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
        let contradicts = |source: &Source| match source {
            Source::Value(_, Entry { value: other, origin: Origin::Variable(name) }) => {
                name == plain && !other.is_empty() && other != value
            }
            _ => false,
        };
        ensure!(
            !self.sources.iter().any(contradicts),
            "setting {key}: {plain} and {variable} are both set, and differ. Set only one of them"
        );
        Ok(value.to_owned())
    }
}
