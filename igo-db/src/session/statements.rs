//! One session on the server, and the statements that are prepared in it.

use std::{error::Error as _, num::NonZeroUsize, pin::pin};

use futures_util::TryStreamExt;
use lru::LruCache;
use tokio::sync::oneshot;
use tokio_postgres::{
    Client, Error, Row, RowStream, SimpleQueryMessage, Statement,
    error::SqlState,
    types::{ToSql, Type, WrongType},
};

use super::STOP_ON_DISCONNECT;
use crate::{Params, url::Host};

/// Resets the session like `DISCARD ALL`, but keeps the prepared statements. `BEGIN` comes first
/// because a borrower may have opened a transaction that igo does not know of, and `ROLLBACK` outside
/// of one would put a warning in the server's log. The last statement returns whether the server is
/// read-only.
const RESET: &str = "BEGIN; ROLLBACK; CLOSE ALL; RESET SESSION AUTHORIZATION; RESET ROLE; \
    RESET ALL; UNLISTEN *; SELECT pg_advisory_unlock_all(); DISCARD TEMP; \
    SELECT pg_is_in_recovery() OR current_setting('default_transaction_read_only')::bool";

pub(crate) struct Session {
    pub(crate) client: Client,
    pub(crate) host: Host,
    statements: Option<LruCache<Box<str>, Statement>>,
    /// Whether igo has begun a transaction and not ended it. This changes when a command is sent,
    /// since the server runs it even if its future is then dropped.
    is_in_transaction: bool,
    stops_on_disconnect: bool,
    /// Dropping this tells the socket's task that nobody is waiting for an answer. It is declared
    /// after `client`, so that it is dropped after it.
    _in_use: oneshot::Sender<()>,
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
            is_in_transaction: false,
            stops_on_disconnect: false,
            _in_use: in_use,
        }
    }

    pub(crate) async fn begin(&mut self) -> Result<(), Error> {
        self.is_in_transaction = true;
        self.client.batch_execute("BEGIN").await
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
        if let Some(statement) = statements.get(sql) {
            match bind(&self.client, statement, params).await {
                Ok(rows) => return T::collect(rows).await,
                // The statement failed before it began to run, so the retry cannot run it twice.
                Err(error) if is_stale(&error) => {
                    statements.pop(sql);
                    self.client.clear_type_cache();
                }
                Err(error) => return Err(error),
            }
        }
        Box::pin(self.prepare_and_run(sql, params)).await
    }

    /// Runs a statement inside a transaction. It never executes a cached prepared statement,
    /// because a stale plan would abort the transaction.
    ///
    /// A statement needs only one round trip if no rows are read and its cached parameter types are
    /// built in, and so cannot have been dropped. A statement that returns rows is always prepared
    /// first. Otherwise, if a column's type were new to the connection, tokio-postgres would queue
    /// the type lookup behind the result that it has not read yet, and wait for ever.
    pub(crate) async fn run_in_transaction<T: Outcome>(
        &mut self,
        sql: &str,
        params: Params<'_>,
    ) -> Result<T, Error> {
        let cached = self.statements.as_mut().and_then(|statements| statements.get(sql));
        let types = match cached {
            Some(statement) => statement.params().to_vec(),
            None => Vec::new(),
        };
        let is_built_in = |kind: &Type| Type::from_oid(kind.oid()).is_some();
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
            self.begin().await?;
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
        if let Some(statements) = &mut self.statements {
            statements.put(sql.into(), statement.clone());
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
        Ok(last_value(&answers) == Some("t"))
    }
}

/// The first column of the last row.
pub(crate) fn last_value(answers: &[SimpleQueryMessage]) -> Option<&str> {
    for answer in answers.iter().rev() {
        if let SimpleQueryMessage::Row(row) = answer {
            return row.get(0);
        }
    }
    None
}

/// Resolves once the server has planned the statement. An error from this future means that the
/// statement did not run.
fn bind(
    client: &Client,
    statement: &Statement,
    params: Params<'_>,
) -> impl Future<Output = Result<RowStream, Error>> + Send {
    client.query_raw(statement, params.iter().copied())
}

/// Whether the error suggests that the schema has changed since the statement was prepared, or that
/// the server no longer has the statement. A parameter whose type was dropped causes an internal
/// error, of class `XX`.
fn is_stale(error: &Error) -> bool {
    let is_about_schema = |code: &SqlState| {
        ["0A", "26", "42", "XX", "22P03"].iter().any(|class| code.code().starts_with(class))
    };
    error.code().is_some_and(is_about_schema) || is_wrong_type(error)
}

fn is_in_failed_transaction(error: &Error) -> bool {
    error.code() == Some(&SqlState::IN_FAILED_SQL_TRANSACTION)
}

fn is_wrong_type(error: &Error) -> bool {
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

type Typed<'a> = &'a [(&'a (dyn ToSql + Sync), Type)];

/// The result of a statement: its rows, or the number of rows that it affected.
pub(crate) trait Outcome: Sized + Send {
    const HAS_ROWS: bool;

    fn collect(rows: RowStream) -> impl Future<Output = Result<Self, Error>> + Send;

    fn unnamed(
        client: &Client,
        sql: &str,
        params: Typed<'_>,
    ) -> impl Future<Output = Result<Self, Error>> + Send;
}

impl Outcome for Vec<Row> {
    const HAS_ROWS: bool = true;

    fn collect(rows: RowStream) -> impl Future<Output = Result<Self, Error>> + Send {
        rows.try_collect()
    }

    async fn unnamed(client: &Client, sql: &str, params: Typed<'_>) -> Result<Self, Error> {
        client.query_typed(sql, params).await
    }
}

impl Outcome for u64 {
    const HAS_ROWS: bool = false;

    async fn collect(rows: RowStream) -> Result<Self, Error> {
        let mut rows = pin!(rows);
        while rows.try_next().await?.is_some() {}
        Ok(rows.rows_affected().unwrap_or(0))
    }

    async fn unnamed(client: &Client, sql: &str, params: Typed<'_>) -> Result<Self, Error> {
        client.execute_typed(sql, params).await
    }
}
