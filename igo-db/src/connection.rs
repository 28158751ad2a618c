//! A borrowed connection, and its way back to the pool.

use std::{
    fmt,
    ops::{Deref, DerefMut},
};

use igo_core::pool::Pooled;
use tokio_postgres::{Client, error::SqlState};

use crate::{
    Error, Params,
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
}

impl Connection {
    pub(crate) fn new(pooled: Pooled<Manager>) -> Self {
        Self { pooled: Some(pooled), dirty: true }
    }

    pub(crate) fn session(&mut self) -> &mut Session {
        self.pooled.as_mut().expect("present until the drop")
    }

    /// Runs one statement outside a transaction, and gives the connection back.
    pub(crate) async fn run_alone<T: Outcome>(
        mut self,
        sql: &str,
        params: Params<'_>,
    ) -> Result<T, Error> {
        let outcome = self.session().run(sql, params).await;
        self.dirty = outcome.is_err() || may_change_session(sql);
        outcome.map_err(|error| self.blame(error))
    }

    /// A statement that the close has cancelled fails as every later one will.
    pub(crate) fn blame(&self, error: tokio_postgres::Error) -> Error {
        let cut = error.is_closed() || error.code() == Some(&SqlState::QUERY_CANCELED);
        match self.pooled.as_ref().map(Pooled::pool) {
            Some(pool) if cut && pool.is_closed() => Error::Closed { pool: pool.label().into() },
            _ => Error::Postgres(error),
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if let Some(pooled) = self.pooled.take().filter(|_| self.dirty) {
            pooled.return_after(|session| Box::pin(session.reset()));
        }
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
        &mut self.session().client
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Connection").field(&self.pooled).finish()
    }
}
