//! `LISTEN` subscriptions, each on a dedicated connection.

use std::sync::Arc;

use futures_util::{Stream, stream};
use igo_core::{
    __private::PoolInternals,
    anyhow::ensure,
    pool::{Pool, Subscription},
};
use tokio::sync::mpsc;

use crate::{Db, Error, error::explained, session::Manager};

impl Db {
    /// Subscribes to the payloads that are sent to `channel` from now on, with `pg_notify` or
    /// `NOTIFY`.
    ///
    /// As in `pg_notify`, the channel name is case-sensitive and has at most 63 bytes. The
    /// subscription reconnects automatically, reports when notifications may have been missed, and
    /// ends when the drain begins. It receives nothing through PgBouncer in transaction mode.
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
    let listen = format!("LISTEN \"{}\"", channel.replace('"', "\"\""));
    session.client.batch_execute(&listen).await.map_err(explained)?;
    Ok(stream::poll_fn(move |cx| {
        // The stream owns the session, which would otherwise close.
        let _ = &session;
        payloads.poll_recv(cx)
    }))
}
