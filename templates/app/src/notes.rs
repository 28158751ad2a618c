//! Notes, kept in PostgreSQL. Their table is made in `migrations/`.

use igo_core::Result;
use igo_db::{Db, Executor, Row};
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize)]
pub struct Note {
    pub id: i64,
    pub text: String,
}

#[derive(Debug, Deserialize)]
pub struct NewNote {
    pub text: String,
}

impl NewNote {
    pub fn problem(&self) -> Option<&'static str> {
        // PostgreSQL's `text` cannot hold a NUL.
        let fits = (1..=1000).contains(&self.text.chars().count()) && !self.text.contains('\0');
        (!fits).then_some("text must have 1 to 1000 characters, and no NUL\n")
    }
}

impl From<Row> for Note {
    fn from(row: Row) -> Self {
        Self {
            id: row.get("id"),
            text: row.get("text"),
        }
    }
}

pub async fn create(mut db: impl Executor, note: NewNote) -> Result<Note> {
    let sql = "insert into notes (text) values ($1) returning id, text";
    Ok(db.query_one(sql, &[&note.text]).await?.into())
}

/// The newest hundred.
pub async fn list(db: &Db) -> Result<Vec<Note>> {
    let sql = "select id, text from notes order by id desc limit 100";
    let rows = db.query(sql, &[]).await?;
    Ok(rows.into_iter().map(Note::from).collect())
}

pub async fn count(db: &Db) -> Result<i64> {
    let row = db.query_one("select count(*) from notes", &[]).await?;
    Ok(row.get(0))
}

/// A periodic job. A shutdown waits for a sweep that has begun.
pub async fn sweep(db: Db) -> Result {
    let sql = "delete from notes where created_at < now() - interval '30 days'";
    let swept = db.execute(sql, &[]).await?;
    tracing::debug!(swept, "deleted old notes");
    Ok(())
}
