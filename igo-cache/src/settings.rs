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
    identity: (Option<PathBuf>, Option<PathBuf>),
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
        Ok(Self {
            url,
            limits,
            required,
            command_timeout,
            ca_file,
            identity: (cert_file, key_file),
        })
    }

    /// Returns the server that the settings name, and a TLS connector if the URL asks for TLS.
    pub(crate) fn server(&self) -> Result<(Target, Option<TlsConnector>)> {
        let target = Target::parse(&self.url)?;
        self.tls(&target.address).map(|tls| (target, tls))
    }

    fn tls(&self, address: &Address) -> Result<Option<TlsConnector>> {
        if !matches!(address, Address::Tcp { is_secure: true, .. }) {
            let has_files = self.ca_file.is_some() || self.identity != (None, None);
            ensure!(!has_files, "a certificate is set, so the URL must begin with rediss://");
            return Ok(None);
        }
        let roots = pem::roots(self.ca_file.as_deref()).context("ca_file")?;
        // The provider is named here, since rustls panics if it has to choose among several.
        let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        let config = match &self.identity {
            (None, None) => builder.with_no_client_auth(),
            (Some(certificate), Some(key)) => builder
                .with_client_auth_cert(pem::certificates(certificate)?, pem::private_key(key)?)?,
            _ => bail!("cert_file and key_file must be set together"),
        };
        Ok(Some(Arc::new(config).into()))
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
