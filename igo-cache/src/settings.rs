//! The section `cache.<name>` of the settings.

use std::{path::PathBuf, sync::Arc, time::Duration};

use igo_core::{
    __private::{PemFile, Renewable, Roots, TlsSources, read_pool_section},
    Config, Layer, Result,
    anyhow::{bail, ensure},
    config::{duration, non_empty},
    pool::Options,
};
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
    pub(crate) tls: Option<Renewable<TlsConnector>>,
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

    fn tls_connector(&self) -> Result<Renewable<TlsConnector>> {
        let roots = match &self.ca_file {
            Some(file) => Roots::File(PemFile::new("ca_file", file)),
            None => Roots::System,
        };
        let identity = match (&self.cert_file, &self.key_file) {
            (None, None) => None,
            (Some(certificate), Some(key)) => {
                Some((PemFile::new("cert_file", certificate), PemFile::new("key_file", key)))
            }
            _ => bail!("cert_file and key_file must be set together"),
        };
        Renewable::open(TlsSources { roots, identity }, |credentials| {
            Ok(TlsConnector::from(Arc::new(credentials.client()?)))
        })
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
