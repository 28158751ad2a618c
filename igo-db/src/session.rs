//! One session on the server, and the statements that are prepared in it.

use std::{error::Error as _, num::NonZeroUsize};

use lru::LruCache;
use tokio::sync::oneshot;
use tokio_postgres::{
    Client, Error, Row, Statement,
    error::SqlState,
    types::{ToSql, Type, WrongType},
};

use crate::Params;

/// `DISCARD ALL`, but for the prepared statements. `BEGIN` comes first since the client cannot see
/// whether a transaction is open, and a lone `ROLLBACK` would put a warning in the server's log.
const RESET: &str = "BEGIN; ROLLBACK; CLOSE ALL; RESET SESSION AUTHORIZATION; RESET ROLE; \
    RESET ALL; UNLISTEN *; SELECT pg_advisory_unlock_all(); DISCARD TEMP";

pub(crate) struct Session {
    pub(crate) client: Client,
    statements: Option<LruCache<Box<str>, Statement>>,
    /// Dropped after the client, which tells the socket's task that nobody waits for an answer.
    _in_use: oneshot::Sender<()>,
}

impl Session {
    pub(crate) fn new(
        client: Client,
        cache_size: Option<NonZeroUsize>,
        in_use: oneshot::Sender<()>,
    ) -> Self {
        Self { client, statements: cache_size.map(LruCache::new), _in_use: in_use }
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
            match T::prepared(&self.client, statement, params).await {
                // It has had no effect, so it is safe to prepare and run it again.
                Err(error) if is_stale(&error) => drop(statements.pop(sql)),
                outcome => return outcome,
            }
        }
        let statement = self.prepare(sql).await?;
        T::prepared(&self.client, &statement, params).await
    }

    /// A stale plan would abort the transaction, so only the parameters' types are reused here.
    pub(crate) async fn run_in_transaction<T: Outcome>(
        &mut self,
        sql: &str,
        params: Params<'_>,
    ) -> Result<T, Error> {
        let cached = self.statements.as_mut().and_then(|statements| statements.get(sql));
        let types = match cached {
            Some(statement) if statement.params().len() == params.len() => {
                statement.params().to_vec()
            }
            _ if params.is_empty() => Vec::new(),
            _ => self.prepare(sql).await?.params().to_vec(),
        };
        let outcome = self.run_typed(sql, params, types).await;
        if let (Err(_), Some(statements)) = (&outcome, &mut self.statements) {
            statements.pop(sql);
        }
        outcome
    }

    /// Behind PgBouncer, only a transaction keeps two messages on one server connection.
    async fn run_unnamed<T: Outcome>(&mut self, sql: &str, params: Params<'_>) -> Result<T, Error> {
        let mut types = Vec::new();
        if !params.is_empty() {
            self.client.batch_execute("BEGIN").await?;
            types = self.client.prepare(sql).await?.params().to_vec();
            self.client.batch_execute("COMMIT").await?;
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
            // Only this way of running it says so, and it sends nothing.
            return T::prepared(&self.client, &self.client.prepare(sql).await?, params).await;
        }
        let typed: Vec<_> = params.iter().copied().zip(types).collect();
        T::unnamed(&self.client, sql, &typed).await
    }

    async fn prepare(&mut self, sql: &str) -> Result<Statement, Error> {
        let statement = self.client.prepare(sql).await?;
        if let Some(statements) = &mut self.statements {
            statements.put(sql.into(), statement.clone());
        }
        Ok(statement)
    }

    /// Waits for whatever still runs, undoes what a borrower may have left, and tells if it could.
    pub(crate) async fn reset(&mut self) -> bool {
        match self.client.batch_execute(RESET).await {
            Err(error) if error.code() == Some(&SqlState::IN_FAILED_SQL_TRANSACTION) => {
                self.client.batch_execute(&format!("ROLLBACK; {RESET}")).await.is_ok()
            }
            outcome => outcome.is_ok(),
        }
    }
}

/// Whether the schema has changed under a prepared statement, or the server has forgotten it.
fn is_stale(error: &Error) -> bool {
    const CODES: [SqlState; 4] = [
        SqlState::FEATURE_NOT_SUPPORTED,
        SqlState::INVALID_SQL_STATEMENT_NAME,
        SqlState::DATATYPE_MISMATCH,
        SqlState::UNDEFINED_FUNCTION,
    ];
    match error.as_db_error() {
        // With a context, it comes from inside a procedure, which may have committed something.
        Some(refusal) => CODES.contains(refusal.code()) && refusal.where_().is_none(),
        None => error.source().is_some_and(|cause| cause.is::<WrongType>()),
    }
}

/// Whether a statement is anything but plain reading and writing: a `BEGIN` or a `SET`, say.
pub(crate) fn may_change_session(sql: &str) -> bool {
    const PLAIN: [&str; 7] = ["select", "insert", "update", "delete", "with", "merge", "values"];
    let mut words = sql.as_bytes().trim_ascii_start().split(|byte| !byte.is_ascii_alphabetic());
    let verb = words.next().unwrap_or_default();
    !PLAIN.iter().any(|plain| verb.eq_ignore_ascii_case(plain.as_bytes()))
}

type Typed<'a> = &'a [(&'a (dyn ToSql + Sync), Type)];

/// What a statement gives: its rows, or their number.
pub(crate) trait Outcome: Sized + Send {
    fn prepared(
        client: &Client,
        statement: &Statement,
        params: Params<'_>,
    ) -> impl Future<Output = Result<Self, Error>> + Send;

    fn unnamed(
        client: &Client,
        sql: &str,
        params: Typed<'_>,
    ) -> impl Future<Output = Result<Self, Error>> + Send;
}

impl Outcome for Vec<Row> {
    async fn prepared(
        client: &Client,
        statement: &Statement,
        params: Params<'_>,
    ) -> Result<Self, Error> {
        client.query(statement, params).await
    }

    async fn unnamed(client: &Client, sql: &str, params: Typed<'_>) -> Result<Self, Error> {
        client.query_typed(sql, params).await
    }
}

impl Outcome for u64 {
    async fn prepared(
        client: &Client,
        statement: &Statement,
        params: Params<'_>,
    ) -> Result<Self, Error> {
        client.execute(statement, params).await
    }

    async fn unnamed(client: &Client, sql: &str, params: Typed<'_>) -> Result<Self, Error> {
        client.execute_typed(sql, params).await
    }
}
