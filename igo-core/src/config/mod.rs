//! Settings: layered files and variables, read into typed sections.
//!
//! Each of these overrides the ones before it: the defaults, `igo.toml`, `igo.<IGO_ENV>.toml`, the
//! variables `PORT`, `DATABASE_URL`, `REDIS_URL` and `RUST_LOG`, and `IGO_<SECTION>__<KEY>`. No
//! error or warning holds a value that could be a secret.
//!
//! The variable `NAME_FILE` names a file that holds the value of `NAME`, and a variable can hold a
//! list, as in `a,b,c`. An empty variable counts as unset if its setting rejects an empty string,
//! since Compose and Helm pass unset variables on as empty ones.

#[doc(hidden)]
pub mod declared;
mod duration;
mod log_filter;
mod parts;
mod secret;
mod section;
mod sources;
#[doc(hidden)]
pub mod stand_in;
mod text;
mod value_files;
mod warnings;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

pub use duration::duration;
pub(crate) use duration::{DurationSetting, millis};
#[doc(hidden)]
pub use log_filter::log_filter;
use parking_lot::Mutex;
pub use secret::Secret;
pub use text::non_empty;

use crate::{Error, Result};

/// The merged settings of one app. `Config::default()` holds none, so every default applies.
///
/// ```
/// # fn main() -> igo_core::Result {
/// #[derive(serde::Deserialize)]
/// struct Shop {
///     code: String,
///     page_size: u32,
/// }
///
/// let config = igo_core::Config::default().set("shop.code", "007").set("shop.page_size", 20);
/// let shop: Shop = config.section("shop")?;
/// assert_eq!((shop.code.as_str(), shop.page_size), ("007", 20));
/// # Ok(()) }
/// ```
#[derive(Clone, Default)]
pub struct Config {
    /// What was merged, in order.
    sources: Vec<Source>,
    /// Every key that is set, with the value from the last source that sets it.
    entries: BTreeMap<String, Entry>,
    environment: Option<String>,
    /// The folder against which a relative path in a `NAME_FILE` variable is resolved.
    folder: PathBuf,
    /// Whether `igo.development.toml` exists, and was not read because `IGO_ENV` is not set.
    skips_development_file: bool,
    /// The URLs of the servers that the `igo` command has started, by the kind of pool.
    local_servers: BTreeMap<String, String>,
    sandbox: Option<Arc<stand_in::Sandbox>>,
    /// `IGO_…` variables that are not settings, but may be mistyped ones.
    unknown_variables: Vec<String>,
    /// The sections that have been read so far.
    read: Arc<Mutex<BTreeSet<String>>>,
    /// A section, and the keys that were taken out of it because another type reads them.
    left_out: Option<(String, &'static [&'static str])>,
}

#[derive(Clone)]
enum Source {
    File(PathBuf, toml::Table),
    Value(String, Entry),
    /// A variable whose setting has turned out to be a list.
    List(String, Entry),
}

/// One key that is set.
#[derive(Clone)]
#[non_exhaustive]
pub struct Entry {
    /// The value as text. It may be a secret.
    pub value: String,
    /// Where it was set.
    pub origin: Origin,
}

/// Where a setting came from.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// A settings file.
    File(PathBuf),
    /// An environment variable, named as it was typed.
    Variable(String),
    /// [`Config::set`].
    Code,
}

impl Config {
    /// Overrides one dotted key, as a variable would. The value is stored as text, and parsed as
    /// the type of the field that reads it.
    #[must_use]
    pub fn set(mut self, key: &str, value: impl ToString) -> Self {
        self.put(key, value.to_string(), Origin::Code);
        self
    }

    /// Every key that a file, a variable or [`set`](Self::set) gave a value.
    pub fn entries(&self) -> &BTreeMap<String, Entry> {
        &self.entries
    }

    /// The value of `IGO_ENV`.
    pub fn environment(&self) -> Option<&str> {
        self.environment.as_deref()
    }

    /// An error about `key` that names the file or the variable in which it was set.
    pub fn invalid(&self, key: &str, reason: impl fmt::Display) -> Error {
        match self.origin(key) {
            Some(origin) => anyhow::anyhow!("setting {key} (from {origin}): {reason}"),
            None => anyhow::anyhow!("setting {key}: {reason}"),
        }
    }

    /// Fails with [`invalid`](Self::invalid) unless the value of `key` is `valid`.
    pub fn require(&self, key: &str, valid: bool, reason: &str) -> Result {
        if valid { Ok(()) } else { Err(self.invalid(key, reason)) }
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &Path> {
        self.sources.iter().filter_map(|source| match source {
            Source::File(path, _) => Some(path.as_path()),
            Source::Value(..) | Source::List(..) => None,
        })
    }

    /// The origin of `key`, of a key below it, or of a value (a list, say) that it is part of.
    fn origin(&self, key: &str) -> Option<&Origin> {
        let related = || self.entries.iter().find(|(set, _)| within(set, key) || within(key, set));
        let from_file = self.entries.get(&format!("{key}{}", value_files::SUFFIX));
        let entry = self.entries.get(key).or(from_file).or_else(|| Some(related()?.1));
        entry.map(|entry| &entry.origin)
    }

    /// Returns these settings, merged from `sources` instead.
    fn with_sources(&self, sources: impl IntoIterator<Item = Source>) -> Self {
        let mut config = Self { sources: Vec::new(), entries: BTreeMap::new(), ..self.clone() };
        sources.into_iter().for_each(|source| config.merge(source));
        config
    }

    fn put(&mut self, key: &str, value: String, origin: Origin) {
        self.merge(Source::Value(key.to_owned(), Entry { value, origin }));
    }

    fn merge(&mut self, source: Source) {
        match &source {
            Source::File(path, table) => self.record_table("", table, &Origin::File(path.clone())),
            Source::Value(key, entry) | Source::List(key, entry) => {
                self.record(key.clone(), entry.clone());
            }
        }
        self.sources.push(source);
    }

    fn record_table(&mut self, prefix: &str, table: &toml::Table, origin: &Origin) {
        for (name, value) in table {
            let value = match value {
                toml::Value::Table(inner) => {
                    self.record_table(&format!("{prefix}{name}."), inner, origin);
                    continue;
                }
                toml::Value::String(text) => text.clone(),
                other => other.to_string(),
            };
            self.record(format!("{prefix}{name}"), Entry { value, origin: origin.clone() });
        }
    }

    /// Records a value, and removes the entries that it replaces.
    fn record(&mut self, key: String, entry: Entry) {
        self.entries.retain(|old, _| !within(old, &key) && !within(&key, old));
        self.entries.insert(key, entry);
    }
}

/// Whether the dotted `key` is `section` or lies below it.
fn within(key: &str, section: &str) -> bool {
    key.strip_prefix(section).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Variable(name) => f.write_str(name),
            Self::Code => f.write_str("Config::set"),
        }
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(&self.entries).finish()
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry").field("origin", &self.origin).finish_non_exhaustive()
    }
}
