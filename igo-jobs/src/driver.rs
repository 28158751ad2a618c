//! Implements Graphile Worker's database driver on top of a [`Db`].

use std::{any::Any, collections::HashMap, error::Error};

use chrono::{DateTime, Utc};
use futures_util::{FutureExt, future::BoxFuture};
use graphile_worker::{
    Database, DatabaseDriver, DbCell, DbError, DbExecutor, DbParams, DbRow, DbTransaction, DbValue,
    NotificationStream, TransactionDriver,
};
use igo_db::{Db, Executor, Row, Transaction};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio_postgres::types::{FromSql, Timestamp, ToSql, Type};

type Answer<'a, T> = BoxFuture<'a, Result<T, DbError>>;

pub(crate) fn database(db: &Db) -> Database {
    Database::new(Pooled(db.clone()))
}

#[derive(Debug)]
struct Pooled(Db);

struct InTransaction(Mutex<Transaction>);

impl DatabaseDriver for Pooled {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn begin(&self) -> Answer<'_, DbTransaction> {
        let wrap =
            |transaction| DbTransaction::new(Box::new(InTransaction(Mutex::new(transaction))));
        self.0.transaction().map(move |begun| begun.map(wrap).map_err(convert)).boxed()
    }

    /// Graphile Worker never calls this, because igo's dispatcher listens for notifications itself.
    fn listen<'a>(&'a self, _: &'a str) -> Answer<'a, Option<NotificationStream>> {
        async { Ok(None) }.boxed()
    }
}

impl TransactionDriver for InTransaction {
    fn commit(self: Box<Self>) -> Answer<'static, ()> {
        async move { self.0.into_inner().commit().await.map_err(convert) }.boxed()
    }
}

impl DbExecutor for Pooled {
    fn execute<'a>(&'a self, sql: &'a str, params: DbParams) -> Answer<'a, u64> {
        execute(&self.0, sql, params).boxed()
    }

    fn fetch_all<'a>(&'a self, sql: &'a str, params: DbParams) -> Answer<'a, Vec<DbRow>> {
        fetch_all(&self.0, sql, params).boxed()
    }
}

impl DbExecutor for InTransaction {
    fn execute<'a>(&'a self, sql: &'a str, params: DbParams) -> Answer<'a, u64> {
        async move { execute(&mut *self.0.lock().await, sql, params).await }.boxed()
    }

    fn fetch_all<'a>(&'a self, sql: &'a str, params: DbParams) -> Answer<'a, Vec<DbRow>> {
        async move { fetch_all(&mut *self.0.lock().await, sql, params).await }.boxed()
    }
}

async fn execute(mut db: impl Executor, sql: &str, params: DbParams) -> Result<u64, DbError> {
    db.execute(sql, &bind(&params)).await.map_err(convert)
}

async fn fetch_all(
    mut db: impl Executor,
    sql: &str,
    params: DbParams,
) -> Result<Vec<DbRow>, DbError> {
    db.query(sql, &bind(&params)).await.map_err(convert)?.iter().map(cells).collect()
}

fn convert(error: igo_db::Error) -> DbError {
    match error.code() {
        Some(code) => DbError::with_code(error.to_string(), code.code()),
        None => DbError::new(error.to_string()),
    }
}

fn bind(params: &DbParams) -> Vec<&(dyn ToSql + Sync)> {
    macro_rules! inner {
        ($value:expr, $($variant:ident)*) => {
            match $value { $(DbValue::$variant(inner) => inner as &(dyn ToSql + Sync),)* }
        };
    }
    let values = params.values().iter();
    Vec::from_iter(values.map(|value| {
        inner!(value, Bool BoolOpt I16 I16Opt I32 I32Opt I64 I64Opt Json JsonOpt Text TextOpt
            TextArray TextArrayOpt I32Array I64Array TimestampTz TimestampTzOpt)
    }))
}

fn cells(row: &Row) -> Result<DbRow, DbError> {
    let mut cells = HashMap::with_capacity(row.len());
    for (index, column) in row.columns().iter().enumerate() {
        let cell: Option<Cell> = row.try_get(index).map_err(|error| convert(error.into()))?;
        cells.insert(column.name().to_owned(), cell.map_or(DbCell::Null, |Cell(cell)| cell));
    }
    Ok(DbRow::new(cells))
}

/// One column value. Decoding must succeed for every value that a job's row can hold, since one
/// error would fail the whole batch. JSON is therefore passed on unparsed, as one string, and an
/// out-of-range time becomes the earliest possible time.
struct Cell(DbCell);

impl FromSql<'_> for Cell {
    fn from_sql(kind: &Type, raw: &[u8]) -> Result<Self, Box<dyn Error + Send + Sync>> {
        Ok(Self(match *kind {
            Type::BOOL => DbCell::Bool(FromSql::from_sql(kind, raw)?),
            Type::INT2 => DbCell::I16(FromSql::from_sql(kind, raw)?),
            Type::INT4 => DbCell::I32(FromSql::from_sql(kind, raw)?),
            Type::INT8 => DbCell::I64(FromSql::from_sql(kind, raw)?),
            Type::TEXT => DbCell::Text(FromSql::from_sql(kind, raw)?),
            Type::JSON | Type::JSONB => {
                // The binary format of `jsonb` has a version byte before the text.
                let text = &raw[usize::from(*kind == Type::JSONB)..];
                DbCell::Json(Value::String(String::from_utf8_lossy(text).into_owned()))
            }
            Type::TIMESTAMPTZ => DbCell::TimestampTz(match Timestamp::from_sql(kind, raw) {
                Ok(Timestamp::Value(time)) => time,
                _ => DateTime::<Utc>::MIN_UTC,
            }),
            _ => return Err(format!("the job queue cannot read a column of type {kind}").into()),
        }))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}
