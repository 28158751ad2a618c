//! The section `cache.<name>` of the settings.

use std::{path::PathBuf, sync::Arc, time::Duration};

use igo_core::{
    Config, Layer, Result,
    anyhow::{bail, ensure},
    config::{duration, non_empty},
    pem,
    pool::Options,
};
use rustls::{ClientConfig, RootCertStore, crypto::aws_lc_rs};
use serde::Deserialize;
use tokio_rustls::TlsConnector;

use crate::url::{Address, Target};

#[derive(Deserialize)]
#[cfg_attr(test, derive(Debug))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    #[serde(deserialize_with = "non_empty")]
    url: String,
    pub(crate) required: bool,
    max_size: u32,
    #[serde(deserialize_with = "duration")]
    pub(crate) connect_timeout: Duration,
    #[serde(deserialize_with = "duration")]
    pub(crate) acquire_timeout: Duration,
    #[serde(deserialize_with = "duration")]
    pub(crate) command_timeout: Duration,
    #[serde(deserialize_with = "duration")]
    pub(crate) max_lifetime: Duration,
    #[serde(deserialize_with = "duration")]
    idle_timeout: Duration,
    #[serde(deserialize_with = "non_empty")]
    ca_file: Option<PathBuf>,
    #[serde(deserialize_with = "non_empty")]
    cert_file: Option<PathBuf>,
    #[serde(deserialize_with = "non_empty")]
    key_file: Option<PathBuf>,
}

impl Default for Settings {
    fn default() -> Self {
        let usual = Options::new("", "", Layer::Cache);
        Self {
            url: String::new(),
            required: true,
            max_size: usual.max_size,
            connect_timeout: usual.connect_timeout,
            acquire_timeout: usual.acquire_timeout,
            command_timeout: Duration::from_secs(5),
            max_lifetime: usual.max_lifetime,
            idle_timeout: usual.idle_timeout,
            ca_file: None,
            cert_file: None,
            key_file: None,
        }
    }
}

impl Settings {
    pub(crate) fn read(config: &Config, name: &str) -> Result<Self> {
        let settings: Self =
            Options::new("Cache", name, Layer::Cache).read_section(config, "REDIS_URL")?;
        let (key, limit) = (format!("cache.{name}.command_timeout"), settings.command_timeout);
        config.require(&key, !limit.is_zero(), "must be above zero")?;
        Ok(settings)
    }

    /// The server that the settings name, and the means of TLS if it needs that.
    pub(crate) fn server(&self) -> Result<(Target, Option<TlsConnector>)> {
        let target = Target::parse(&self.url)?;
        self.tls(&target.address).map(|tls| (target, tls))
    }

    pub(crate) fn pool_options(&self, name: &str) -> Options {
        let mut options = Options::new("Cache", name, Layer::Cache);
        options.max_size = self.max_size;
        options.connect_timeout = self.connect_timeout;
        options.acquire_timeout = self.acquire_timeout;
        options.max_lifetime = self.max_lifetime;
        options.idle_timeout = self.idle_timeout;
        options
    }

    fn tls(&self, address: &Address) -> Result<Option<TlsConnector>> {
        if !matches!(address, Address::Tcp { is_secure: true, .. }) {
            let has_files = [&self.ca_file, &self.cert_file, &self.key_file] != [&None; 3];
            ensure!(!has_files, "a certificate is set, so the URL must begin with rediss://");
            return Ok(None);
        }
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &self.ca_file {
            Some(file) => pem::certificates(file)?,
            None => rustls_native_certs::load_native_certs().certs,
        });
        ensure!(!roots.is_empty(), "found no root certificate: set ca_file to a PEM file");
        // The provider is named here, since rustls panics if it has to choose among several.
        let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        let config = match (&self.cert_file, &self.key_file) {
            (None, None) => builder.with_no_client_auth(),
            (Some(certificate), Some(key)) => builder
                .with_client_auth_cert(pem::certificates(certificate)?, pem::private_key(key)?)?,
            _ => bail!("cert_file and key_file go together"),
        };
        Ok(Some(Arc::new(config).into()))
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
            settings.pool_options("main").validate(config).map(|()| settings)
        };
        let base = Config::default().set("cache.main.url", "redis://localhost");
        declared::verify(include_str!("settings.toml"), "cache.main", &base, read).unwrap();
    }
}
