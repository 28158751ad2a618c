//! `LISTEN` subscriptions, each on a dedicated connection.

use std::{sync::Arc, time::Duration};

use futures_util::{Stream, stream};
use igo_core::{
    __private::PoolInternals,
    anyhow::ensure,
    pool::{Pool, Subscription},
};
use tokio::{sync::mpsc, time::timeout};
use tokio_postgres::Client;

use crate::{
    Db, Error,
    error::explained,
    session::{Manager, last_value},
};

/// How often a new connection is asked for its server process, to find out whether it has its own.
const SHARING_PROBES: usize = 4;
/// How long those probes may take. They need one of the pool's connections, and all may be in use.
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);

impl Db {
    /// Subscribes to the payloads that are sent to `channel` from now on, with `pg_notify` or
    /// `NOTIFY`.
    ///
    /// As in `pg_notify`, the channel name is case-sensitive and has at most 63 bytes. The
    /// subscription reconnects automatically, reports when notifications may have been missed, and
    /// ends when the drain begins. Through PgBouncer in transaction mode it receives nothing, and
    /// the log says so.
    pub async fn listen(&self, channel: &str) -> Result<Subscription<String>, Error> {
        let pool = &self.pool;
        let channel = Arc::<str>::from(channel);
        if pool.is_closed() {
            return Err(Error::Closed { pool: self.label().into() });
        }
        let first = connect(pool.clone(), channel.clone()).await.map_err(|cause| {
            Error::Unavailable { pool: self.label().into(), reason: format!("{cause:#}") }
        })?;
        Ok(pool.subscription(Some(first), move |pool| connect(pool, channel.clone())))
    }
}

async fn connect(
    pool: Pool<Manager>,
    channel: Arc<str>,
) -> igo_core::Result<impl Stream<Item = String>> {
    // `LISTEN` would silently truncate a longer name, and `pg_notify` rejects one.
    ensure!((1..=63).contains(&channel.len()), "a channel's name must have 1 to 63 bytes");
    let (listener, mut payloads) = mpsc::unbounded_channel();
    let session = Box::pin(pool.manager().open(Some(&listener))).await?;
    // A subscription on a shared connection would outlive this one, and reach other clients.
    if let Ok(Ok(true)) = timeout(PROBE_TIMEOUT, is_shared(&session.client, &pool)).await {
        tracing::info!(
            target: "igo",
            "{} does not listen on {channel:?}, since a pooler shares its server connections",
            pool.label(),
        );
    } else {
        let listen = format!("LISTEN \"{}\"", channel.replace('"', "\"\""));
        session.client.batch_execute(&listen).await.map_err(explained)?;
    }
    Ok(stream::poll_fn(move |cx| {
        // The stream owns the session, which would otherwise close.
        let _ = &session;
        payloads.poll_recv(cx)
    }))
}

/// Whether `client` goes through a pooler that lends server connections by transaction. Its server
/// process then changes, or also answers another client.
async fn is_shared(client: &Client, pool: &Pool<Manager>) -> igo_core::Result<bool> {
    let first = server_process(client).await?;
    let other = pool.get().await?;
    for _ in 0..SHARING_PROBES {
        if server_process(&other.client).await? == first || server_process(client).await? != first {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn server_process(client: &Client) -> igo_core::Result<Option<String>> {
    let answers = client.simple_query("SELECT pg_backend_pid()").await?;
    Ok(last_value(&answers).map(str::to_owned))
}
