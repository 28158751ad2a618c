//! The `http` section of the settings.

use std::{path::PathBuf, time::Duration};

use igo_core::{
    __private::{section_inheriting, section_without},
    Config, Result,
    anyhow::ensure,
    config::{duration, non_empty},
};
use serde::Deserialize;

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    /// The section that these settings came from: `http` or `http.servers.<name>`.
    #[serde(skip)]
    pub(crate) section: String,
    #[serde(skip)]
    pub(crate) is_admin_port: bool,
    #[serde(deserialize_with = "non_empty")]
    pub(crate) host: String,
    pub(crate) port: u16,
    #[serde(deserialize_with = "duration")]
    pub(crate) idle_grace: Duration,
    pub(crate) syn_filter: bool,
    pub(crate) access_log: bool,
    pub(crate) request_id: bool,

    pub(crate) max_connections: usize,
    pub(crate) max_streams: u32,
    pub(crate) max_head_bytes: u32,
    pub(crate) max_detached: usize,
    #[serde(deserialize_with = "duration")]
    pub(crate) head_timeout: Duration,
    #[serde(deserialize_with = "duration")]
    pub(crate) idle_timeout: Duration,
    /// Zero is off.
    #[serde(deserialize_with = "duration")]
    pub(crate) stall_timeout: Duration,
    /// Zero is off.
    #[serde(deserialize_with = "duration")]
    pub(crate) keepalive: Duration,
    /// Zero is off.
    #[serde(deserialize_with = "duration")]
    pub(crate) grpc_quiet: Duration,
    pub(crate) tls: TlsFiles,

    pub(crate) ready_path: String,
    pub(crate) live_path: String,
    pub(crate) health_path: String,
    #[serde(deserialize_with = "duration")]
    pub(crate) health_timeout: Duration,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct TlsFiles {
    #[serde(deserialize_with = "non_empty")]
    pub(crate) cert: Option<PathBuf>,
    #[serde(deserialize_with = "non_empty")]
    pub(crate) key: Option<PathBuf>,
    #[serde(deserialize_with = "non_empty")]
    pub(crate) client_ca: Option<PathBuf>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            section: "http".into(),
            is_admin_port: false,
            host: "127.0.0.1".into(),
            port: 3000,
            idle_grace: Duration::from_millis(500),
            syn_filter: true,
            access_log: false,
            request_id: false,
            max_connections: 100_000,
            max_streams: 1024,
            max_head_bytes: 64 << 10,
            max_detached: 1024,
            head_timeout: Duration::from_secs(30),
            // Longer than a load balancer's usual 60 s, so that the load balancer closes first.
            idle_timeout: Duration::from_secs(75),
            stall_timeout: Duration::ZERO,
            keepalive: Duration::from_secs(60),
            grpc_quiet: Duration::ZERO,
            tls: TlsFiles::default(),
            ready_path: "/health/ready".into(),
            live_path: "/health/live".into(),
            health_path: "/health".into(),
            health_timeout: Duration::from_secs(2),
        }
    }
}

impl Settings {
    pub(crate) fn read(config: &Config) -> Result<Self> {
        section_without::<Self>(config, "http", &["servers"])?.checked(config)
    }

    /// A named server inherits the values of `http`, except for the port and TLS.
    pub(crate) fn read_named(config: &Config, name: &str) -> Result<Self> {
        let is_word = |word: &str| {
            !word.is_empty() && word.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9'))
        };
        ensure!(
            name.split('_').all(is_word),
            "the server {name:?} needs a name that is valid in an environment variable: lower-case letters, digits and _"
        );
        // Check `http` first, so that an invalid inherited value is reported under its own key.
        Self::read(config)?;
        let section = format!("http.servers.{name}");
        let settings: Self =
            section_inheriting(config, &section, "http", &["port", "servers", "tls"])?;
        let key = format!("{section}.port");
        let variable = name.to_uppercase();
        let missing = format!(
            "the server '{name}' needs a port: set this key, or IGO_HTTP__SERVERS__{variable}__PORT"
        );
        let port = config.section(&key).map_err(|_| config.invalid(&key, missing))?;
        Self { section, port, ..settings }.checked(config)
    }

    fn checked(self, config: &Config) -> Result<Self> {
        let require =
            |key, valid, reason| config.require(&format!("{}.{key}", self.section), valid, reason);
        for (key, valid) in [
            ("max_connections", self.max_connections > 0),
            ("max_streams", self.max_streams > 0),
            ("head_timeout", !self.head_timeout.is_zero()),
            ("idle_timeout", !self.idle_timeout.is_zero()),
            ("health_timeout", !self.health_timeout.is_zero()),
        ] {
            require(key, valid, "must be above zero")?;
        }
        // hyper's read buffer is limited to 408 KiB, so a larger head could never be read.
        let fits = (1 << 10..=256 << 10).contains(&self.max_head_bytes);
        require("max_head_bytes", fits, "must be from 1024 to 262144")?;
        for (key, path) in [
            ("ready_path", &self.ready_path),
            ("live_path", &self.live_path),
            ("health_path", &self.health_path),
        ] {
            let valid = path.is_empty() || path.starts_with('/');
            require(key, valid, "must begin with /, or be empty to turn the probe off")?;
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use igo_core::__private::declared;

    use super::*;

    #[test]
    fn the_declarations_match_the_code() {
        let read =
            |config: &Config| Ok((Settings::read(config)?, Settings::read_named(config, "main")?));
        let base = Config::default().set("http.servers.main.port", 1);
        declared::verify(include_str!("settings.toml"), "http", &base, read).unwrap();
    }
}
