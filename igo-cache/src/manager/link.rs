//! One open connection to the server.

use std::{collections::HashMap, future::poll_fn, pin::pin, task::Poll};

use redis::{
    AsyncConnectionConfig, Cmd, InfoDict, RedisConnectionInfo, RedisResult, Value,
    aio::MultiplexedConnection, cmd,
};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::sync::CancellationToken;

use super::{
    backlog::{self, Backlog},
    silence::Silence,
};

pub(super) trait Socket: AsyncRead + AsyncWrite + Unpin + Send + 'static {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send + 'static> Socket for S {}

pub(crate) struct Link {
    pub(crate) redis: MultiplexedConnection,
    /// Cancelling this token closes the socket. The token is also cancelled when the socket closes.
    pub(crate) closed: CancellationToken,
    pub(crate) silence: Silence,
    backlog: Backlog,
}

impl Link {
    /// Returns the link, and the future that does its I/O. That future ends with the connection.
    pub(super) async fn log_in(
        login: &RedisConnectionInfo,
        socket: Box<dyn Socket>,
    ) -> RedisResult<(Self, impl Future<Output = ()> + 'static)> {
        let config = AsyncConnectionConfig::new()
            .set_response_timeout(None)
            .set_pipeline_buffer_size(backlog::MAX_COMMANDS);
        let silence = Silence::default();
        let socket = silence.watch(socket);
        let (redis, driver) = MultiplexedConnection::new_with_config(login, socket, config).await?;
        let closed = CancellationToken::new();
        let link = Self { redis, closed: closed.clone(), silence, backlog: Backlog::new() };
        let driver = async move {
            let _guard = closed.drop_guard_ref();
            batched(closed.run_until_cancelled(driver)).await;
        };
        Ok((link, driver))
    }

    /// Sends one of many concurrent commands, whose callers may give up at any time.
    pub(crate) fn send(&self, command: &Cmd) -> impl Future<Output = RedisResult<Value>> {
        self.backlog.send(&self.redis, command)
    }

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
    pub(super) async fn mode(&mut self) -> Option<String> {
        let hello = cmd("HELLO").query_async::<HashMap<String, Value>>(&mut self.redis).await;
        if let Ok(mut facts) = hello {
            return redis::from_redis_value(facts.remove("mode")?).ok();
        }
        let facts: InfoDict = cmd("INFO").query_async(&mut self.redis).await.ok()?;
        facts.get("redis_mode")
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.closed.cancel();
    }
}

/// Runs a connection's `driver`, which first lets the other ready tasks run whenever it is woken.
///
/// tokio runs a woken task next, so the driver would otherwise make a system call for nearly every
/// command. This way, the commands of all those tasks leave in one write.
async fn batched(driver: impl Future) {
    let mut driver = pin!(driver);
    let mut has_yielded = false;
    poll_fn(|cx| {
        if has_yielded {
            has_yielded = false;
            return driver.as_mut().poll(cx);
        }
        has_yielded = true;
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
