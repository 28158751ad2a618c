//! Implements Graphile Worker's database driver on top of a [`Db`], as far as its migrations need.

use std::{any::Any, collections::HashMap};

use futures_util::{FutureExt, future::BoxFuture};
use graphile_worker_database::{
    Database, DatabaseDriver, DbCell, DbError, DbExecutor, DbParams, DbRow, DbTransaction, DbValue,
    NotificationStream, TransactionDriver,
};
use igo_db::{__private::Attempt, Db, Executor, Row, Transaction};
use tokio::sync::Mutex;
use tokio_postgres::types::{ToSql, Type};

type Answer<'a, T> = BoxFuture<'a, Result<T, DbError>>;

/// A driver whose transactions wait for locks only as long as `attempt` may.
pub(super) fn database(db: &Db, attempt: Attempt) -> Database {
    Database::new(Pooled { db: db.clone(), attempt })
}

#[derive(Debug)]
struct Pooled {
    db: Db,
    attempt: Attempt,
}

struct InTransaction {
    /// The engine shares a transaction by `&`, and igo-db needs it by `&mut`.
    transaction: Mutex<Transaction>,
}

impl DatabaseDriver for Pooled {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn begin(&self) -> Answer<'_, DbTransaction> {
        async move {
            let mut transaction = self.attempt.begin(&self.db).await.map_err(engine_error)?;
            // The engine's steps raise notices such as "already exists, skipping".
            let quiet = transaction.execute("set local client_min_messages = warning", &[]);
            quiet.await.map_err(engine_error)?;
            let driver = InTransaction { transaction: Mutex::new(transaction) };
            Ok(DbTransaction::new(Box::new(driver)))
        }
        .boxed()
    }

    fn listen<'a>(&'a self, _: &'a str) -> Answer<'a, Option<NotificationStream>> {
        async { Ok(None) }.boxed()
    }
}

impl TransactionDriver for InTransaction {
    fn commit(self: Box<Self>) -> Answer<'static, ()> {
        async move { self.transaction.into_inner().commit().await.map_err(engine_error) }.boxed()
    }
}

impl DbExecutor for Pooled {
    fn execute<'a>(&'a self, sql: &'a str, params: DbParams) -> Answer<'a, u64> {
        execute(&self.db, sql, params).boxed()
    }

    fn fetch_all<'a>(&'a self, sql: &'a str, params: DbParams) -> Answer<'a, Vec<DbRow>> {
        async move {
            if params.values().is_empty() {
                return probe(&self.db, sql).await;
            }
            fetch_all(&self.db, sql, params).await
        }
        .boxed()
    }
}

impl DbExecutor for InTransaction {
    fn execute<'a>(&'a self, sql: &'a str, params: DbParams) -> Answer<'a, u64> {
        async move { execute(&mut *self.transaction.lock().await, sql, params).await }.boxed()
    }

    fn fetch_all<'a>(&'a self, sql: &'a str, params: DbParams) -> Answer<'a, Vec<DbRow>> {
        async move { fetch_all(&mut *self.transaction.lock().await, sql, params).await }.boxed()
    }
}

async fn execute(mut db: impl Executor, sql: &str, params: DbParams) -> Result<u64, DbError> {
    db.execute(sql, &bind(&params)?).await.map_err(engine_error)
}

async fn fetch_all(
    mut db: impl Executor,
    sql: &str,
    params: DbParams,
) -> Result<Vec<DbRow>, DbError> {
    let rows = db.query(sql, &bind(&params)?).await.map_err(engine_error)?;
    rows.iter().map(engine_row).collect()
}

/// The engine learns that its schema is missing from a query that fails. A borrowed connection logs
/// no warning about that.
async fn probe(db: &Db, sql: &str) -> Result<Vec<DbRow>, DbError> {
    let connection = db.connection().await.map_err(engine_error)?;
    let rows = connection.query_typed(sql, &[]).await;
    rows.map_err(|error| engine_error(error.into()))?.iter().map(engine_row).collect()
}

fn engine_error(error: igo_db::Error) -> DbError {
    match error.code() {
        Some(code) => DbError::with_code(error.to_string(), code.code()),
        None => DbError::new(error.to_string()),
    }
}

fn bind(params: &DbParams) -> Result<Vec<&(dyn ToSql + Sync)>, DbError> {
    params.values().iter().map(as_parameter).collect()
}

fn as_parameter(value: &DbValue) -> Result<&(dyn ToSql + Sync), DbError> {
    match value {
        DbValue::Bool(value) => Ok(value),
        DbValue::I32(value) => Ok(value),
        _ => Err(DbError::new("a migration has a parameter of an unexpected type")),
    }
}

fn engine_row(row: &Row) -> Result<DbRow, DbError> {
    let mut cells = HashMap::new();
    for (index, column) in row.columns().iter().enumerate() {
        let cell = match *column.type_() {
            Type::INT4 => row.try_get::<_, Option<_>>(index).map(|value| value.map(DbCell::I32)),
            _ => row.try_get::<_, Option<_>>(index).map(|value| value.map(DbCell::Text)),
        };
        let cell = cell.map_err(|error| engine_error(error.into()))?;
        cells.insert(column.name().to_owned(), cell.unwrap_or(DbCell::Null));
    }
    Ok(DbRow::new(cells))
}
