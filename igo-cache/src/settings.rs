//! The section `cache.<name>` of the settings.

use std::{path::PathBuf, sync::Arc, time::Duration};

use igo_core::{
    __private::{pem, read_pool_section},
    Config, Layer, Result,
    anyhow::{Context, bail, ensure},
    config::{duration, non_empty},
    pool::Options,
};
use rustls::{ClientConfig, crypto::aws_lc_rs};
use serde::Deserialize;
use tokio_rustls::TlsConnector;

use crate::url::{Address, Target};

#[cfg_attr(test, derive(Debug))]
pub(crate) struct Settings {
    pub(crate) url: String,
    pub(crate) limits: Options,
    pub(crate) required: bool,
    pub(crate) command_timeout: Duration,
    ca_file: Option<PathBuf>,
    cert_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
}

/// The server that the settings name, and how to reach it.
pub(crate) struct Server {
    pub(crate) target: Target,
    /// It is set if the URL asks for TLS.
    pub(crate) tls: Option<TlsConnector>,
}

/// The settings that only caches have.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct OwnKeys {
    required: bool,
    #[serde(deserialize_with = "duration")]
    command_timeout: Duration,
    #[serde(deserialize_with = "non_empty")]
    ca_file: Option<PathBuf>,
    #[serde(deserialize_with = "non_empty")]
    cert_file: Option<PathBuf>,
    #[serde(deserialize_with = "non_empty")]
    key_file: Option<PathBuf>,
}

impl Default for OwnKeys {
    fn default() -> Self {
        let command_timeout = Duration::from_secs(5);
        Self { required: true, command_timeout, ca_file: None, cert_file: None, key_file: None }
    }
}

impl Settings {
    pub(crate) fn read(config: &Config, name: &str) -> Result<Self> {
        let mut limits = Options::new("Cache", name, Layer::Cache);
        let (url, OwnKeys { required, command_timeout, ca_file, cert_file, key_file }) =
            read_pool_section(&mut limits, config, "REDIS_URL")?;
        let key = format!("cache.{name}.command_timeout");
        config.require(&key, !command_timeout.is_zero(), "must be above zero")?;
        Ok(Self { url, limits, required, command_timeout, ca_file, cert_file, key_file })
    }

    /// Parses the URL, and reads the certificates if it asks for TLS.
    pub(crate) fn server(&self) -> Result<Server> {
        let target = Target::parse(&self.url)?;
        if matches!(target.address, Address::Tcp { is_secure: true, .. }) {
            return Ok(Server { target, tls: Some(self.tls_connector()?) });
        }
        let has_files =
            self.ca_file.is_some() || self.cert_file.is_some() || self.key_file.is_some();
        ensure!(!has_files, "a certificate is set, so the URL must begin with rediss://");
        Ok(Server { target, tls: None })
    }

    fn tls_connector(&self) -> Result<TlsConnector> {
        let roots = pem::roots(self.ca_file.as_deref()).context("ca_file")?;
        // The provider is named here, since rustls panics if it has to choose among several.
        let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        let config = match (&self.cert_file, &self.key_file) {
            (None, None) => builder.with_no_client_auth(),
            (Some(certificate), Some(key)) => builder
                .with_client_auth_cert(pem::certificates(certificate)?, pem::private_key(key)?)?,
            _ => bail!("cert_file and key_file must be set together"),
        };
        Ok(TlsConnector::from(Arc::new(config)))
    }
}

#[cfg(test)]
mod tests {
    use igo_core::__private::declared;

    use super::*;

    #[test]
    fn the_declarations_match_the_code() {
        let read = |config: &Config| Settings::read(config, "main");
        let base = Config::default().set("cache.main.url", "redis://localhost");
        declared::verify(include_str!("settings.toml"), "cache.main", &base, read).unwrap();
    }
}
