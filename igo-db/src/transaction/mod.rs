//! A transaction that owns its connection.

mod commit_hooks;
mod isolation;
mod progress;
mod savepoint;

use std::{mem, panic::Location, time::Duration};

use futures_util::{FutureExt, TryStreamExt};
use igo_core::__private::PoolInternals;
use tokio_postgres::Row;

use self::{commit_hooks::CommitHooks, progress::Progress};
pub use self::{isolation::Isolation, savepoint::Savepoint};
use crate::{
    Connection, Error, Params,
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
    /// How many savepoints it has set.
    savepoints: u64,
    pub(crate) commit_hooks: CommitHooks,
}

#[derive(Debug)]
enum State {
    Open(Connection, Progress),
    /// A statement timed out. It might still have succeeded, so the connection was closed to end
    /// the transaction.
    TimedOut {
        pool: String,
        limit: Duration,
        caller: Caller,
    },
}

impl Transaction {
    pub(crate) async fn begin(
        mut connection: Connection,
        isolation: Option<Isolation>,
        caller: Caller,
    ) -> Result<Self, Error> {
        let begin = async |session: &mut Session| Progress::begin(session, isolation);
        let progress = traced(&mut connection, "BEGIN", caller, true, begin).await?;
        let state = State::Open(connection, progress);
        Ok(Self { state, savepoints: 0, commit_hooks: CommitHooks::default() })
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

    /// Begins a part of the transaction that can be rolled back without the rest.
    #[track_caller]
    pub fn savepoint(&mut self) -> impl Future<Output = Result<Savepoint<'_>, Error>> + Send {
        Savepoint::set(self, Location::caller())
    }

    /// Has [`commit`](Self::commit) run `work` once the transaction has committed. It never runs if
    /// the transaction is rolled back, or the [`Savepoint`] in which it was added.
    ///
    /// Several pieces of work run one after the other, when the connection is back in the pool. A
    /// panic in one of them stops neither the others nor the commit. The work is lost if the process
    /// dies first, so enqueue a job for what must happen.
    ///
    /// ```no_run
    /// # async fn invalidate(key: &str) {}
    /// # async fn reprice(db: igo_db::Db) -> Result<(), igo_db::Error> {
    /// let mut tx = db.transaction().await?;
    /// tx.execute("update items set cents = 999 where id = 7", &[]).await?;
    /// tx.after_commit(async { invalidate("price:7").await });
    /// tx.commit().await
    /// # }
    /// ```
    pub fn after_commit(&mut self, work: impl Future<Output = ()> + Send + 'static) {
        self.commit_hooks.add_work(work);
    }

    /// Commits, and then runs the work of [`after_commit`](Self::after_commit). Fails if an earlier
    /// statement has failed, since the server then rolls back.
    ///
    /// # Cancel safety
    ///
    /// Once the future has been polled, the transaction may commit even if the future is dropped.
    /// Its work then still runs, and a drain waits for it.
    #[track_caller]
    pub fn commit(self) -> impl Future<Output = Result<(), Error>> + Send {
        let caller = Location::caller();
        async move {
            let pool = match &self.state {
                State::Open(connection, _) if self.commit_hooks.has_work() => {
                    connection.pool().clone()
                }
                _ => return self.commit_and_run_hooks(caller).await,
            };
            let committing = self.commit_and_run_hooks(caller).boxed();
            let task = pool.spawn_tracked("the work after a commit", caller, committing);
            // The task is lost only with the app's runtime.
            task.await.unwrap_or_else(|_| Err(Error::Closed { pool: pool.label().into() }))
        }
    }

    /// Rolls back, and waits until the rollback is complete.
    #[track_caller]
    pub fn rollback(mut self) -> impl Future<Output = Result<(), Error>> + Send {
        let caller = Location::caller();
        async move {
            match &self.state {
                State::Open(_, progress) if !progress.has_failed_to_begin() => {
                    self.run("ROLLBACK", caller, Progress::rollback).await?;
                    self.return_connection();
                    Ok(())
                }
                _ => Ok(()),
            }
        }
    }

    async fn commit_and_run_hooks(mut self, caller: Caller) -> Result<(), Error> {
        self.run("COMMIT", caller, Progress::commit).await?;
        let hooks = mem::take(&mut self.commit_hooks);
        self.return_connection();
        hooks.run().await;
        Ok(())
    }

    /// Returns the connection of a transaction that has ended, without a reset if it needs none.
    fn return_connection(self) {
        if let State::Open(mut connection, progress) = self.state {
            connection.dirty = progress.changed_session;
        }
    }

    async fn statement<T: Outcome>(
        &mut self,
        sql: &str,
        params: Params<'_>,
        caller: Caller,
    ) -> Result<T, Error> {
        if may_change_session(sql)
            && let State::Open(_, progress) = &mut self.state
        {
            progress.changed_session = true;
        }
        self.run(sql, caller, async |progress, session| {
            progress.statement(session, sql, params).await
        })
        .await
    }

    /// Runs one of igo's own commands, which a span shows as `shown`.
    pub(crate) async fn command(
        &mut self,
        shown: &str,
        sql: &str,
        caller: Caller,
    ) -> Result<(), Error> {
        self.run(shown, caller, async |progress, session| progress.command(session, sql).await)
            .await
    }

    async fn roll_back_part(&mut self, sql: &str, caller: Caller) -> Result<(), Error> {
        self.run("ROLLBACK TO SAVEPOINT", caller, async |progress, session| {
            progress.roll_back_part(session, sql)?.try_for_each(async |_| Ok(())).await
        })
        .await
    }

    fn roll_back_part_without_waiting(&mut self, sql: &str) {
        if let State::Open(connection, progress) = &mut self.state {
            // If this fails, the connection is closed or the transaction aborted. Either way, the
            // commit fails.
            let _ = progress.roll_back_part(connection.session(), sql);
        }
    }

    async fn run<T>(
        &mut self,
        shown: &str,
        caller: Caller,
        work: impl AsyncFnOnce(&mut Progress, &mut Session) -> Result<T, tokio_postgres::Error>,
    ) -> Result<T, Error> {
        let outcome = match &mut self.state {
            State::Open(connection, progress) if progress.has_failed_to_begin() => {
                let pool = connection.pool().label().into();
                let reason = "the transaction has failed to begin".into();
                return Err(Error::Unavailable { pool, reason });
            }
            State::Open(connection, progress) => {
                let is_plain = !progress.changed_session;
                let work = async |session: &mut Session| work(progress, session).await;
                traced(connection, shown, caller, is_plain, work).await
            }
            State::TimedOut { pool, limit, caller } => {
                return Err(Error::TimedOut { pool: pool.clone(), limit: *limit, caller });
            }
        };
        if let Err(Error::TimedOut { pool, limit, caller }) = &outcome {
            let timed_out = State::TimedOut { pool: pool.clone(), limit: *limit, caller };
            if let State::Open(connection, _) = mem::replace(&mut self.state, timed_out) {
                drop(connection.for_one_use());
            }
        }
        outcome
    }
}

/// Runs `work` as [`Connection::run`] does, in a span that shows it as the statement `shown`.
async fn traced<T>(
    connection: &mut Connection,
    shown: &str,
    caller: Caller,
    is_plain: bool,
    work: impl AsyncFnOnce(&mut Session) -> Result<T, tokio_postgres::Error>,
) -> Result<T, Error> {
    let span = span::begin(connection.pool(), shown);
    span::runs_on(&span, connection.pool(), connection.host());
    let outcome = connection.run(caller, is_plain, work).await;
    span::end(&span, &outcome, caller);
    outcome
}
