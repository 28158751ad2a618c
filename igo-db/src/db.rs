//! The handle to one named database.

use std::panic::Location;

use futures_util::{FutureExt, TryFutureExt};
use igo_core::{__private::PoolInternals, App, pool::Pool};
use tokio_postgres::Row;

use crate::{
    Connection, Error, Isolation, Params, Transaction,
    error::{at_most_one, exactly_one},
    session::{Manager, Outcome},
    span,
};

/// A pool of connections to one PostgreSQL database: the plugin `db_<name>`. Cheap to clone.
///
/// Dropping a query's future gives the statement 500 ms to finish, and then cancels it on the
/// server. Either way it may have taken effect.
#[derive(Debug, Clone)]
pub struct Db {
    pub(crate) pool: Pool<Manager>,
}

impl Db {
    /// Adds a second pool of up to `max_size` connections to the same database, for a plugin's own
    /// statements. They then go on when the app's requests have borrowed every connection.
    ///
    /// `kind` takes the place of `Db` in the pool's names: with `Outbox`, the side pool of `main` is
    /// the plugin `outbox_main`, and messages call it `Outbox 'main'`. It has the other settings of
    /// this pool, connects when it is first used, and its statements are not traced.
    ///
    /// ```no_run
    /// # async fn open(app: &mut igo_core::App, db: igo_db::Db) -> igo_core::Result {
    /// let own = db.side_pool(app, "Outbox", 2)?;
    /// own.execute("delete from outbox where sent", &[]).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Fails if `max_size` is zero, or if `kind` has anything but letters, digits and `_`.
    pub fn side_pool(&self, app: &mut App, kind: &str, max_size: u32) -> igo_core::Result<Self> {
        let settings = &self.pool.manager().settings;
        let manager = Manager::from_settings(app, settings)?;
        let options = settings.side_pool_options(kind, max_size);
        let pool = Pool::detached(app, options, |sockets| manager(sockets).for_side_pool())?;
        app.add(pool.clone());
        Ok(Self { pool })
    }

    /// Runs one statement and returns its rows.
    #[track_caller]
    pub fn query(
        &self,
        sql: &str,
        params: Params<'_>,
    ) -> impl Future<Output = Result<Vec<Row>, Error>> + Send {
        self.run(sql, params)
    }

    /// Runs one statement that returns exactly one row.
    #[track_caller]
    pub fn query_one(
        &self,
        sql: &str,
        params: Params<'_>,
    ) -> impl Future<Output = Result<Row, Error>> + Send {
        self.run(sql, params).map(|rows| exactly_one(rows?))
    }

    /// Runs one statement that returns one row or none.
    #[track_caller]
    pub fn query_opt(
        &self,
        sql: &str,
        params: Params<'_>,
    ) -> impl Future<Output = Result<Option<Row>, Error>> + Send {
        self.run(sql, params).map(|rows| at_most_one(rows?))
    }

    /// Runs one statement and returns the number of rows that it changed.
    #[track_caller]
    pub fn execute(
        &self,
        sql: &str,
        params: Params<'_>,
    ) -> impl Future<Output = Result<u64, Error>> + Send {
        self.run(sql, params)
    }

    /// Begins a transaction, which rolls back unless it is committed. It has the server's default
    /// isolation level.
    ///
    /// This does not wait for the server's answer. If the server cannot begin the transaction, its
    /// first statement fails.
    #[track_caller]
    pub fn transaction(&self) -> impl Future<Output = Result<Transaction, Error>> + Send {
        let caller = Location::caller();
        self.connection().and_then(move |connection| Transaction::begin(connection, None, caller))
    }

    /// Like [`transaction`](Self::transaction), with this isolation level.
    #[track_caller]
    pub fn transaction_with(
        &self,
        isolation: Isolation,
    ) -> impl Future<Output = Result<Transaction, Error>> + Send {
        let caller = Location::caller();
        let begin = move |connection| Transaction::begin(connection, Some(isolation), caller);
        self.connection().and_then(begin)
    }

    /// Borrows a connection, for the other features of tokio-postgres, such as `COPY` and scripts.
    /// `query_timeout` does not apply to it.
    #[track_caller]
    pub fn connection(&self) -> impl Future<Output = Result<Connection, Error>> + Send {
        self.pool.get().map(|pooled| Ok(Connection::new(pooled?)))
    }

    /// A pool for another database on the same server. It is no plugin, so dropping it closes it.
    pub(crate) fn on_database(&self, database: &str) -> Self {
        self.sibling(Some(database))
    }

    /// The same for this database.
    pub(crate) fn on_same_database(&self) -> Self {
        self.sibling(None)
    }

    fn sibling(&self, database: Option<&str>) -> Self {
        let manager = self.pool.manager();
        Self { pool: self.pool.sibling(|sockets| manager.sibling(database, sockets)) }
    }

    pub(crate) fn label(&self) -> &str {
        self.pool.label()
    }

    #[track_caller]
    fn run<T: Outcome>(
        &self,
        sql: &str,
        params: Params<'_>,
    ) -> impl Future<Output = Result<T, Error>> + Send {
        let caller = Location::caller();
        let connection = self.connection();
        async move {
            // The span is never entered, because nothing that is called below should appear in a
            // trace. It ends when it is dropped.
            let span = span::begin(&self.pool, sql);
            let outcome = match connection.await {
                Ok(connection) => connection.run_alone(sql, params, &span, caller).await,
                Err(error) => Err(error),
            };
            span::end(&span, &outcome, caller);
            outcome
        }
    }
}
