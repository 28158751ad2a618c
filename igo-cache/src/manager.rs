//! Opens connections whose sockets igo can watch and close.
//!
//! igo has its own manager because bb8-redis exposes neither the socket's task nor redis's 500 ms
//! response timeout, which breaks every command that blocks for longer.

use std::{
    collections::HashMap,
    future::poll_fn,
    mem,
    pin::pin,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    task::Poll,
    time::Duration,
};

use futures_util::{FutureExt, future::select_ok};
use igo_core::{
    __private::give_up_on_silence,
    Error, Result,
    anyhow::{Context, anyhow},
    pool::{Sockets, bb8::ManageConnection},
};
use redis::{
    AsyncConnectionConfig, ErrorKind, RedisError, RedisResult, Value,
    aio::{MultiplexedConnection, PubSub, PubSubStream},
    cmd,
};
use rustls::pki_types::ServerName;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpStream, UnixStream, lookup_host},
    time::{sleep, timeout},
};
use tokio_rustls::TlsConnector;
use tokio_util::sync::CancellationToken;

use crate::url::{Address, Target};

/// How many commands may wait to be written. Beyond that, callers queue for a place.
const WRITE_QUEUE: usize = 1024;
/// How long a connection attempt runs before the host's next address is tried in parallel.
const HEAD_START: Duration = Duration::from_millis(250);

/// The server is reachable but cannot be used with these settings, so a retry would not help.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Misconfigured(String);

pub(crate) struct Link {
    pub(crate) redis: MultiplexedConnection,
    /// Cancelling this token closes the socket. The token is also cancelled when the socket closes.
    pub(crate) closed: CancellationToken,
}

impl Link {
    /// Waits for every earlier command, and shows that the server answers.
    pub(crate) async fn ping(&self) -> RedisResult<()> {
        match cmd("PING").exec_async(&mut self.redis.clone()).await {
            // NOPERM counts as success: it shows that the server is up and has accepted the login.
            Err(error) if error.code() == Some("NOPERM") => Ok(()),
            outcome => outcome,
        }
    }

    /// Returns the server's mode, such as `cluster`. `HELLO` is tried first because it needs no
    /// permission. Servers before Redis 6.2 report their mode only through `INFO`.
    async fn mode(&mut self) -> Option<String> {
        if let Ok(mut facts) =
            cmd("HELLO").query_async::<HashMap<String, Value>>(&mut self.redis).await
        {
            return redis::from_redis_value(facts.remove("mode")?).ok();
        }
        let facts: redis::InfoDict = cmd("INFO").query_async(&mut self.redis).await.ok()?;
        facts.get("redis_mode")
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.closed.cancel();
    }
}

trait Socket: AsyncRead + AsyncWrite + Unpin + Send + 'static {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send + 'static> Socket for S {}

pub(crate) struct Manager {
    target: Target,
    tls: Option<TlsConnector>,
    connect_timeout: Duration,
    sockets: Sockets,
    /// Whether the host name has ever resolved. A mistyped URL can have its password where the host
    /// should be, so error messages name the host only after that.
    host_exists: AtomicBool,
}

impl Manager {
    pub(crate) fn new(
        (target, tls): (Target, Option<TlsConnector>),
        connect_timeout: Duration,
        sockets: Sockets,
    ) -> Self {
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
        let late = |_| Err(anyhow!("no answer within {:?}", self.connect_timeout));
        let outcome = timeout(self.connect_timeout, attempt).await.unwrap_or_else(late);
        outcome.with_context(|| match &self.target.address {
            Address::Unix(path) => path.display().to_string(),
            Address::Tcp { host, port, .. } if self.host_exists.load(Relaxed) => {
                format!("{host}:{port}")
            }
            Address::Tcp { .. } => "the URL's host".into(),
        })
    }

    async fn open_socket(&self) -> Result<Box<dyn Socket>> {
        let (host, port) = match &self.target.address {
            Address::Tcp { host, port, .. } => (host, *port),
            Address::Unix(path) => return Ok(Box::new(UnixStream::connect(path).await?)),
        };
        let addresses = lookup_host((host.as_str(), port)).await?;
        self.host_exists.store(true, Relaxed);
        let attempts = addresses.zip(0..).map(|(address, turn)| {
            sleep(HEAD_START * turn).then(move |()| TcpStream::connect(address)).boxed()
        });
        let attempts = Some(Vec::from_iter(attempts)).filter(|attempts| !attempts.is_empty());
        let (stream, _) = select_ok(attempts.context("it has no address")?).await?;
        stream.set_nodelay(true)?;
        give_up_on_silence(&stream)?;
        Ok(match &self.tls {
            Some(tls) => Box::new(tls.connect(ServerName::try_from(host.clone())?, stream).await?),
            None => Box::new(stream),
        })
    }

    async fn open_link(&self) -> Result<Link> {
        let socket = self.open_socket().await?;
        let config = AsyncConnectionConfig::new().set_response_timeout(None);
        let config = config.set_pipeline_buffer_size(WRITE_QUEUE);
        let connecting = MultiplexedConnection::new_with_config(&self.target.login, socket, config);
        let (redis, driver) = connecting.await.map_err(explain)?;
        let link = Link { redis, closed: CancellationToken::new() };
        let closed = link.closed.clone();
        let driver = async move {
            let _ended = closed.drop_guard_ref();
            batched(closed.run_until_cancelled(driver)).await;
        };
        // Redis drops a blocked command when the socket closes, so there is nothing to interrupt.
        self.sockets.spawn(driver, async || ());
        // A server that requires a password accepts a connection without one, and reports the
        // problem only at the first command.
        link.ping().await.map_err(explain)?;
        Ok(link)
    }
}

/// Runs a connection's `driver`, which first lets the other ready tasks run whenever it is woken.
///
/// tokio runs a woken task next, so the driver would otherwise make a system call for nearly every
/// command. This way, the commands of all those tasks leave in one write.
async fn batched(driver: impl Future) {
    let (mut driver, mut has_yielded) = (pin!(driver), false);
    poll_fn(|cx| {
        if mem::take(&mut has_yielded) {
            return driver.as_mut().poll(cx);
        }
        has_yielded = true;
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// redis's errors repeat their message as their source, so the chain is left out.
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
