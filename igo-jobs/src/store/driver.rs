//! Implements Graphile Worker's database driver on top of a [`Db`].

use std::{any::Any, collections::HashMap, error::Error};

use chrono::{DateTime, Utc};
use futures_util::{FutureExt, future::BoxFuture};
use graphile_worker::{
    Database, DatabaseDriver, DbCell, DbError, DbExecutor, DbParams, DbRow, DbTransaction, DbValue,
    NotificationStream, TransactionDriver,
};
use igo_db::{__private::Attempt, Db, Executor, Row, Transaction};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio_postgres::types::{FromSql, Timestamp, ToSql, Type};

type Answer<'a, T> = BoxFuture<'a, Result<T, DbError>>;

pub(crate) fn database(db: &Db) -> Database {
    Database::new(Pooled { db: db.clone(), attempt: None })
}

/// A driver whose transactions wait for locks only as long as `attempt` may.
pub(super) fn installing(db: &Db, attempt: Attempt) -> Database {
    Database::new(Pooled { db: db.clone(), attempt: Some(attempt) })
}

#[derive(Debug)]
struct Pooled {
    db: Db,
    attempt: Option<Attempt>,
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
            let transaction = match &self.attempt {
                Some(attempt) => attempt.begin(&self.db).await,
                None => self.db.transaction().await,
            };
            let transaction = transaction.map_err(engine_error)?;
            let driver = InTransaction { transaction: Mutex::new(transaction) };
            Ok(DbTransaction::new(Box::new(driver)))
        }
        .boxed()
    }

    /// Graphile Worker never calls this, because igo's dispatcher listens for notifications itself.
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
            if self.attempt.is_some() && params.values().is_empty() {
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
    db.execute(sql, &bind(&params)).await.map_err(engine_error)
}

async fn fetch_all(
    mut db: impl Executor,
    sql: &str,
    params: DbParams,
) -> Result<Vec<DbRow>, DbError> {
    let rows = db.query(sql, &bind(&params)).await.map_err(engine_error)?;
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

fn bind(params: &DbParams) -> Vec<&(dyn ToSql + Sync)> {
    params.values().iter().map(as_parameter).collect()
}

fn as_parameter(value: &DbValue) -> &(dyn ToSql + Sync) {
    match value {
        DbValue::Bool(value) => value,
        DbValue::BoolOpt(value) => value,
        DbValue::I16(value) => value,
        DbValue::I16Opt(value) => value,
        DbValue::I32(value) => value,
        DbValue::I32Opt(value) => value,
        DbValue::I64(value) => value,
        DbValue::I64Opt(value) => value,
        DbValue::Json(value) => value,
        DbValue::JsonOpt(value) => value,
        DbValue::Text(value) => value,
        DbValue::TextOpt(value) => value,
        DbValue::TextArray(value) => value,
        DbValue::TextArrayOpt(value) => value,
        DbValue::I32Array(value) => value,
        DbValue::I64Array(value) => value,
        DbValue::TimestampTz(value) => value,
        DbValue::TimestampTzOpt(value) => value,
    }
}

fn engine_row(row: &Row) -> Result<DbRow, DbError> {
    let mut cells = HashMap::with_capacity(row.len());
    for (index, column) in row.columns().iter().enumerate() {
        let cell: Option<Cell> = row.try_get(index).map_err(|error| engine_error(error.into()))?;
        let value = match cell {
            Some(Cell(value)) => value,
            None => DbCell::Null,
        };
        cells.insert(column.name().to_owned(), value);
    }
    Ok(DbRow::new(cells))
}

/// One column value. Decoding must succeed for every value that a job's row can hold, since one
/// error would fail the whole batch. JSON is therefore passed on unparsed, as one string, and an
/// out-of-range time becomes the earliest possible time.
struct Cell(DbCell);

impl FromSql<'_> for Cell {
    fn from_sql(kind: &Type, raw: &[u8]) -> Result<Self, Box<dyn Error + Send + Sync>> {
        let value = match *kind {
            Type::BOOL => DbCell::Bool(FromSql::from_sql(kind, raw)?),
            Type::INT2 => DbCell::I16(FromSql::from_sql(kind, raw)?),
            Type::INT4 => DbCell::I32(FromSql::from_sql(kind, raw)?),
            Type::INT8 => DbCell::I64(FromSql::from_sql(kind, raw)?),
            Type::TEXT => DbCell::Text(FromSql::from_sql(kind, raw)?),
            Type::JSON => unparsed_json(raw),
            // The binary format of `jsonb` has a version byte before the text.
            Type::JSONB => unparsed_json(&raw[1..]),
            Type::TIMESTAMPTZ => match Timestamp::from_sql(kind, raw) {
                Ok(Timestamp::Value(time)) => DbCell::TimestampTz(time),
                _ => DbCell::TimestampTz(DateTime::<Utc>::MIN_UTC),
            },
            _ => return Err(format!("the job queue cannot read a column of type {kind}").into()),
        };
        Ok(Self(value))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

fn unparsed_json(text: &[u8]) -> DbCell {
    DbCell::Json(Value::String(String::from_utf8_lossy(text).into_owned()))
}
