//! What a caller wants of a statement's result.

use std::pin::pin;

use futures_util::TryStreamExt;
use tokio_postgres::{
    Client, Error, Row, RowStream,
    types::{ToSql, Type},
};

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
