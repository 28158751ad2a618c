//! The section `db.<name>` of the settings.

use std::{path::PathBuf, time::Duration};

use igo_core::{
    __private::read_pool_section,
    Config, Error, Layer, Result,
    config::{duration, non_empty},
    pool::Options,
};
use serde::Deserialize;

#[derive(Clone)]
#[cfg_attr(test, derive(Debug))]
pub(crate) struct Settings {
    pub(crate) name: String,
    pub(crate) url: String,
    /// The pool's limits. Their `connect_timeout` applies to each address separately.
    pub(crate) limits: Options,
    pub(crate) queries: Queries,
}

/// The settings that only database pools have.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Queries {
    /// Zero disables the timeout.
    #[serde(deserialize_with = "duration")]
    pub(crate) query_timeout: Duration,
    pub(crate) statement_cache: u16,
    #[serde(deserialize_with = "non_empty")]
    pub(crate) migrate_on_start: Option<PathBuf>,
    /// Zero disables the timeout.
    #[serde(deserialize_with = "duration")]
    pub(crate) migrate_lock_timeout: Duration,
    /// Zero is no limit.
    #[serde(deserialize_with = "duration")]
    pub(crate) migrate_lock_wait: Duration,
}

impl Default for Queries {
    fn default() -> Self {
        Self {
            query_timeout: Duration::ZERO,
            statement_cache: 256,
            migrate_on_start: None,
            migrate_lock_timeout: Duration::from_millis(500),
            migrate_lock_wait: Duration::ZERO,
        }
    }
}

impl Settings {
    pub(crate) fn read(config: &Config, name: &str) -> Result<Self> {
        let mut limits = Options::new("Db", name, Layer::Database);
        let (url, queries) = read_pool_section(&mut limits, config, "DATABASE_URL")?;
        Ok(Self { name: name.into(), url, limits, queries })
    }

    pub(crate) fn key(&self, key: &str) -> String {
        format!("db.{}.{key}", self.name)
    }

    pub(crate) fn invalid_url(&self, config: &Config, error: &Error) -> Error {
        config.invalid(&self.key("url"), format_args!("{error:#}"))
    }

    pub(crate) fn pool_options(&self) -> Options {
        let mut options = self.limits.clone();
        // The manager enforces the connect timeout itself, for each address.
        options.connect_timeout = Duration::MAX;
        options
    }

    pub(crate) fn side_pool_options(&self, kind: &str, max_size: u32) -> Options {
        let main = self.pool_options();
        let mut side = Options::new(kind, &self.name, Layer::Database);
        side.max_size = max_size;
        side.connect_timeout = main.connect_timeout;
        side.acquire_timeout = main.acquire_timeout;
        side.max_lifetime = main.max_lifetime;
        side.idle_timeout = main.idle_timeout;
        side
    }
}

#[cfg(test)]
mod tests {
    use igo_core::__private::declared;

    use super::*;

    #[test]
    fn the_declarations_match_the_code() {
        let read = |config: &Config| Settings::read(config, "main");
        let base = Config::default().set("db.main.url", "postgres://");
        declared::verify(include_str!("settings.toml"), "db.main", &base, read).unwrap();
    }
}
