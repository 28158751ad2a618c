//! Installs the queue's tables and functions.

use std::error::Error;

use graphile_worker::{DbError, Schema, WorkerUtils};
use igo_core::{
    App, Result,
    anyhow::{Context, ensure},
    async_trait,
};
use igo_db::{
    __private::{Installer, LockRetries},
    Db,
};
use tracing::Instrument;

use super::driver;

pub(crate) struct QueueSchema;

#[async_trait]
impl Installer for QueueSchema {
    /// Graphile Worker logs each step of its installation, and has a span for each poll.
    fn assemble(&self, app: &mut App) {
        app.quiet_log_target("graphile_worker_migrations");
        app.quiet_log_target("graphile_worker_queries");
    }

    /// Creates or updates the engine's schema. Several replicas may do this at the same time.
    async fn install(&self, db: &Db) -> Result {
        // Without a parent, each statement would be a trace of its own.
        let span = tracing::debug_span!(target: "igo::span", "install job queue");
        let installed = migrate(db).instrument(span).await;
        installed.context("the job queue cannot be installed in the database")
    }
}

/// The engine commits and records each of its steps, so a second attempt goes on with the step that
/// had to give way.
async fn migrate(db: &Db) -> Result {
    const PLACE: &str = "the job queue's installation";
    require_utf8(db).await?;
    let mut retries = LockRetries::new(db);
    loop {
        let engine = WorkerUtils::new(driver::installing(db, retries.attempt()), Schema::default());
        let Err(error) = retries.watch(&PLACE, engine.migrate()).await else { return Ok(()) };
        let refusal = error.source().and_then(|cause| cause.downcast_ref::<DbError>());
        if !refusal.and_then(DbError::code).is_some_and(|code| retries.is_retried(code)) {
            return Err(error.into());
        }
        retries.give_way(&PLACE).await?;
    }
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
