//! One session on the server, and the statements that are prepared in it.

use std::{error::Error as _, num::NonZeroUsize};

use futures_util::FutureExt;
use lru::LruCache;
use tokio::sync::oneshot;
use tokio_postgres::{
    Client, Error, RowStream, SimpleQueryMessage, SimpleQueryRow, SimpleQueryStream, Statement,
    error::SqlState,
    types::{Type, WrongType},
};

use super::{Effects, Outcome, STOP_ON_DISCONNECT, effects};
use crate::{Params, sql::has_relative_time, url::Host};

/// Resets the session like `DISCARD ALL`, but keeps the prepared statements. `BEGIN` comes first
/// because a borrower may have opened a transaction that igo does not know of, and `ROLLBACK` outside
/// of one would put a warning in the server's log. The last statement returns whether the server is
/// read-only, and how many prepared statements it has.
const RESET: &str = "BEGIN; ROLLBACK; CLOSE ALL; RESET SESSION AUTHORIZATION; RESET ROLE; \
    RESET ALL; UNLISTEN *; SELECT pg_advisory_unlock_all(); DISCARD TEMP; \
    SELECT pg_is_in_recovery() OR current_setting('default_transaction_read_only')::bool, \
    (SELECT count(*) FROM pg_prepared_statements)";

pub(crate) struct Session {
    pub(crate) client: Client,
    pub(crate) host: Host,
    statements: Option<LruCache<Box<str>, Cached>>,
    is_read_committed_by_default: bool,
    /// Whether igo has begun a transaction and not ended it. This changes when a command is sent,
    /// since the server runs it even if its future is then dropped.
    is_in_transaction: bool,
    stops_on_disconnect: bool,
    /// Dropping this tells the socket's task that nobody is waiting for an answer. It is declared
    /// after `client`, so that it is dropped after it.
    _in_use: oneshot::Sender<()>,
}

/// A statement in the cache.
#[derive(Clone)]
pub(crate) struct Cached {
    pub(crate) statement: Statement,
    /// `None` until the statement has been [examined](Session::examine).
    pub(crate) effects: Option<Effects>,
}

impl Cached {
    /// Whether a schema change can have made this fail, where a newly prepared one would succeed.
    /// The server plans a statement again by itself, unless its columns or its types have changed.
    pub(crate) fn can_be_stale(&self) -> bool {
        !self.statement.columns().is_empty() || !self.statement.params().iter().all(is_built_in)
    }
}

impl Session {
    pub(crate) fn new(
        client: Client,
        host: Host,
        cache_size: Option<NonZeroUsize>,
        in_use: oneshot::Sender<()>,
    ) -> Self {
        let statements = cache_size.map(LruCache::new);
        Self {
            client,
            host,
            statements,
            is_read_committed_by_default: false,
            is_in_transaction: false,
            stops_on_disconnect: false,
            _in_use: in_use,
        }
    }

    /// Sends a command without waiting for its answer, which the caller may drop.
    pub(crate) fn send(&self, sql: &str) -> Result<SimpleQueryStream, Error> {
        let sending = self.client.simple_query_raw(sql);
        sending.now_or_never().expect("tokio-postgres only puts the command in a queue")
    }

    /// Sends `sql`, which begins a transaction.
    pub(crate) fn begin(&mut self, sql: &str) -> Result<SimpleQueryStream, Error> {
        self.is_in_transaction = true;
        self.send(sql)
    }

    /// Ends the transaction with `sql`, whose last statement commits or rolls back.
    pub(crate) async fn end(&mut self, sql: &str) -> Result<(), Error> {
        self.is_in_transaction = false;
        let outcome = self.client.batch_execute(sql).await;
        // A failed transaction refuses an earlier statement, so the last one never runs.
        self.is_in_transaction = outcome.as_ref().is_err_and(is_in_failed_transaction);
        outcome
    }

    /// Has the server stop this session's statement if the process ends, also after a reset. A
    /// server that cannot do so is used all the same.
    pub(super) async fn stop_on_disconnect(&mut self) {
        self.stops_on_disconnect = self.client.batch_execute(STOP_ON_DISCONNECT).await.is_ok();
    }

    /// Runs a statement outside a transaction.
    pub(crate) async fn run<T: Outcome>(
        &mut self,
        sql: &str,
        params: Params<'_>,
    ) -> Result<T, Error> {
        let Some(statements) = &mut self.statements else {
            return Box::pin(self.run_unnamed(sql, params)).await;
        };
        if let Some(Cached { statement, .. }) = statements.get(sql) {
            match bind(&self.client, statement, params).await {
                Ok(rows) => return T::collect(rows).await,
                // The statement failed before it began to run, so the retry cannot run it twice.
                Err(error) if is_stale(&error) => self.forget(sql),
                Err(error) => return Err(error),
            }
        }
        Box::pin(self.prepare_and_run(sql, params)).await
    }

    pub(crate) fn cached(&mut self, sql: &str) -> Option<Cached> {
        self.statements.as_mut()?.get(sql).cloned()
    }

    /// Finds out the effects of a cached statement.
    pub(crate) async fn examine(&mut self, sql: &str) -> Result<(), Error> {
        let verdict = effects::examine(&self.client, sql).await?;
        if let Some(verdict) = &verdict {
            self.is_read_committed_by_default = verdict.is_read_committed_by_default;
        }
        if let Some(cached) = self.statements.as_mut().and_then(|cache| cache.get_mut(sql)) {
            cached.effects = Some(verdict.map_or(Effects::Any, |verdict| verdict.effects));
        }
        Ok(())
    }

    /// This is known once a statement has been found to have no effects.
    pub(crate) fn is_read_committed_by_default(&self) -> bool {
        self.is_read_committed_by_default
    }

    /// Removes a stale statement from the cache, with the types that may have gone stale with it.
    pub(crate) fn forget(&mut self, sql: &str) {
        if let Some(statements) = &mut self.statements {
            statements.pop(sql);
        }
        self.client.clear_type_cache();
    }

    /// Runs a statement inside a transaction, without executing a cached one that could be stale.
    ///
    /// A statement needs only one round trip if no rows are read and its cached parameter types are
    /// built in, and so cannot have been dropped. A statement that returns rows is always prepared
    /// first. Otherwise, if a column's type were new to the connection, tokio-postgres would queue
    /// the type lookup behind the result that it has not read yet, and wait for ever.
    pub(crate) async fn run_afresh<T: Outcome>(
        &mut self,
        sql: &str,
        params: Params<'_>,
    ) -> Result<T, Error> {
        let types = match self.cached(sql) {
            Some(cached) => cached.statement.params().to_vec(),
            None => Vec::new(),
        };
        if !T::HAS_ROWS && types.len() == params.len() && types.iter().all(is_built_in) {
            match self.run_typed(sql, params, types).await {
                // The client detected the wrong type and sent nothing, so it is safe to go on.
                Err(error) if is_wrong_type(&error) => {}
                Ok(outcome) => return Ok(outcome),
                Err(error) => {
                    if let Some(statements) = &mut self.statements {
                        statements.pop(sql);
                    }
                    return Err(error);
                }
            }
        }
        if self.statements.is_some() {
            return self.prepare_and_run(sql, params).await;
        }
        // Rows keep their prepared statement open, but behind PgBouncer it must be closed within
        // this transaction. So it is prepared only to learn the parameter types.
        let types = self.client.prepare(sql).await?.params().to_vec();
        self.run_typed(sql, params, types).await
    }

    /// Runs a statement without the statement cache. The parameter types are looked up inside a
    /// transaction, because only then does PgBouncer send consecutive messages to the same server
    /// connection.
    async fn run_unnamed<T: Outcome>(&mut self, sql: &str, params: Params<'_>) -> Result<T, Error> {
        let mut types = Vec::new();
        if T::HAS_ROWS || !params.is_empty() {
            // If this fails, the statement is still only prepared.
            self.begin("BEGIN")?;
            types = self.client.prepare(sql).await?.params().to_vec();
            self.end("COMMIT").await?;
        }
        self.run_typed(sql, params, types).await
    }

    async fn run_typed<T: Outcome>(
        &self,
        sql: &str,
        params: Params<'_>,
        types: Vec<Type>,
    ) -> Result<T, Error> {
        if types.len() != params.len() {
            // Let tokio-postgres report the wrong number of parameters, before it runs anything.
            let statement = self.client.prepare(sql).await?;
            return T::collect(bind(&self.client, &statement, params).await?).await;
        }
        let typed: Vec<_> = params.iter().copied().zip(types).collect();
        T::unnamed(&self.client, sql, &typed).await
    }

    async fn prepare_and_run<T: Outcome>(
        &mut self,
        sql: &str,
        params: Params<'_>,
    ) -> Result<T, Error> {
        let statement = self.client.prepare(sql).await?;
        if let Some(statements) = &mut self.statements
            && !has_relative_time(sql)
        {
            let effects = statements.peek(sql).and_then(|earlier| earlier.effects);
            statements.put(sql.into(), Cached { statement: statement.clone(), effects });
        }
        T::collect(bind(&self.client, &statement, params).await?).await
    }

    /// Waits for any running statement, and resets the state that a borrower may have left. Returns
    /// whether the server is read-only.
    pub(crate) async fn reset(&mut self) -> Result<bool, Error> {
        let roll_back_first =
            async || self.client.simple_query(&format!("ROLLBACK; {RESET}")).await;
        let answers = if self.is_in_transaction {
            roll_back_first().await?
        } else {
            match self.client.simple_query(RESET).await {
                Err(error) if is_in_failed_transaction(&error) => roll_back_first().await?,
                answers => answers?,
            }
        };
        self.is_in_transaction = false;
        if self.stops_on_disconnect {
            self.client.batch_execute(STOP_ON_DISCONNECT).await?;
        }
        let row = last_row(&answers);
        let on_server = row.and_then(|row| row.get(1)?.parse::<usize>().ok());
        // The borrower has run `DEALLOCATE` or `DISCARD`, which would fail a later transaction.
        if let Some(statements) = &mut self.statements
            && on_server < Some(statements.len())
        {
            statements.clear();
        }
        Ok(last_value(&answers) == Some("t"))
    }
}

fn last_row(answers: &[SimpleQueryMessage]) -> Option<&SimpleQueryRow> {
    answers.iter().rev().find_map(|answer| match answer {
        SimpleQueryMessage::Row(row) => Some(row),
        _ => None,
    })
}

/// The first column of the last row.
pub(crate) fn last_value(answers: &[SimpleQueryMessage]) -> Option<&str> {
    last_row(answers)?.get(0)
}

fn is_built_in(kind: &Type) -> bool {
    Type::from_oid(kind.oid()).is_some()
}

/// Resolves once the server has planned the statement. An error from this future means that the
/// statement did not run.
pub(crate) fn bind(
    client: &Client,
    statement: &Statement,
    params: Params<'_>,
) -> impl Future<Output = Result<RowStream, Error>> + Send {
    client.query_raw(statement, params.iter().copied())
}

/// Whether the error suggests that the schema has changed since the statement was prepared, or that
/// the server no longer has the statement. A parameter whose type was dropped causes an internal
/// error, of class `XX`.
pub(crate) fn is_stale(error: &Error) -> bool {
    let is_about_schema = |code: &SqlState| {
        ["0A", "26", "42", "XX", "22P03"].iter().any(|class| code.code().starts_with(class))
    };
    error.code().is_some_and(is_about_schema) || is_wrong_type(error)
}

fn is_in_failed_transaction(error: &Error) -> bool {
    error.code() == Some(&SqlState::IN_FAILED_SQL_TRANSACTION)
}

pub(crate) fn is_wrong_type(error: &Error) -> bool {
    error.source().is_some_and(|cause| cause.is::<WrongType>())
}

/// Whether a statement may change the session's state, as `BEGIN` and `SET` do. That is assumed of
/// everything except plain reads and writes.
pub(crate) fn may_change_session(sql: &str) -> bool {
    const PLAIN: [&str; 7] = ["select", "insert", "update", "delete", "with", "merge", "values"];
    let mut words = sql.as_bytes().trim_ascii_start().split(|byte| !byte.is_ascii_alphabetic());
    let verb = words.next().unwrap_or_default();
    !PLAIN.iter().any(|plain| verb.eq_ignore_ascii_case(plain.as_bytes()))
}
