//! Notes, which are kept in PostgreSQL. Their table is created in `migrations/`.

#![cfg(feature = "db")]

use igo_db::{Db, Error, Executor, Row};
use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct Note {
    pub id: i64,
    pub text: String,
}

impl From<Row> for Note {
    fn from(row: Row) -> Self {
        Self {
            id: row.get("id"),
            text: row.get("text"),
        }
    }
}

/// `db` can be a `&Db` or a `&mut Transaction`.
pub async fn create(mut db: impl Executor, text: &str) -> Result<Note, Error> {
    let sql = "insert into notes (text) values ($1) returning id, text";
    Ok(db.query_one(sql, &[&text]).await?.into())
}

pub async fn find(db: &Db, id: i64) -> Result<Option<Note>, Error> {
    let sql = "select id, text from notes where id = $1";
    Ok(db.query_opt(sql, &[&id]).await?.map(Note::from))
}

/// Returns the newest hundred notes.
pub async fn list(db: &Db) -> Result<Vec<Note>, Error> {
    let sql = "select id, text from notes order by id desc limit 100";
    let rows = db.query(sql, &[]).await?;
    Ok(rows.into_iter().map(Note::from).collect())
}

/// A periodic task, which deletes old notes.
pub async fn sweep(db: Db) -> igo_core::Result {
    let sql = "delete from notes where created_at < now() - interval '30 days'";
    let swept = db.execute(sql, &[]).await?;
    tracing::debug!(swept, "deleted old notes");
    Ok(())
}
