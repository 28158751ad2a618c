//! Opening connections whose socket we can watch and close.
//!
//! bb8-redis hides both the socket's task and redis's 500 ms response time-out, which breaks every
//! longer blocking command. So the manager is our own.

use std::{fs, path::Path, sync::Arc};

use igo_core::{
    Error, Result,
    anyhow::{Context, anyhow, bail, ensure},
    pool::{Sockets, bb8::ManageConnection},
};
use redis::{
    AsyncConnectionConfig, ConnectionAddr, ConnectionInfo, IntoConnectionInfo, RedisResult,
    aio::MultiplexedConnection,
};
use rustls::{
    ClientConfig, RootCertStore,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, ServerName, pem::PemObject},
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpStream, UnixStream},
};
use tokio_rustls::TlsConnector;
use tokio_util::sync::CancellationToken;

pub(crate) struct Target {
    info: ConnectionInfo,
    tls: Option<TlsConnector>,
}

impl Target {
    /// No message here quotes the URL, which may hold a password.
    pub(crate) fn parse(url: &str, ca_file: Option<&Path>) -> Result<Self> {
        const ESCAPE: &str = "percent-encode any / ? # % in the password, as in %2F";
        let (scheme, rest) = url.trim().split_once("://").unwrap_or_default();
        let secure = matches!(scheme, "rediss" | "valkeys");
        // Cut short by such a character, the password's beginning would pass for a host or a port.
        let beyond = rest.find(['/', '?', '#']).map_or("", |end| &rest[end..]);
        ensure!(
            scheme.contains("unix") || !beyond.contains('@'),
            "the URL has a stray @: {ESCAPE}"
        );
        ensure!(!rest.ends_with("#insecure"), "#insecure is not supported: set ca_file instead");
        ensure!(
            secure || ca_file.is_none(),
            "ca_file is set, so the URL must begin with rediss://"
        );

        // TLS is ours to do, so redis gets the plain form.
        let plain = format!("{}://{rest}", if secure { "redis" } else { scheme });
        let info = plain.into_connection_info().map_err(|_| {
            anyhow!(
                "expected redis://[user:password@]host[:port][/number], rediss://… or unix:///path"
            )
        })?;
        Ok(Self { info, tls: secure.then(|| connector(ca_file)).transpose()? })
    }
}

/// The provider is named here, since rustls panics if it has to choose among several.
fn connector(ca_file: Option<&Path>) -> Result<TlsConnector> {
    let mut roots = RootCertStore::empty();
    match ca_file {
        None => roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs),
        Some(file) => {
            let text = fs::read_to_string(file)
                .with_context(|| format!("cannot read {}", file.display()))?;
            let pem = text.trim_start_matches('\u{feff}').as_bytes();
            roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem).flatten())
        }
    };
    ensure!(!roots.is_empty(), "found no root certificate: set ca_file to a PEM file");
    let config = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(Arc::new(config).into())
}

pub(crate) struct Link {
    pub(crate) redis: MultiplexedConnection,
    /// Cancelling it closes the socket, and the socket's closing cancels it.
    pub(crate) closed: CancellationToken,
}

impl Link {
    pub(crate) async fn ping(&mut self) -> RedisResult<()> {
        redis::cmd("PING").exec_async(&mut self.redis).await
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.closed.cancel();
    }
}

pub(crate) struct Manager {
    pub(crate) target: Target,
    pub(crate) sockets: Sockets,
}

impl Manager {
    async fn dial(&self) -> Result<Link> {
        match self.target.info.addr() {
            ConnectionAddr::Unix(path) => self.speak(UnixStream::connect(path).await?).await,
            ConnectionAddr::Tcp(host, port) => {
                let stream = TcpStream::connect((host.as_str(), *port)).await?;
                stream.set_nodelay(true)?;
                let Some(tls) = &self.target.tls else { return self.speak(stream).await };
                self.speak(tls.connect(ServerName::try_from(host.clone())?, stream).await?).await
            }
            _ => bail!("this kind of address is not supported"),
        }
    }

    async fn speak(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    ) -> Result<Link> {
        let config = AsyncConnectionConfig::new().set_response_timeout(None);
        let login = self.target.info.redis_settings();
        let (redis, driver) = MultiplexedConnection::new_with_config(login, stream, config).await?;
        let mut link = Link { redis, closed: CancellationToken::new() };
        let closed = link.closed.clone();
        let driver = async move {
            let _ended = closed.drop_guard_ref();
            closed.run_until_cancelled(driver).await;
        };
        // Redis drops a blocked command when the socket closes, so there is nothing to interrupt.
        self.sockets.spawn(driver, async || ());
        // A server that wants a password accepts a client without one, and says so only when asked.
        link.ping().await?;
        Ok(link)
    }
}

impl ManageConnection for Manager {
    type Connection = Link;
    type Error = Error;

    async fn connect(&self) -> Result<Link> {
        // redis's errors repeat their message as their source, so the chain is left out.
        self.dial().await.map_err(|error| anyhow!("{}: {error}", self.target.info.addr()))
    }

    async fn is_valid(&self, link: &mut Link) -> Result {
        Ok(link.ping().await?)
    }

    fn has_broken(&self, link: &mut Link) -> bool {
        link.closed.is_cancelled()
    }
}
