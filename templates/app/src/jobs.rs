//! Durable jobs. They are kept in PostgreSQL, so they survive deploys and crashes, and are retried.
//!
//! A job can run more than once, so write each to be repeated. `igo exec jobs` lists them.

#![cfg(feature = "jobs")]

use igo_core::{App, Result};
use igo_db::Db;
use igo_jobs::Jobs;

use crate::AppState;

pub async fn open(app: &mut App, db: &Db) -> Result<Jobs> {
    Jobs::open(app, db).await
}

/// Names every job that this app runs. A job is a type that implements `igo_jobs::Job`.
pub fn work(app: &mut App, state: &AppState) -> Result {
    let worker = state.jobs.work(app, state.clone());
    // Add `.job::<SendMail>()` for each, or `.cron("0 3 * * *", Nightly)` for a schedule in UTC.
    worker.start()
}
