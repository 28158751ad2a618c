//! Settings: layered files and variables, read into typed sections.
//!
//! Each of these overrides the ones before it: the defaults, `igo.toml`, `igo.<IGO_ENV>.toml`, the
//! variables `PORT`, `DATABASE_URL`, `REDIS_URL` and `RUST_LOG`, and `IGO_<SECTION>__<KEY>`. No
//! error or warning holds a value that could be a secret.
//!
//! The variable `NAME_FILE` names a file that holds the value of `NAME`, and a variable can hold a
//! list, as in `a,b,c`. An empty variable counts as unset if its setting rejects an empty string,
//! since Compose and Helm pass unset variables on as empty ones.

mod conventions;
pub(crate) mod declared;
mod duration;
pub(crate) mod log_filter;
pub(crate) mod parts;
mod reader;
mod refusal;
mod secret;
mod section;
mod sources;
mod text;
mod tree;
pub(crate) mod value_files;
mod warnings;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

pub(crate) use conventions::MAIN_SERVER;
pub use duration::duration;
pub(crate) use duration::{DurationSetting, millis};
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
    /// `IGO_…` variables that are not settings, but may be mistyped ones.
    unknown_variables: Vec<String>,
    usage: Arc<Mutex<Usage>>,
    /// The keys that were taken out of a section because another type reads them.
    left_out: Option<LeftOut>,
}

/// What the app has done with its settings so far. All clones of a `Config` share it.
#[derive(Default)]
struct Usage {
    /// The sections and the single keys that have been read.
    read: BTreeSet<String>,
    /// The sections of which only some keys have been read.
    partly_read: BTreeSet<String>,
    /// The keys that have had a warning about their value.
    warned_of: BTreeSet<String>,
}

#[derive(Clone)]
struct LeftOut {
    section: String,
    keys: &'static [&'static str],
}

#[derive(Clone)]
enum Source {
    File(PathBuf, toml::Table),
    /// A variable, or a call of [`Config::set`].
    Value(String, Entry),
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
        anyhow::anyhow!("{}: {reason}", self.describe(key))
    }

    /// Fails with [`invalid`](Self::invalid) unless the value of `key` is `valid`.
    pub fn require(&self, key: &str, valid: bool, reason: &str) -> Result {
        if valid { Ok(()) } else { Err(self.invalid(key, reason)) }
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &Path> {
        self.sources.iter().filter_map(|source| match source {
            Source::File(path, _) => Some(path.as_path()),
            Source::Value(..) => None,
        })
    }

    /// Names `key` and where it was set, as every message about a setting begins.
    fn describe(&self, key: &str) -> String {
        match self.origin(key) {
            Some(origin) => format!("setting {key} (from {origin})"),
            None => format!("setting {key}"),
        }
    }

    /// The origin of `key`, of a key below it, or of a value (a list, say) that it is part of.
    fn origin(&self, key: &str) -> Option<&Origin> {
        let file_key = value_files::file_key(key);
        if let Some(entry) = self.entries.get(key).or(self.entries.get(&file_key)) {
            return Some(&entry.origin);
        }
        let (_, related) = self.entries.iter().find(|(set, _)| overlap(set, key))?;
        Some(&related.origin)
    }

    /// Returns these settings, merged from `sources` instead.
    fn with_sources(&self, sources: impl IntoIterator<Item = Source>) -> Self {
        let mut config = Self { sources: Vec::new(), entries: BTreeMap::new(), ..self.clone() };
        for source in sources {
            config.merge(source);
        }
        config
    }

    fn put(&mut self, key: &str, value: String, origin: Origin) {
        self.merge(Source::Value(key.to_owned(), Entry { value, origin }));
    }

    fn merge(&mut self, source: Source) {
        match &source {
            Source::Value(key, entry) => self.record(key.clone(), entry.clone()),
            Source::File(path, table) => {
                for (key, value) in tree::leaves(table) {
                    let value = match value {
                        toml::Value::String(text) => text.clone(),
                        other => other.to_string(),
                    };
                    self.record(key, Entry { value, origin: Origin::File(path.clone()) });
                }
            }
        }
        self.sources.push(source);
    }

    /// Records a value, and removes the entries that it replaces.
    fn record(&mut self, key: String, entry: Entry) {
        self.entries.retain(|old, _| !overlap(old, &key));
        self.entries.insert(key, entry);
    }
}

/// Whether the dotted `key` is `section` or lies below it.
fn within(key: &str, section: &str) -> bool {
    key.strip_prefix(section).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// Whether one of two dotted keys is the other or lies below it.
fn overlap(one: &str, other: &str) -> bool {
    within(one, other) || within(other, one)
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
