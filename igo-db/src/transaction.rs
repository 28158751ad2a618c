//! A transaction that owns its connection.

use tokio_postgres::Row;

use crate::{
    Connection, Error, Params,
    error::{at_most_one, exactly_one},
    session::{Outcome, may_change_session},
};

/// An open transaction, from [`Db::transaction`](crate::Db::transaction). Dropping it rolls back.
///
/// ```no_run
/// # async fn transfer(db: igo_db::Db) -> Result<(), igo_db::Error> {
/// let mut tx = db.transaction().await?;
/// tx.execute("update accounts set cents = cents - 100 where id = $1", &[&1]).await?;
/// tx.execute("update accounts set cents = cents + 100 where id = $1", &[&2]).await?;
/// tx.commit().await
/// # }
/// ```
#[derive(Debug)]
#[must_use = "a transaction rolls back unless it is committed"]
pub struct Transaction {
    connection: Connection,
    changed_session: bool,
}

impl Transaction {
    pub(crate) async fn begin(connection: Connection) -> Result<Self, Error> {
        connection.batch_execute("BEGIN").await.map_err(|error| connection.blame(error))?;
        Ok(Self { connection, changed_session: false })
    }

    /// Runs one statement and gives its rows.
    pub async fn query(&mut self, sql: &str, params: Params<'_>) -> Result<Vec<Row>, Error> {
        self.run(sql, params).await
    }

    /// Runs one statement that gives exactly one row.
    pub async fn query_one(&mut self, sql: &str, params: Params<'_>) -> Result<Row, Error> {
        exactly_one(self.run(sql, params).await?)
    }

    /// Runs one statement that gives one row or none.
    pub async fn query_opt(&mut self, sql: &str, params: Params<'_>) -> Result<Option<Row>, Error> {
        at_most_one(self.run(sql, params).await?)
    }

    /// Runs one statement and gives the number of rows that it changed.
    pub async fn execute(&mut self, sql: &str, params: Params<'_>) -> Result<u64, Error> {
        self.run(sql, params).await
    }

    /// Commits. Fails if an earlier statement has failed, since the server then rolls back.
    pub async fn commit(self) -> Result<(), Error> {
        // A bare COMMIT of a failed transaction would report success.
        self.end("SELECT 1; COMMIT").await
    }

    /// Rolls back, and waits for that.
    pub async fn rollback(self) -> Result<(), Error> {
        self.end("ROLLBACK").await
    }

    async fn run<T: Outcome>(&mut self, sql: &str, params: Params<'_>) -> Result<T, Error> {
        self.changed_session |= may_change_session(sql);
        let outcome = self.connection.session().run_in_transaction(sql, params).await;
        outcome.map_err(|error| self.connection.blame(error))
    }

    async fn end(mut self, sql: &str) -> Result<(), Error> {
        self.connection.batch_execute(sql).await.map_err(|error| self.connection.blame(error))?;
        self.connection.dirty = self.changed_session;
        Ok(())
    }
}
