//! A borrowed connection, and how it is reset and returned to the pool.

use std::{
    fmt,
    ops::{Deref, DerefMut},
};

use igo_core::{
    __private::{PoolInternals, discard},
    pool::{Pool, Pooled},
};
use tokio::time::timeout;
use tokio_postgres::{Client, error::SqlState};
use tracing::Span;

use crate::{
    Error, Params,
    error::{Caller, explain},
    session::{Manager, Outcome, Session, may_change_session},
    span,
    url::Host,
};

/// A connection borrowed from the pool. It dereferences to a [`tokio_postgres::Client`], and
/// returns to the pool when it is dropped.
///
/// Before anybody else gets it, an open transaction is rolled back, and settings, advisory locks,
/// cursors, temporary tables and `LISTEN`s are dropped.
pub struct Connection {
    pooled: Option<Pooled<Manager>>,
    /// Whether the session must be reset before it is reused. A reset costs a round trip, so igo's
    /// own query methods clear this flag when they have left the session unchanged.
    pub(crate) dirty: bool,
    /// Whether the server has refused a write as read-only. That need not mean a failover, because
    /// the caller may have made the session read-only.
    write_was_refused: bool,
    /// Whether dropping this closes the connection.
    is_for_one_use: bool,
}

impl Connection {
    pub(crate) fn new(pooled: Pooled<Manager>) -> Self {
        Self { pooled: Some(pooled), dirty: true, write_was_refused: false, is_for_one_use: false }
    }

    /// Runs one statement outside a transaction, and returns the connection to the pool.
    pub(crate) async fn run_alone<T: Outcome>(
        mut self,
        sql: &str,
        params: Params<'_>,
        span: &Span,
        caller: Caller,
    ) -> Result<T, Error> {
        span::runs_on(span, self.pool(), self.host());
        let outcome = self.run(caller, true, async |session| session.run(sql, params).await).await;
        self.dirty = outcome.is_err() || may_change_session(sql);
        outcome
    }

    /// Runs `work`, limited by `query_timeout`. `is_plain` means that the caller has not changed
    /// the session, so a read-only error comes from the server's state and not from the caller's
    /// settings.
    pub(crate) async fn run<T>(
        &mut self,
        caller: Caller,
        is_plain: bool,
        work: impl AsyncFnOnce(&mut Session) -> Result<T, tokio_postgres::Error>,
    ) -> Result<T, Error> {
        let pooled = self.pooled.as_mut().expect("present until the drop");
        let limit = pooled.pool().manager().settings.queries.query_timeout;
        // The timeout is boxed so that it does not enlarge the future for pools without one.
        let outcome = if limit.is_zero() {
            Ok(work(pooled).await)
        } else {
            Box::pin(timeout(limit, work(pooled))).await
        };
        let pool = pooled.pool();
        let error = match outcome {
            Ok(Ok(outcome)) => return Ok(outcome),
            Ok(Err(error)) => error,
            Err(_) => return Err(Error::TimedOut { pool: pool.label().into(), limit, caller }),
        };
        if error.code() == Some(&SqlState::READ_ONLY_SQL_TRANSACTION) {
            self.write_was_refused = true;
        }
        if is_plain && self.write_was_refused {
            Manager::leave_read_only_server(pool);
        }
        // If closing the pool interrupted the statement, report `Closed`, which is also what every
        // later statement gets.
        let is_interrupted = error.is_closed() || error.code() == Some(&SqlState::QUERY_CANCELED);
        if is_interrupted && pool.is_closed() {
            return Err(Error::Closed { pool: pool.label().into() });
        }
        log_failure(pool, caller, &error);
        Err(Error::Postgres(error))
    }

    pub(crate) fn pool(&self) -> &Pool<Manager> {
        self.pooled.as_ref().expect("present until the drop").pool()
    }

    pub(crate) fn session(&mut self) -> &mut Session {
        self.pooled.as_mut().expect("present until the drop")
    }

    pub(crate) fn host(&self) -> &Host {
        &self.pooled.as_ref().expect("present until the drop").host
    }

    /// Has the drop close the connection, and cancel what still runs on it.
    pub(crate) fn for_one_use(mut self) -> Self {
        self.is_for_one_use = true;
        self
    }
}

/// Logs the source line of a statement that has failed.
///
/// An error of class 42 means that the statement is wrong whatever its parameters are, so it is a
/// warning. Other errors are often expected, and a client could cause them at will. A side pool's
/// plugin reports its own errors.
#[cold]
fn log_failure(pool: &Pool<Manager>, caller: Caller, error: &tokio_postgres::Error) {
    let is_wrong_statement = error.code().is_some_and(|code| code.code().starts_with("42"));
    let describe = || {
        let place = format!("{}:{}", caller.file(), caller.line());
        format!("a statement on {} failed at {place}: {}", pool.label(), explain(error))
    };
    if is_wrong_statement && !pool.manager().is_side_pool {
        tracing::warn!(target: "igo", "{}", describe());
    } else {
        tracing::debug!(target: "igo", "{}", describe());
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let Some(pooled) = self.pooled.take() else { return };
        if self.is_for_one_use {
            discard(pooled);
            return;
        }
        if !self.dirty {
            return;
        }
        let pool = pooled.pool().clone();
        let wants_writes = self.write_was_refused || pool.manager().has_been_writable();
        pooled.return_after(move |session| {
            Box::pin(async move {
                let Ok(is_read_only) = session.reset().await else { return false };
                // This detects a failover when the borrower used the client directly, so that igo
                // never saw its errors.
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
