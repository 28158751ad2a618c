//! A server's TLS configuration, which is reloaded when its files change.

mod session;

use std::{fs, path::Path, sync::Arc, time::Duration};

use igo_core::{__private::pem, Config, Result, anyhow::Context};
use parking_lot::Mutex;
use rustls::{ServerConfig, ServerConnection, crypto::aws_lc_rs, server::WebPkiClientVerifier};
use tokio::{sync::Semaphore, task::spawn_blocking, time::sleep};

pub(crate) use self::session::Session;
use crate::settings::{Settings, TlsFiles};

/// How often the files are read. We compare contents, since modification times would miss the
/// symlink swap with which Kubernetes updates them.
const POLL: Duration = Duration::from_secs(2);
/// The limit on concurrent handshakes. Further connections are not read until they get a permit.
const HANDSHAKES: usize = 1024;

#[derive(Clone)]
pub(crate) struct Tls(Arc<Shared>);

struct Shared {
    files: TlsFiles,
    config: Mutex<Arc<ServerConfig>>,
    /// The files' contents at the last attempt to load them, and whether that attempt succeeded.
    seen: Mutex<(Contents, bool)>,
    handshake_permits: Semaphore,
}

type Contents = [Option<Vec<u8>>; 3];

impl Tls {
    pub(crate) fn open(config: &Config, settings: &Settings) -> Result<Self> {
        let (files, key) = (settings.tls.clone(), format!("{}.tls", settings.section));
        let seen = Mutex::new((contents(&files), true));
        let loaded =
            load(&files).map_err(|error| config.invalid(&key, format_args!("{error:#}")))?;
        let handshake_permits = Semaphore::new(HANDSHAKES);
        Ok(Self(Arc::new(Shared { files, config: Mutex::new(loaded), seen, handshake_permits })))
    }

    /// Reloads the files whenever they change, for as long as this future is polled.
    pub(crate) fn watch_files(&self) -> impl Future<Output = ()> + use<> {
        let shared = self.0.clone();
        async move {
            loop {
                sleep(POLL).await;
                let shared = shared.clone();
                let _tried_again_next_time = spawn_blocking(move || shared.refresh()).await;
            }
        }
    }

    /// One permit for each handshake that is under way.
    pub(crate) fn handshake_permits(&self) -> &Semaphore {
        &self.0.handshake_permits
    }

    pub(crate) fn session(&self) -> Option<Box<Session>> {
        let config = self.0.config.lock().clone();
        ServerConnection::new(config).ok().map(Session::new).map(Box::new)
    }
}

impl Shared {
    fn refresh(&self) {
        // Read the contents before loading, so that a change in between is detected next time.
        let (now, mut seen) = (contents(&self.files), self.seen.lock());
        let has_changed = seen.0 != now;
        if !has_changed && seen.1 {
            return;
        }
        // A failed load is retried, since the cause may be temporary, such as a lack of file
        // descriptors.
        let loaded = load(&self.files);
        *seen = (now, loaded.is_ok());
        match loaded {
            Ok(config) => {
                *self.config.lock() = config;
                let file = self.files.cert.as_deref().unwrap_or(Path::new("")).display();
                tracing::info!(target: "igo", "now using the new certificate in {file}");
            }
            Err(error) if has_changed => {
                tracing::warn!(target: "igo", "keeping the old certificate: {error:#}")
            }
            Err(_) => {}
        }
    }
}

fn contents(files: &TlsFiles) -> Contents {
    [&files.cert, &files.key, &files.client_ca].map(|file| fs::read(file.as_ref()?).ok())
}

fn load(files: &TlsFiles) -> Result<Arc<ServerConfig>> {
    let cert = files.cert.as_ref().context("it needs `cert`, the file with the certificate")?;
    let key = files.key.as_ref().unwrap_or(cert);
    // The provider is named here, since rustls panics if it has to choose among several.
    let provider = Arc::new(aws_lc_rs::default_provider());
    let builder = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?;
    let builder = match &files.client_ca {
        None => builder.with_no_client_auth(),
        Some(file) => builder.with_client_cert_verifier(
            WebPkiClientVerifier::builder_with_provider(pem::roots(Some(file))?.into(), provider)
                .build()?,
        ),
    };
    let config = builder.with_single_cert(pem::certificates(cert)?, pem::private_key(key)?);
    let mut config = config.with_context(|| {
        format!(
            "the key in {} does not match the first certificate in {}",
            key.display(),
            cert.display()
        )
    })?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(Arc::new(config))
}
