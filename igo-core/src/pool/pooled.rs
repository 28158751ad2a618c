//! A borrowed connection.

use std::{
    fmt,
    ops::{Deref, DerefMut},
    time::Duration,
};

use bb8::{ManageConnection, PooledConnection};
use futures_util::future::BoxFuture;
use tokio::{sync::OwnedSemaphorePermit, time::timeout};

use super::{Pool, gate::Gated};
use crate::{
    Stage,
    work::{Ticket, unless},
};

/// Long enough for most abandoned work to finish, so that overload makes no storm of reconnects.
const GRACE: Duration = Duration::from_millis(500);

/// A borrowed connection, which goes back to its [`Pool`] when dropped.
pub struct Pooled<M: ManageConnection> {
    // Dropped in this order: the next borrower's turn comes when the connection is back.
    connection: PooledConnection<'static, Gated<M>>,
    _turn: OwnedSemaphorePermit,
    _ticket: Ticket,
    pool: Pool<M>,
}

impl<M: ManageConnection> Pooled<M> {
    pub(super) fn new(
        pool: Pool<M>,
        connection: PooledConnection<'static, Gated<M>>,
        turn: OwnedSemaphorePermit,
        ticket: Ticket,
    ) -> Self {
        Self { connection, _turn: turn, _ticket: ticket, pool }
    }

    /// Gives the connection back once `clean` has resolved to true, in the background.
    ///
    /// The connection is dropped instead if that takes more than 500 ms, or the drain is over.
    pub fn return_after(
        mut self,
        clean: impl FnOnce(&mut M::Connection) -> BoxFuture<'_, bool> + Send + 'static,
    ) {
        self.connection.discard = true;
        let app = self.pool.0.app.clone();
        app.0.runtime.clone().spawn(async move {
            let cleaning = timeout(GRACE, clean(&mut self.connection.inner));
            let cleaned = unless(app.reached(Stage::Closing), cleaning).await;
            self.connection.discard = cleaned != Some(Ok(true));
        });
    }

    /// The pool that this was borrowed from.
    pub fn pool(&self) -> &Pool<M> {
        &self.pool
    }
}

impl<M: ManageConnection> Deref for Pooled<M> {
    type Target = M::Connection;

    fn deref(&self) -> &Self::Target {
        &self.connection.inner
    }
}

impl<M: ManageConnection> DerefMut for Pooled<M> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.connection.inner
    }
}

impl<M: ManageConnection> fmt::Debug for Pooled<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pooled").field(&self.pool.label()).finish()
    }
}
