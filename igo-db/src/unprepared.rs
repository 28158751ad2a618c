//! Statements that are planned each time they run.

use std::panic::Location;

use tokio_postgres::{
    Row,
    types::{ToSql, Type},
};

use crate::{Db, Error};

/// Runs a statement in one round trip, also behind PgBouncer. No plan is kept that could go stale,
/// and the statement is not traced.
///
/// It must leave the session as it is, and its columns must have built-in types.
pub async fn query_unprepared(
    db: &Db,
    sql: &str,
    params: &[(&(dyn ToSql + Sync), Type)],
) -> Result<Vec<Row>, Error> {
    let mut connection = db.connection().await?;
    let rows = connection
        .run(Location::caller(), true, async |session| {
            session.client.query_typed(sql, params).await
        })
        .await;
    connection.dirty = rows.is_err();
    rows
}
