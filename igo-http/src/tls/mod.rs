//! A server's TLS configuration, which is reloaded when its files change.

mod session;

use std::{fs, path::Path, sync::Arc, time::Duration};

use igo_core::{__private::pem, Config, Result, anyhow::Context};
use parking_lot::Mutex;
use rustls::{ServerConfig, crypto::aws_lc_rs, server::WebPkiClientVerifier};
use tokio::{sync::Semaphore, task::spawn_blocking, time::sleep};
use tokio_rustls::TlsAcceptor;

pub(crate) use self::session::Session;
use crate::{
    settings::{Settings, TlsFiles},
    tcp::Tcp,
};

/// How often the files are read. We compare contents, since modification times would miss the
/// symlink swap with which Kubernetes updates them.
const POLL: Duration = Duration::from_secs(2);
/// The limit on concurrent handshakes. Further connections are not read until they get a permit.
const HANDSHAKES: usize = 1024;

#[derive(Clone)]
pub(crate) struct Tls {
    shared: Arc<Shared>,
}

struct Shared {
    files: TlsFiles,
    config: Mutex<Arc<ServerConfig>>,
    last_attempt: Mutex<Attempt>,
    handshake_permits: Semaphore,
}

/// One attempt to load the files.
struct Attempt {
    contents: Contents,
    succeeded: bool,
}

/// What is in each of the files, if it is set and can be read.
type Contents = [Option<Vec<u8>>; 3];

impl Tls {
    pub(crate) fn open(config: &Config, settings: &Settings) -> Result<Self> {
        let files = settings.tls.clone();
        let contents = read_contents(&files);
        let key = format!("{}.tls", settings.section);
        let loaded =
            load(&files).map_err(|error| config.invalid(&key, format_args!("{error:#}")))?;
        let shared = Shared {
            files,
            config: Mutex::new(loaded),
            last_attempt: Mutex::new(Attempt { contents, succeeded: true }),
            handshake_permits: Semaphore::new(HANDSHAKES),
        };
        Ok(Self { shared: Arc::new(shared) })
    }

    /// Reloads the files whenever they change, for as long as this future is polled.
    pub(crate) fn watch_files(&self) -> impl Future<Output = ()> + use<> {
        let shared = self.shared.clone();
        async move {
            loop {
                sleep(POLL).await;
                let shared = shared.clone();
                // If this could not run, the next round tries again.
                let _ = spawn_blocking(move || shared.refresh()).await;
            }
        }
    }

    /// One permit for each handshake that is under way.
    pub(crate) fn handshake_permits(&self) -> &Semaphore {
        &self.shared.handshake_permits
    }

    /// Begins a session with the current certificate.
    pub(crate) fn accept(&self, tcp: Tcp) -> Box<Session> {
        let config = self.shared.config.lock().clone();
        Box::new(Session::new(TlsAcceptor::from(config).accept(tcp)))
    }
}

impl Shared {
    fn refresh(&self) {
        // Read the contents before loading, so that a change in between is detected next time.
        let contents = read_contents(&self.files);
        let mut last_attempt = self.last_attempt.lock();
        let has_changed = last_attempt.contents != contents;
        // A failed load is retried, since the cause may be temporary, such as a lack of file
        // descriptors.
        if !has_changed && last_attempt.succeeded {
            return;
        }
        let loaded = load(&self.files);
        *last_attempt = Attempt { contents, succeeded: loaded.is_ok() };
        match loaded {
            Ok(config) => {
                *self.config.lock() = config;
                let file = self.files.cert.as_deref().unwrap_or(Path::new("")).display();
                tracing::info!(target: "igo", "now using the new certificate in {file}");
            }
            Err(error) if has_changed => {
                tracing::warn!(target: "igo", "keeping the old certificate: {error:#}");
            }
            Err(_) => {}
        }
    }
}

fn read_contents(files: &TlsFiles) -> Contents {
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
        Some(file) => {
            let roots = Arc::new(pem::roots(Some(file))?);
            let verifier = WebPkiClientVerifier::builder_with_provider(roots, provider).build()?;
            builder.with_client_cert_verifier(verifier)
        }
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
