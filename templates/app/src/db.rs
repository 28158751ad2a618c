//! PostgreSQL. `igo migration NAME` creates a file in `migrations/` for your tables.

#![cfg(feature = "db")]

use igo_core::{App, Result};
use igo_db::Db;

/// Opens the pool whose settings are under `db.main`.
pub async fn open(app: &mut App) -> Result<Db> {
    Db::open(app, "main").await
}
