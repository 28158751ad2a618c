//! A borrowed connection, and its way back to the pool.

use std::{
    fmt,
    ops::{Deref, DerefMut},
};

use igo_core::pool::{Pool, Pooled};
use tokio::time::timeout;
use tokio_postgres::{Client, error::SqlState};

use crate::{
    Error, Params,
    error::Caller,
    manager::Manager,
    session::{Outcome, Session, may_change_session},
};

/// A borrowed connection: a [`tokio_postgres::Client`], until it is dropped.
///
/// Before anybody else gets it, an open transaction is rolled back, and settings, advisory locks,
/// cursors, temporary tables and `LISTEN`s are dropped.
pub struct Connection {
    pooled: Option<Pooled<Manager>>,
    /// Whether it has to be cleaned. That costs a round trip, so igo's own calls clear this.
    pub(crate) dirty: bool,
    /// A write was refused as read-only, which the caller may have asked for.
    was_refused: bool,
}

impl Connection {
    pub(crate) fn new(pooled: Pooled<Manager>) -> Self {
        Self { pooled: Some(pooled), dirty: true, was_refused: false }
    }

    /// Runs one statement outside a transaction, and gives the connection back.
    pub(crate) async fn run_alone<T: Outcome>(
        mut self,
        sql: &str,
        params: Params<'_>,
        caller: Caller,
    ) -> Result<T, Error> {
        let outcome = self.run(caller, true, async |session| session.run(sql, params).await).await;
        self.dirty = outcome.is_err() || may_change_session(sql);
        outcome
    }

    /// Does `work` within `query_timeout`. `is_plain` says that the caller has not changed the
    /// session, and so has not asked for it to be read-only.
    pub(crate) async fn run<T>(
        &mut self,
        caller: Caller,
        is_plain: bool,
        work: impl AsyncFnOnce(&mut Session) -> Result<T, tokio_postgres::Error>,
    ) -> Result<T, Error> {
        let pooled = self.pooled.as_mut().expect("present until the drop");
        let limit = pooled.pool().manager().query_timeout;
        // Boxed, so that a pool without a time-out does not carry its size.
        let outcome = match limit.is_zero() {
            true => Ok(work(pooled).await),
            false => Box::pin(timeout(limit, work(pooled))).await,
        };
        let pool = pooled.pool();
        let error = match outcome {
            Ok(Ok(outcome)) => return Ok(outcome),
            Ok(Err(error)) => error,
            Err(_) => return Err(Error::TimedOut { pool: pool.label().into(), limit, caller }),
        };
        self.was_refused |= error.code() == Some(&SqlState::READ_ONLY_SQL_TRANSACTION);
        if is_plain && self.was_refused {
            Manager::leave_read_only_server(pool);
        }
        // A statement that the close has cancelled fails as every later one will.
        let is_cut = error.is_closed() || error.code() == Some(&SqlState::QUERY_CANCELED);
        Err(match is_cut && pool.is_closed() {
            true => Error::Closed { pool: pool.label().into() },
            false => Error::at(error, caller),
        })
    }

    pub(crate) fn pool(&self) -> &Pool<Manager> {
        self.pooled.as_ref().expect("present until the drop").pool()
    }

    /// Closes the connection, and cancels what still runs on it.
    pub(crate) fn discard(mut self) {
        if let Some(pooled) = self.pooled.take() {
            pooled.discard();
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let Some(pooled) = self.pooled.take().filter(|_| self.dirty) else { return };
        let pool = pooled.pool().clone();
        let wants_writes = self.was_refused || pool.manager().has_been_writable();
        pooled.return_after(move |session| {
            Box::pin(async move {
                let Ok(is_read_only) = session.reset().await else { return false };
                // This is how a fail-over shows when the borrower's errors did not pass through us.
                if is_read_only && wants_writes {
                    Manager::leave_read_only_server(&pool);
                }
                true
            })
        });
    }
}

impl Deref for Connection {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.pooled.as_ref().expect("present until the drop").client
    }
}

impl DerefMut for Connection {
    fn deref_mut(&mut self) -> &mut Client {
        &mut self.pooled.as_mut().expect("present until the drop").client
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Connection").field(&self.pooled).finish()
    }
}
