//! A pool's name and limits.

use std::{sync::Arc, time::Duration};

use anyhow::ensure;
use serde::{Deserialize, de::DeserializeOwned};

use crate::{
    Config, Layer, Result,
    config::{DurationSetting, non_empty},
};

/// The keys that every pool's section has.
const KEYS: &[&str] =
    &["url", "max_size", "connect_timeout", "acquire_timeout", "max_lifetime", "idle_timeout"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Section {
    #[serde(deserialize_with = "non_empty")]
    url: String,
    max_size: Option<u32>,
    connect_timeout: Option<DurationSetting>,
    acquire_timeout: Option<DurationSetting>,
    max_lifetime: Option<DurationSetting>,
    idle_timeout: Option<DurationSetting>,
}

/// A pool's name and limits.
#[derive(Debug, Clone)]
pub struct Options {
    /// The most connections at one time. 10 by default.
    pub max_size: u32,
    /// How long making one connection may take. 5 s by default.
    pub connect_timeout: Duration,
    /// How long a borrower waits. 5 s by default.
    pub acquire_timeout: Duration,
    /// A connection of this age is not lent again. 30 minutes by default, and zero is no limit.
    pub max_lifetime: Duration,
    /// A connection that has been idle for this long is closed. 10 minutes by default, and zero is
    /// no limit.
    pub idle_timeout: Duration,
    pub(super) layer: Layer,
    pub(super) label: String,
    pub(super) plugin: Arc<str>,
    section: String,
}

impl Options {
    /// Creates the default options. With `("Db", "main")`, messages say `Db 'main'`, the plugin is
    /// named `db_main`, and errors about a limit name the section `db.main`.
    pub fn new(kind: &str, name: &str, layer: Layer) -> Self {
        let prefix = kind.to_lowercase();
        Self {
            max_size: 10,
            connect_timeout: Duration::from_secs(5),
            acquire_timeout: Duration::from_secs(5),
            max_lifetime: Duration::from_secs(30 * 60),
            idle_timeout: Duration::from_secs(10 * 60),
            layer,
            label: format!("{kind} '{name}'"),
            plugin: format!("{prefix}_{name}").into(),
            section: format!("{prefix}.{name}"),
        }
    }

    /// Reads the pool's section of the settings. Each limit is set from the key of the same name.
    /// Returns the section's `url`, and its other keys as a `T`.
    ///
    /// Without a URL, the error names the variable to set: `conventional` for the pool `main`, such
    /// as `DATABASE_URL`.
    #[doc(hidden)]
    pub fn read_section<T: DeserializeOwned>(
        &mut self,
        config: &Config,
        conventional: &str,
    ) -> Result<(String, T)> {
        let key = format!("{}.url", self.section);
        let variable = match self.section.ends_with(".main") {
            true => conventional.to_owned(),
            false => format!("IGO_{}", key.to_uppercase().replace('.', "__")),
        };
        let advice = match config.sandbox() {
            Some(_) => format!(
                "run the tests with `igo test`, which starts a server for them, or set {variable}"
            ),
            None => format!("set this key, or {variable}"),
        };
        let missing = format!("{} needs a URL: {advice}", self.label);
        // A mistyped key may be why there is no URL, so the section's own error comes first.
        let section = config.split_section::<Section, T>(&self.section, KEYS);
        let is_blank = config.entries().contains_key(&key);
        config.require(&key, config.has_text(&key) || section.is_err() && !is_blank, &missing)?;
        let (section, rest) = section?;
        self.max_size = section.max_size.unwrap_or(self.max_size);
        for (limit, set) in [
            (&mut self.connect_timeout, section.connect_timeout),
            (&mut self.acquire_timeout, section.acquire_timeout),
            (&mut self.max_lifetime, section.max_lifetime),
            (&mut self.idle_timeout, section.idle_timeout),
        ] {
            *limit = set.map_or(*limit, |DurationSetting(set)| set);
        }
        self.validate(config).map(|()| (section.url, rest))
    }

    /// Rejects an invalid name or limit.
    pub(super) fn validate(&self, config: &Config) -> Result {
        let spellable = |c| matches!(c, 'a'..='z' | '0'..='9' | '_');
        ensure!(
            self.plugin.chars().all(spellable) && !self.plugin.ends_with('_'),
            "{} needs a name that is valid in an environment variable: lower-case letters, digits and _",
            self.label
        );
        let positive = [
            ("max_size", self.max_size > 0),
            ("connect_timeout", !self.connect_timeout.is_zero()),
            ("acquire_timeout", !self.acquire_timeout.is_zero()),
        ];
        positive.into_iter().try_for_each(|(key, valid)| {
            config.require(&format!("{}.{key}", self.section), valid, "must be above zero")
        })
    }
}
