//! A transaction that owns its connection.

use std::{mem, panic::Location, time::Duration};

use futures_util::{FutureExt, TryFutureExt};
use tokio_postgres::Row;

use crate::{
    Connection, Error, Params,
    commit_hooks::CommitHooks,
    error::{Caller, at_most_one, exactly_one},
    session::{Outcome, Session, may_change_session},
    span,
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
    state: State,
    changed_session: bool,
    pub(crate) commit_hooks: CommitHooks,
}

#[derive(Debug)]
enum State {
    Open(Connection),
    /// A statement timed out. It might still have succeeded, so the connection was closed to end
    /// the transaction.
    TimedOut {
        pool: String,
        limit: Duration,
        caller: Caller,
    },
}

impl Transaction {
    pub(crate) async fn begin(connection: Connection, caller: Caller) -> Result<Self, Error> {
        let mut transaction = Self {
            state: State::Open(connection),
            changed_session: false,
            commit_hooks: CommitHooks::default(),
        };
        transaction.run("BEGIN", caller, async |session| session.begin().await).await?;
        Ok(transaction)
    }

    /// Runs one statement and returns its rows.
    #[track_caller]
    pub fn query(
        &mut self,
        sql: &str,
        params: Params<'_>,
    ) -> impl Future<Output = Result<Vec<Row>, Error>> + Send {
        self.statement(sql, params, Location::caller())
    }

    /// Runs one statement that returns exactly one row.
    #[track_caller]
    pub fn query_one(
        &mut self,
        sql: &str,
        params: Params<'_>,
    ) -> impl Future<Output = Result<Row, Error>> + Send {
        self.query(sql, params).map(|rows| exactly_one(rows?))
    }

    /// Runs one statement that returns one row or none.
    #[track_caller]
    pub fn query_opt(
        &mut self,
        sql: &str,
        params: Params<'_>,
    ) -> impl Future<Output = Result<Option<Row>, Error>> + Send {
        self.query(sql, params).map(|rows| at_most_one(rows?))
    }

    /// Runs one statement and returns the number of rows that it changed.
    #[track_caller]
    pub fn execute(
        &mut self,
        sql: &str,
        params: Params<'_>,
    ) -> impl Future<Output = Result<u64, Error>> + Send {
        self.statement(sql, params, Location::caller())
    }

    /// Commits. Fails if an earlier statement has failed, since the server then rolls back.
    #[track_caller]
    pub fn commit(mut self) -> impl Future<Output = Result<(), Error>> + Send {
        let hooks = mem::take(&mut self.commit_hooks);
        // A bare COMMIT of a failed transaction would report success.
        self.end("SELECT 1; COMMIT", Location::caller()).map_ok(|()| hooks.call())
    }

    /// Rolls back, and waits until the rollback is complete.
    #[track_caller]
    pub fn rollback(self) -> impl Future<Output = Result<(), Error>> + Send {
        let caller = Location::caller();
        async move {
            match self.state {
                State::Open(_) => self.end("ROLLBACK", caller).await,
                State::TimedOut { .. } => Ok(()),
            }
        }
    }

    async fn statement<T: Outcome>(
        &mut self,
        sql: &str,
        params: Params<'_>,
        caller: Caller,
    ) -> Result<T, Error> {
        if may_change_session(sql) {
            self.changed_session = true;
        }
        self.run(sql, caller, async |session| session.run_in_transaction(sql, params).await).await
    }

    async fn end(mut self, sql: &str, caller: Caller) -> Result<(), Error> {
        self.run(last_word(sql), caller, async |session| session.end(sql).await).await?;
        if let State::Open(connection) = &mut self.state {
            connection.dirty = self.changed_session;
        }
        Ok(())
    }

    pub(crate) async fn command(&mut self, sql: &str, caller: Caller) -> Result<(), Error> {
        self.run(last_word(sql), caller, async |session| session.client.batch_execute(sql).await)
            .await
    }

    async fn run<T>(
        &mut self,
        shown: &str,
        caller: Caller,
        work: impl AsyncFnOnce(&mut Session) -> Result<T, tokio_postgres::Error>,
    ) -> Result<T, Error> {
        let outcome = match &mut self.state {
            State::Open(connection) => {
                let span = span::begin(connection.pool(), shown);
                span::runs_on(&span, connection.pool(), connection.host());
                let outcome = connection.run(caller, !self.changed_session, work).await;
                span::end(&span, &outcome, caller);
                outcome
            }
            State::TimedOut { pool, limit, caller } => {
                return Err(Error::TimedOut { pool: pool.clone(), limit: *limit, caller });
            }
        };
        if let Err(Error::TimedOut { pool, limit, caller }) = &outcome {
            let timed_out = State::TimedOut { pool: pool.clone(), limit: *limit, caller };
            if let State::Open(connection) = mem::replace(&mut self.state, timed_out) {
                drop(connection.for_one_use());
            }
        }
        outcome
    }
}

/// What a span shows of one of igo's own commands.
fn last_word(sql: &str) -> &str {
    sql.rsplit(' ').next().unwrap_or(sql)
}
