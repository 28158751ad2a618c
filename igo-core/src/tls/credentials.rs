//! The roots that one side of TLS trusts and the certificate that it shows, and their files.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, anyhow, bail};
use rustls::{
    ClientConfig, ConfigBuilder, RootCertStore,
    client::WantsClientCert,
    crypto::aws_lc_rs,
    sign::{CertifiedKey, SingleCertAndKey},
};
use webpki::EndEntityCert;

use super::{pem, validity::Validity};
use crate::Result;

/// Where [`Credentials`] are read from.
#[derive(Debug, Default)]
pub struct TlsSources {
    /// Whom to trust.
    pub roots: Roots,
    /// The files of the certificate to show and of its key, which may be the same.
    pub identity: Option<(PemFile, PemFile)>,
}

/// Where the root certificates come from.
#[derive(Debug, Default)]
pub enum Roots {
    /// The peer is not verified.
    #[default]
    None,
    /// The system's store.
    System,
    /// One file.
    File(PemFile),
}

/// A file, and the setting that names it.
#[derive(Debug, Clone)]
pub struct PemFile {
    setting: String,
    path: PathBuf,
}

/// What [`TlsSources`] held at one time.
#[derive(Debug)]
pub struct Credentials {
    /// Whom to trust, if the peer is verified.
    pub roots: Option<Arc<RootCertStore>>,
    /// The certificate to show, with its key.
    pub identity: Option<Arc<SingleCertAndKey>>,
    /// When that certificate is valid.
    pub(super) validity: Option<Validity>,
}

impl PemFile {
    /// An error in reading the file begins with `setting`.
    pub fn new(setting: impl Into<String>, path: impl Into<PathBuf>) -> Self {
        Self { setting: setting.into(), path: path.into() }
    }

    fn read<T>(&self, read: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        read(&self.path).with_context(|| self.setting.clone())
    }
}

impl TlsSources {
    pub(super) fn certificate_file(&self) -> Option<&Path> {
        self.identity.as_ref().map(|(certificate, _)| &*certificate.path)
    }

    /// Every file, with the certificate's first and the key's last.
    pub(super) fn files(&self) -> impl Iterator<Item = &Path> {
        let roots = match &self.roots {
            Roots::File(file) => Some(&*file.path),
            Roots::None | Roots::System => None,
        };
        let key = self.identity.as_ref().map(|(_, key)| &*key.path);
        [self.certificate_file(), roots, key].into_iter().flatten()
    }

    pub(super) fn read(&self) -> Result<Credentials> {
        let roots = match &self.roots {
            Roots::None => None,
            Roots::System => Some(pem::roots(None)?),
            Roots::File(file) => Some(file.read(|path| pem::roots(Some(path)))?),
        };
        let mut credentials =
            Credentials { roots: roots.map(Arc::new), identity: None, validity: None };
        if let Some((certificate, key)) = &self.identity {
            let (identity, validity) = read_identity(certificate, key)?;
            credentials.identity = Some(Arc::new(identity.into()));
            credentials.validity = Some(validity);
        }
        Ok(credentials)
    }
}

/// rustls has one error for a bad certificate, a bad key and a mismatch, so each is checked by itself.
fn read_identity(certificate: &PemFile, key: &PemFile) -> Result<(CertifiedKey, Validity)> {
    let chain = certificate.read(|path| pem::certificates(path))?;
    let private_key = key.read(|path| pem::private_key(path))?;
    let certificate_file = certificate.path.display();
    let key_file = key.path.display();

    let validity = match EndEntityCert::try_from(&chain[0]) {
        Ok(parsed) => Validity::of(&parsed),
        Err(webpki::Error::UnsupportedCertVersion) => bail!(
            "the first certificate in {certificate_file} is not X.509 version 3, which rustls needs. \
             Issue it again with an extension, such as subjectAltName"
        ),
        Err(error) => bail!("the first certificate in {certificate_file} is invalid: {error}"),
    };
    let signer = aws_lc_rs::sign::any_supported_type(&private_key).map_err(|_| {
        anyhow!(
            "the key in {key_file} is not supported. It must be RSA with 2048 to 8192 bits, ECDSA \
             on P-256, P-384 or P-521, or Ed25519"
        )
    })?;
    let identity = CertifiedKey::new(chain, signer);
    if identity.keys_match().is_err() {
        bail!("the key in {key_file} does not match the first certificate in {certificate_file}");
    }
    Ok((identity, validity))
}

impl Credentials {
    /// A client that verifies its server in the usual way. Without roots it trusts no server.
    pub fn client(&self) -> Result<ClientConfig> {
        let roots = self.roots.clone().unwrap_or_else(|| RootCertStore::empty().into());
        // The provider is named here, since rustls panics if it has to choose among several.
        let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        Ok(self.identify(builder))
    }

    /// Completes a client, which then shows the certificate if there is one.
    pub fn identify(&self, builder: ConfigBuilder<ClientConfig, WantsClientCert>) -> ClientConfig {
        match self.identity.clone() {
            Some(identity) => builder.with_client_cert_resolver(identity),
            None => builder.with_no_client_auth(),
        }
    }
}
