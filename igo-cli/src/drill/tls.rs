//! TLS to the server that the drill has started. Its certificate is not checked, since it is usually
//! for a name that loopback does not have.

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result, anyhow};
use igo_project::TextFile;
use rustls::{
    ClientConfig, DigitallySignedStruct, Error, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{CryptoProvider, ring},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
};
use tokio_rustls::TlsConnector;

/// `identity` is a PEM file with a client's certificate and key.
pub(super) fn connector(identity: Option<&Path>) -> Result<TlsConnector> {
    let builder = ClientConfig::builder_with_provider(provider().into())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(AnyServer));
    let Some(file) = identity else { return Ok(Arc::new(builder.with_no_client_auth()).into()) };
    let pem = TextFile::read(file)?.text;
    let chain = CertificateDer::pem_slice_iter(pem.as_bytes()).filter_map(Result::ok).collect();
    // The parser's error may quote a line of the key.
    let key = PrivateKeyDer::from_pem_slice(pem.as_bytes()).map_err(|_| anyhow!("it has no key"));
    let config = key.and_then(|key| Ok(builder.with_client_auth_cert(chain, key)?));
    Ok(Arc::new(config.with_context(|| format!("cannot use {}", file.display()))?).into())
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, which loopback does not need")]
fn provider() -> CryptoProvider {
    ring::default_provider()
}

#[derive(Debug)]
struct AnyServer;

impl ServerCertVerifier for AnyServer {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        provider().signature_verification_algorithms.supported_schemes()
    }
}
