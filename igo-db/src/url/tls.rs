//! `sslmode` and the related URL parameters, with the meanings that they have in libpq.

use std::{env, sync::Arc};

use igo_core::{
    __private::{Credentials, PemFile, Renewable, Roots, TlsSources},
    Result,
    anyhow::{bail, ensure},
};
use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, WebPkiSupportedAlgorithms, aws_lc_rs},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::keys::Keys;

#[derive(Debug, Default, Clone, Copy, PartialEq)]
enum Mode {
    #[default]
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Default)]
pub(crate) struct Tls {
    mode: Mode,
    root: Option<String>,
    identity: Option<(String, String)>,
    withholds_name: bool,
}

impl Tls {
    /// Removes the TLS keys from `keys` and parses them, since tokio-postgres would refuse them.
    pub(crate) fn take_from(keys: &mut Keys) -> Result<Self> {
        let root = keys.remove("sslrootcert");
        let uses_system_roots = root.as_deref() == Some("system");
        let mode = match keys.remove("sslmode").as_deref() {
            None if uses_system_roots => Mode::VerifyFull,
            Some("disable") => Mode::Disable,
            Some("allow") => Mode::Allow,
            Some("prefer") | None => Mode::Prefer,
            Some("require") => Mode::Require,
            Some("verify-ca") => Mode::VerifyCa,
            Some("verify-full") => Mode::VerifyFull,
            Some(_) => {
                bail!("sslmode must be disable, allow, prefer, require, verify-ca or verify-full")
            }
        };
        // Anybody can get a certificate from a public authority, so checking the chain proves
        // nothing unless the host name is checked too.
        ensure!(
            !uses_system_roots || mode == Mode::VerifyFull,
            "sslrootcert=system needs sslmode=verify-full"
        );
        let demands_tls = matches!(mode, Mode::Require | Mode::VerifyCa | Mode::VerifyFull);
        ensure!(
            demands_tls || keys.get("sslnegotiation").is_none_or(|how| how != "direct"),
            "sslnegotiation=direct needs sslmode=require, verify-ca or verify-full"
        );
        let withholds_name = match keys.remove("sslsni").as_deref() {
            None | Some("1") => false,
            Some("0") => true,
            Some(_) => bail!("sslsni must be 0 or 1"),
        };
        let certificate = keys.remove("sslcert");
        let key = keys.remove("sslkey");
        ensure!(certificate.is_some() == key.is_some(), "sslcert and sslkey must be set together");
        Ok(Self { mode, root, identity: certificate.zip(key), withholds_name })
    }

    /// Returns the modes to try, in order. A mode that requires TLS has no fallback.
    pub(crate) fn attempts(&self) -> &'static [SslMode] {
        match self.mode {
            Mode::Disable => &[SslMode::Disable],
            Mode::Allow => &[SslMode::Disable, SslMode::Prefer],
            Mode::Prefer => &[SslMode::Prefer, SslMode::Disable],
            Mode::Require | Mode::VerifyCa | Mode::VerifyFull => &[SslMode::Require],
        }
    }

    pub(crate) fn connector(self) -> Result<Renewable<MakeRustlsConnect>> {
        let identity = self.identity.as_ref().map(|(certificate, key)| {
            (PemFile::new("sslcert", certificate), PemFile::new("sslkey", key))
        });
        let sources = TlsSources { roots: self.roots()?, identity };
        Renewable::open(sources, move |credentials| self.connector_with(&credentials))
    }

    fn connector_with(&self, credentials: &Credentials) -> Result<MakeRustlsConnect> {
        let provider = aws_lc_rs::default_provider();
        let verifier = Verifier {
            roots: credentials.roots.clone(),
            checks_name: self.mode == Mode::VerifyFull,
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = credentials.identify(builder);
        // `sslnegotiation=direct` requires ALPN.
        config.alpn_protocols = vec![b"postgresql".into()];
        config.enable_sni = !self.withholds_name;
        Ok(MakeRustlsConnect::new(config))
    }

    /// Returns the roots to verify the chain against. If there is a root certificate, every mode that
    /// uses TLS verifies the chain, including `require`.
    fn roots(&self) -> Result<Roots> {
        let usual = env::home_dir().map(|home| home.join(".postgresql/root.crt"));
        let usual = usual.filter(|file| file.exists());
        Ok(match (self.mode, self.root.as_deref(), usual) {
            (Mode::Disable, ..) => Roots::None,
            (_, Some("system"), _) | (Mode::VerifyFull, None, None) => Roots::System,
            (_, Some(file), _) => Roots::File(PemFile::new("sslrootcert", file)),
            (_, None, Some(file)) => Roots::File(PemFile::new("sslrootcert", file)),
            (Mode::VerifyCa, None, None) => bail!("sslmode=verify-ca needs sslrootcert"),
            (_, None, None) => Roots::None,
        })
    }
}

/// Verifies the server's certificate as far as `sslmode` requires. The handshake's signatures are
/// always verified.
#[derive(Debug)]
struct Verifier {
    roots: Option<Arc<RootCertStore>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let parsed = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                roots,
                chain,
                now,
                self.algorithms.all,
            )?;
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
