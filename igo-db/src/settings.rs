//! The section `db.<name>` of the settings.

use std::{path::PathBuf, time::Duration};

use igo_core::{
    Config, Error, Layer, Result,
    config::{duration, non_empty},
    pool::Options,
};
use serde::Deserialize;

#[derive(Deserialize)]
#[cfg_attr(test, derive(Debug))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    #[serde(skip)]
    pub(crate) name: String,
    #[serde(deserialize_with = "non_empty")]
    pub(crate) url: String,
    max_size: u32,
    /// For each address that is tried.
    #[serde(deserialize_with = "duration")]
    pub(crate) connect_timeout: Duration,
    #[serde(deserialize_with = "duration")]
    acquire_timeout: Duration,
    /// Zero is off.
    #[serde(deserialize_with = "duration")]
    pub(crate) query_timeout: Duration,
    #[serde(deserialize_with = "duration")]
    max_lifetime: Duration,
    #[serde(deserialize_with = "duration")]
    idle_timeout: Duration,
    pub(crate) statement_cache: u16,
    #[serde(deserialize_with = "non_empty")]
    pub(crate) migrate_on_start: Option<PathBuf>,
}

impl Default for Settings {
    fn default() -> Self {
        let usual = Options::new("", "", Layer::Database);
        Self {
            name: String::new(),
            url: String::new(),
            max_size: usual.max_size,
            connect_timeout: usual.connect_timeout,
            acquire_timeout: usual.acquire_timeout,
            query_timeout: Duration::ZERO,
            max_lifetime: usual.max_lifetime,
            idle_timeout: usual.idle_timeout,
            statement_cache: 256,
            migrate_on_start: None,
        }
    }
}

impl Settings {
    pub(crate) fn read(config: &Config, name: &str) -> Result<Self> {
        let options = Options::new("Db", name, Layer::Database);
        let settings = Self { name: name.into(), ..options.read_section(config, "DATABASE_URL")? };
        let is_positive = !settings.connect_timeout.is_zero();
        config.require(&settings.key("connect_timeout"), is_positive, "must be above zero")?;
        Ok(settings)
    }

    pub(crate) fn key(&self, key: &str) -> String {
        format!("db.{}.{key}", self.name)
    }

    pub(crate) fn invalid_url(&self, config: &Config, error: &Error) -> Error {
        config.invalid(&self.key("url"), format_args!("{error:#}"))
    }

    pub(crate) fn pool_options(&self) -> Options {
        let mut options = Options::new("Db", &self.name, Layer::Database);
        options.max_size = self.max_size;
        // The manager keeps this time itself, for each address.
        options.connect_timeout = Duration::MAX;
        options.acquire_timeout = self.acquire_timeout;
        options.max_lifetime = self.max_lifetime;
        options.idle_timeout = self.idle_timeout;
        options
    }
}

#[cfg(test)]
mod tests {
    use igo_core::config::declared;

    use super::*;

    #[test]
    fn the_declarations_match_the_code() {
        let read = |config: &Config| {
            let settings = Settings::read(config, "main")?;
            settings.pool_options().validate(config).map(|()| settings)
        };
        let base = Config::default().set("db.main.url", "postgres://");
        declared::verify(include_str!("settings.toml"), "db.main", &base, read).unwrap();
    }
}
