//! A server's TLS configuration, which is reloaded when its files change.

mod session;

use std::{sync::Arc, time::Duration};

use igo_core::{
    __private::{Credentials, PemFile, Renewable, Roots, TlsSources},
    Config, Result,
    anyhow::Context,
};
use rustls::{ServerConfig, crypto::aws_lc_rs, server::WebPkiClientVerifier};
use tokio::{sync::Semaphore, task::spawn_blocking, time::sleep};
use tokio_rustls::TlsAcceptor;

pub(crate) use self::session::Session;
use crate::{
    settings::{Settings, TlsFiles},
    tcp::Tcp,
};

/// How often the files are read.
const POLL: Duration = Duration::from_secs(2);
/// The limit on concurrent handshakes. Further connections are not read until they get a permit.
const HANDSHAKES: usize = 1024;

#[derive(Clone)]
pub(crate) struct Tls {
    config: Renewable<Arc<ServerConfig>>,
    handshake_permits: Arc<Semaphore>,
}

impl Tls {
    pub(crate) fn open(config: &Config, settings: &Settings) -> Result<Self> {
        let key = format!("{}.tls", settings.section);
        let opened = sources(&settings.tls).and_then(|sources| Renewable::open(sources, server));
        let config = opened.map_err(|error| config.invalid(&key, format_args!("{error:#}")))?;
        Ok(Self { config, handshake_permits: Arc::new(Semaphore::new(HANDSHAKES)) })
    }

    /// Reloads the files whenever they change, for as long as this future is polled.
    pub(crate) fn watch_files(&self) -> impl Future<Output = ()> + use<> {
        let config = self.config.clone();
        async move {
            loop {
                sleep(POLL).await;
                let config = config.clone();
                // If this could not run, the next round tries again.
                let _ = spawn_blocking(move || config.refresh()).await;
            }
        }
    }

    /// One permit for each handshake that is under way.
    pub(crate) fn handshake_permits(&self) -> &Semaphore {
        &self.handshake_permits
    }

    /// Begins a session with the current certificate.
    pub(crate) fn accept(&self, tcp: Tcp) -> Box<Session> {
        Box::new(Session::new(TlsAcceptor::from(self.config.current()).accept(tcp)))
    }
}

fn sources(files: &TlsFiles) -> Result<TlsSources> {
    let cert = files.cert.as_ref().context("it needs `cert`, the file with the certificate")?;
    let cert = PemFile::new("cert", cert);
    let key = match &files.key {
        Some(key) => PemFile::new("key", key),
        None => cert.clone(),
    };
    let roots = match &files.client_ca {
        Some(file) => Roots::File(PemFile::new("client_ca", file)),
        None => Roots::None,
    };
    Ok(TlsSources { roots, identity: Some((cert, key)) })
}

fn server(credentials: Credentials) -> Result<Arc<ServerConfig>> {
    // The provider is named here, since rustls panics if it has to choose among several.
    let provider = Arc::new(aws_lc_rs::default_provider());
    let builder = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?;
    let builder = match credentials.roots {
        None => builder.with_no_client_auth(),
        Some(roots) => {
            let verifier = WebPkiClientVerifier::builder_with_provider(roots, provider).build()?;
            builder.with_client_cert_verifier(verifier)
        }
    };
    let identity = credentials.identity.expect("a server's sources name a certificate");
    let mut config = builder.with_cert_resolver(identity);
    // rustls refuses a client that offers none of these, and `curl --http1.0` offers only the last.
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into(), b"http/1.0".into()];
    Ok(Arc::new(config))
}
