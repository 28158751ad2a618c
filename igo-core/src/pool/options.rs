//! A pool's name and limits.

use std::{sync::Arc, time::Duration};

use anyhow::ensure;
use serde::de::DeserializeOwned;

use crate::{Config, Layer, Result};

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
    /// A connection that nobody has borrowed for this long is closed. 10 minutes by default, and
    /// zero is no limit.
    pub idle_timeout: Duration,
    pub(super) layer: Layer,
    pub(super) label: String,
    pub(super) plugin: Arc<str>,
    section: String,
}

impl Options {
    /// With `("Db", "main")`, messages say `Db 'main'`, the plugin is `db_main`, and a bad limit is
    /// blamed on the section `db.main`.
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

    /// Reads the pool's section of the settings, which must have a `url`. Without one, the error
    /// names the variable to set: `conventional` for the pool `main`, such as `DATABASE_URL`.
    pub fn read_section<T: DeserializeOwned>(
        &self,
        config: &Config,
        conventional: &str,
    ) -> Result<T> {
        let key = format!("{}.url", self.section);
        let variable = match self.section.ends_with(".main") {
            true => conventional.to_owned(),
            false => format!("IGO_{}", key.to_uppercase().replace('.', "__")),
        };
        let missing = format!("{} needs a URL: set this key, or {variable}", self.label);
        // A mistyped key may be why there is no URL, so the section's own error comes first.
        let section = config.section(&self.section);
        let is_blank = config.entries().contains_key(&key);
        config.require(&key, config.has_text(&key) || section.is_err() && !is_blank, &missing)?;
        section
    }

    /// Refuses a name or a limit that no pool can have. Making a pool does this too.
    pub fn validate(&self, config: &Config) -> Result {
        let spellable = |c| matches!(c, 'a'..='z' | '0'..='9' | '_');
        ensure!(
            self.plugin.chars().all(spellable) && !self.plugin.ends_with('_'),
            "{} needs a name that a variable can spell: lower-case letters, digits and _",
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
