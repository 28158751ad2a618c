//! A pool's name and limits.

use std::{sync::Arc, time::Duration};

use anyhow::ensure;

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
            layer,
            label: format!("{kind} '{name}'"),
            plugin: format!("{prefix}_{name}").into(),
            section: format!("{prefix}.{name}"),
        }
    }

    pub(super) fn validate(&self, config: &Config) -> Result {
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
