//! A pool's name and limits.

use std::{sync::Arc, time::Duration};

use anyhow::ensure;
use serde::{Deserialize, de::DeserializeOwned};

use crate::{
    Config, Error, Layer, Result,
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

    /// Rejects an invalid name or limit.
    pub(super) fn validate(&self, config: &Config) -> Result {
        let is_allowed = |c| matches!(c, 'a'..='z' | '0'..='9' | '_');
        ensure!(
            self.plugin.chars().all(is_allowed) && !self.plugin.ends_with('_'),
            "{} needs a name that is valid in an environment variable: lower-case letters, digits and _",
            self.label
        );
        let positive = [
            ("max_size", self.max_size > 0),
            ("connect_timeout", !self.connect_timeout.is_zero()),
            ("acquire_timeout", !self.acquire_timeout.is_zero()),
        ];
        for (key, valid) in positive {
            config.require(&format!("{}.{key}", self.section), valid, "must be above zero")?;
        }
        Ok(())
    }

    fn missing_url(&self, config: &Config, conventional: &str) -> Error {
        let key = format!("{}.url", self.section);
        let variable = if self.section.ends_with(".main") {
            conventional.to_owned()
        } else {
            format!("IGO_{}", key.to_uppercase().replace('.', "__"))
        };
        let reason = format!(
            "{} needs a URL. `igo run` and `igo test` start a server for it. Anywhere else, set this \
             key, or {variable}",
            self.label
        );
        config.invalid(&key, reason)
    }
}

/// Reads a pool's section of the settings. Each limit of `options` is set from the key of the same
/// name. Returns the section's `url`, and its other keys as a `T`.
///
/// Without a URL, the error names the variable to set, which for the pool `main` is `conventional`.
pub fn read_pool_section<T: DeserializeOwned>(
    options: &mut Options,
    config: &Config,
    conventional: &str,
) -> Result<(String, T)> {
    let parts = config.split_section::<Section, T>(&options.section, KEYS);
    let url_key = format!("{}.url", options.section);
    if !config.has_text(&url_key) {
        // A mistyped key may be why there is no URL, so the section's own error comes first. But if
        // the URL is set and blank, that error would be about the URL too.
        let is_blank = config.entries().contains_key(&url_key);
        if parts.is_ok() || is_blank {
            return Err(options.missing_url(config, conventional));
        }
    }
    let (section, rest) = parts?;

    if let Some(max_size) = section.max_size {
        options.max_size = max_size;
    }
    for (limit, setting) in [
        (&mut options.connect_timeout, section.connect_timeout),
        (&mut options.acquire_timeout, section.acquire_timeout),
        (&mut options.max_lifetime, section.max_lifetime),
        (&mut options.idle_timeout, section.idle_timeout),
    ] {
        if let Some(DurationSetting(duration)) = setting {
            *limit = duration;
        }
    }
    options.validate(config)?;
    Ok((section.url, rest))
}
