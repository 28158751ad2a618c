//! PostgreSQL. `igo migration NAME` creates a file in `migrations/` for your tables.

#![cfg(feature = "db")]

use std::time::Duration;

use igo_core::{App, Result};
use igo_db::Db;

use crate::notes;

/// Opens the pool whose settings are under `db.main`, and starts its clean-up task.
pub async fn open(app: &mut App) -> Result<Db> {
    let db = Db::open(app, "main").await?;
    app.every("sweeper", Duration::from_hours(1), db.clone(), notes::sweep);
    Ok(db)
}
