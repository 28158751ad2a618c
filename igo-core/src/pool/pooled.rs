//! A borrowed connection.

use std::{
    fmt,
    ops::{Deref, DerefMut},
    time::Duration,
};

use bb8::ManageConnection;
use futures_util::future::BoxFuture;
use tokio::time::{Instant, timeout};

use super::{
    Pool,
    stock::{Entry, Loan},
};
use crate::{Stage, isolation::unless};

/// How long `return_after` waits for the clean-up. Most abandoned work finishes in this time, so
/// overload does not cause a storm of reconnects.
pub(super) const CLEANUP_TIMEOUT: Duration = Duration::from_millis(500);

/// A borrowed connection, which goes back to its [`Pool`] when dropped.
pub struct Pooled<M: ManageConnection> {
    pool: Pool<M>,
    /// Present until the drop.
    entry: Option<Entry<M::Connection>>,
    loan: Loan,
    /// Whether dropping this closes the connection instead of returning it to the pool.
    pub(super) should_discard: bool,
}

impl<M: ManageConnection> Pooled<M> {
    pub(super) fn new(pool: Pool<M>, entry: Entry<M::Connection>, loan: Loan) -> Self {
        Self { pool, entry: Some(entry), loan, should_discard: false }
    }

    /// Runs `clean` in the background, and returns the connection to the pool if it resolves to
    /// `true`.
    ///
    /// The connection is dropped instead if that takes more than 500 ms, or the drain is over.
    pub fn return_after(
        mut self,
        clean: impl FnOnce(&mut M::Connection) -> BoxFuture<'_, bool> + Send + 'static,
    ) {
        self.should_discard = true;
        let app = self.pool.shared.app.clone();
        app.life.runtime().clone().spawn(async move {
            let cleaning = timeout(CLEANUP_TIMEOUT, clean(&mut self));
            let cleaned = unless(app.reached(Stage::Closing), cleaning).await;
            self.should_discard = cleaned != Some(Ok(true));
            drop(self);
        });
    }

    /// The pool that this was borrowed from.
    pub fn pool(&self) -> &Pool<M> {
        &self.pool
    }
}

/// Closes a borrowed connection, which makes room for a new one.
pub fn discard<M: ManageConnection>(mut connection: Pooled<M>) {
    connection.should_discard = true;
}

impl<M: ManageConnection> Pool<M> {
    /// Ends a loan, and keeps its connection unless that is too old or has been retired.
    pub(super) fn take_back(&self, entry: Option<Entry<M::Connection>>, loan: Loan) {
        let now = Instant::now();
        let entry = entry.filter(|entry| !entry.has_expired(now));
        let mut stock = self.shared.stock.lock();
        stock.end_loan(loan);
        let refused = entry.and_then(|entry| stock.put_idle(entry, now));
        let is_awaited = stock.waiting > 0 || stock.is_closed;
        drop(stock);
        drop(refused);
        if is_awaited {
            self.shared.changed.notify_waiters();
        }
    }
}

impl<M: ManageConnection> Drop for Pooled<M> {
    fn drop(&mut self) {
        let is_sound = |entry: &mut Entry<_>| {
            !self.should_discard && !self.pool.shared.manager.has_broken(&mut entry.connection)
        };
        let sound = self.entry.take_if(is_sound);
        self.entry = None;
        self.pool.take_back(sound, self.loan);
        // Release the permit last, so that the next borrower finds the connection in the pool.
        self.pool.shared.permits.add_permits(1);
    }
}

impl<M: ManageConnection> Deref for Pooled<M> {
    type Target = M::Connection;

    fn deref(&self) -> &Self::Target {
        &self.entry.as_ref().expect("present until the drop").connection
    }
}

impl<M: ManageConnection> DerefMut for Pooled<M> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.entry.as_mut().expect("present until the drop").connection
    }
}

impl<M: ManageConnection> fmt::Debug for Pooled<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pooled").field(&self.pool.label()).finish()
    }
}
