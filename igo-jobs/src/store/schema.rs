//! Installs the queue's tables and functions.

use graphile_worker::{Schema, WorkerUtils};
use igo_core::{
    Result,
    anyhow::{Context, ensure},
};
use igo_db::Db;
use tracing::Instrument;

use super::driver;

/// Creates or updates the engine's schema. Several replicas may do this at the same time.
pub(crate) async fn install(db: &Db) -> Result {
    // Without a parent, each statement would be a trace of its own.
    let span = tracing::debug_span!(target: "igo::span", "install job queue");
    migrate(db).instrument(span).await.context("the job queue cannot be installed in the database")
}

async fn migrate(db: &Db) -> Result {
    require_utf8(db).await?;
    WorkerUtils::new(driver::database(db), Schema::default()).migrate().await?;
    Ok(())
}

/// In any other encoding, the database could reject one job's error message, and that would keep
/// all outcomes from being stored. `SQL_ASCII` passes, since it accepts any bytes.
async fn require_utf8(db: &Db) -> Result {
    let row = db.query_one("select current_setting('server_encoding')", &[]).await?;
    let encoding: &str = row.get(0);
    ensure!(
        matches!(encoding, "UTF8" | "SQL_ASCII"),
        "its encoding must be UTF8, and is {encoding}"
    );
    Ok(())
}
