//! Opens connections whose sockets igo can watch and close.
//!
//! igo has its own manager because bb8-redis exposes neither the socket's task nor redis's 500 ms
//! response timeout, which breaks every command that blocks for longer.

mod backlog;
mod link;
mod silence;

use std::{
    borrow::Cow,
    net::SocketAddr,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use futures_util::{FutureExt, future::select_ok};
use igo_core::{
    __private::{Renewable, give_up_on_silence},
    Error, Result,
    anyhow::{Context, anyhow, ensure},
    pool::{Sockets, bb8::ManageConnection},
};
use redis::{
    ErrorKind, RedisError,
    aio::{PubSub, PubSubStream},
};
use rustls::pki_types::ServerName;
use tokio::{
    net::{TcpStream, UnixStream, lookup_host},
    time::{sleep, timeout},
};
use tokio_rustls::TlsConnector;

pub(crate) use self::link::Link;
use self::link::Socket;
use crate::{
    settings::Server,
    url::{Address, Target},
};

/// How long a connection attempt runs before the host's next address is tried in parallel.
const HEAD_START: Duration = Duration::from_millis(250);

/// The server is reachable but cannot be used with these settings, so a retry would not help.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Misconfigured(String);

pub(crate) struct Manager {
    target: Target,
    tls: Option<Renewable<TlsConnector>>,
    connect_timeout: Duration,
    sockets: Sockets,
    /// Whether the host name has ever resolved. A mistyped URL can have its password where the host
    /// should be, so error messages name the host only after that.
    host_exists: AtomicBool,
}

impl Manager {
    pub(crate) fn new(server: Server, connect_timeout: Duration, sockets: Sockets) -> Self {
        let Server { target, tls } = server;
        Self { target, tls, connect_timeout, sockets, host_exists: AtomicBool::new(false) }
    }

    /// Connects, and refuses a server that is in cluster or sentinel mode.
    pub(crate) async fn connect_standalone(&self) -> Result<Link> {
        let connecting = async {
            let mut link = self.open_link().await?;
            match link.mode().await.as_deref() {
                Some(mode @ ("cluster" | "sentinel")) => {
                    let reason = format!("the server is in {mode} mode, which is not supported");
                    Err(Misconfigured(reason).into())
                }
                _ => Ok(link),
            }
        };
        self.with_connect_timeout(connecting).await
    }

    pub(crate) async fn subscribe(&self, channel: &str) -> Result<PubSubStream> {
        let subscribing = async {
            let connecting = PubSub::new(&self.target.login, self.open_socket().await?);
            let mut pubsub = connecting.await.map_err(explain)?;
            pubsub.subscribe(channel).await.map_err(explain)?;
            Ok(pubsub.into_on_message())
        };
        self.with_connect_timeout(subscribing).await
    }

    /// Applies the connect timeout to `attempt`, and adds the server's address to its error.
    async fn with_connect_timeout<T>(&self, attempt: impl Future<Output = Result<T>>) -> Result<T> {
        let outcome = match timeout(self.connect_timeout, attempt).await {
            Ok(outcome) => outcome,
            Err(_) => Err(anyhow!("no answer within {:?}", self.connect_timeout)),
        };
        outcome.with_context(|| self.printable_address())
    }

    /// The server's host and port, or its socket's path. Returns `None` while the host may be a
    /// misplaced password.
    pub(crate) fn address(&self) -> Option<(Cow<'_, str>, Option<u16>)> {
        match &self.target.address {
            Address::Unix(path) => Some((path.to_string_lossy(), None)),
            Address::Tcp { host, port, .. } if self.host_exists.load(Relaxed) => {
                Some((host.into(), Some(*port)))
            }
            Address::Tcp { .. } => None,
        }
    }

    /// The number of the database that the URL selects.
    pub(crate) fn database(&self) -> i64 {
        self.target.login.db()
    }

    fn printable_address(&self) -> String {
        match self.address() {
            Some((host, Some(port))) => format!("{host}:{port}"),
            Some((path, None)) => path.into(),
            None => "the URL's host".into(),
        }
    }

    async fn open_socket(&self) -> Result<Box<dyn Socket>> {
        let (host, port) = match &self.target.address {
            Address::Tcp { host, port, .. } => (host, *port),
            Address::Unix(path) => return Ok(Box::new(UnixStream::connect(path).await?)),
        };
        let addresses = lookup_host((host.as_str(), port)).await?;
        self.host_exists.store(true, Relaxed);
        let stream = connect_to_any(addresses).await?;
        stream.set_nodelay(true)?;
        give_up_on_silence(&stream)?;
        let Some(tls) = &self.tls else {
            return Ok(Box::new(stream));
        };
        let name = ServerName::try_from(host.clone())?;
        Ok(Box::new(tls.refreshed().connect(name, stream).await?))
    }

    async fn open_link(&self) -> Result<Link> {
        let socket = self.open_socket().await?;
        let (link, driver) = Link::log_in(&self.target.login, socket).await.map_err(explain)?;
        // Redis drops a blocked command when the socket closes, so there is nothing to interrupt.
        self.sockets.spawn(driver, async || ());
        // A server that requires a password accepts a connection without one, and reports the
        // problem only at the first command.
        link.ping().await.map_err(explain)?;
        Ok(link)
    }
}

/// Connects to the first of `addresses` that answers. Each has a head start on the next.
async fn connect_to_any(addresses: impl Iterator<Item = SocketAddr>) -> Result<TcpStream> {
    let mut attempts = Vec::new();
    for (turn, address) in (0..).zip(addresses) {
        let its_turn = sleep(HEAD_START * turn);
        let attempt = async move {
            its_turn.await;
            TcpStream::connect(address).await
        };
        attempts.push(attempt.boxed());
    }
    ensure!(!attempts.is_empty(), "it has no address");
    let (stream, _) = select_ok(attempts).await?;
    Ok(stream)
}

/// Tells a refused login from other failures. redis's errors repeat their message as their source,
/// so the chain is left out.
fn explain(error: RedisError) -> Error {
    let is_refusal = error.kind() == ErrorKind::AuthenticationFailed
        || matches!(error.code(), Some("NOAUTH" | "NOPERM" | "WRONGPASS"));
    if is_refusal { Misconfigured(error.to_string()).into() } else { anyhow!("{error}") }
}

impl ManageConnection for Manager {
    type Connection = Link;
    type Error = Error;

    async fn connect(&self) -> Result<Link> {
        self.with_connect_timeout(self.open_link()).await
    }

    async fn is_valid(&self, link: &mut Link) -> Result {
        link.ping().await.map_err(explain)
    }

    fn has_broken(&self, link: &mut Link) -> bool {
        link.closed.is_cancelled()
    }
}
