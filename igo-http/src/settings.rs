//! The `http` section of the settings.

use std::time::Duration;

use igo_core::{
    Config, Result,
    config::{duration, non_empty},
};
use serde::Deserialize;

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    #[serde(deserialize_with = "non_empty")]
    pub(crate) host: String,
    pub(crate) port: u16,
    #[serde(deserialize_with = "duration")]
    pub(crate) idle_grace: Duration,
    pub(crate) syn_filter: bool,
    pub(crate) access_log: bool,
    pub(crate) request_id: bool,

    pub(crate) max_connections: usize,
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

    pub(crate) ready_path: String,
    pub(crate) live_path: String,
    pub(crate) health_path: String,
    #[serde(deserialize_with = "duration")]
    pub(crate) health_timeout: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            host: "127.0.0.1".into(),
            port: 3000,
            idle_grace: Duration::from_millis(500),
            syn_filter: true,
            access_log: false,
            request_id: false,
            max_connections: 100_000,
            max_head_bytes: 64 << 10,
            max_detached: 1024,
            head_timeout: Duration::from_secs(30),
            // Above a load balancer's usual 60 s, so that it is the one who closes.
            idle_timeout: Duration::from_secs(75),
            stall_timeout: Duration::ZERO,
            keepalive: Duration::from_secs(60),
            ready_path: "/health/ready".into(),
            live_path: "/health/live".into(),
            health_path: "/health".into(),
            health_timeout: Duration::from_secs(2),
        }
    }
}

impl Settings {
    pub(crate) fn read(config: &Config) -> Result<Self> {
        let settings: Self = config.section("http")?;
        for (key, valid) in [
            ("http.max_connections", settings.max_connections > 0),
            ("http.head_timeout", !settings.head_timeout.is_zero()),
            ("http.idle_timeout", !settings.idle_timeout.is_zero()),
            ("http.health_timeout", !settings.health_timeout.is_zero()),
        ] {
            config.require(key, valid, "must be above zero")?;
        }
        // hyper's read buffer ends at 408 KiB, so a larger head could never be read.
        let fits = (1 << 10..=256 << 10).contains(&settings.max_head_bytes);
        config.require("http.max_head_bytes", fits, "must be from 1024 to 262144")?;
        for (key, path) in [
            ("http.ready_path", &settings.ready_path),
            ("http.live_path", &settings.live_path),
            ("http.health_path", &settings.health_path),
        ] {
            let valid = path.is_empty() || path.starts_with('/');
            config.require(key, valid, "must begin with /, or be empty to turn the probe off")?;
        }
        Ok(settings)
    }
}

#[cfg(test)]
mod tests {
    use igo_core::config::declared;

    use super::*;

    #[test]
    fn the_declarations_match_the_code() {
        declared::verify(include_str!("settings.toml"), "http", &Config::default(), Settings::read)
            .unwrap();
    }
}
