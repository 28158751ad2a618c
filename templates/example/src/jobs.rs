//! Durable jobs. They are kept in PostgreSQL, so they survive deploys and crashes, and are retried.
//!
//! A job can run more than once, so write each to be repeated. `igo exec jobs` lists them.

#![cfg(feature = "jobs")]

use igo_core::{App, Result};
use igo_db::Db;
use igo_jobs::{Job, JobContext, Jobs};
use serde::{Deserialize, Serialize};

use crate::AppState;

pub async fn open(app: &mut App, db: &Db) -> Result<Jobs> {
    Jobs::open(app, db).await
}

/// Names every job that this app runs. Cron times are in UTC.
pub fn work(app: &mut App, state: &AppState) -> Result {
    let worker = state.jobs.work(app, state.clone());
    worker.job::<Announce>().cron("0 3 * * *", Nightly).start()
}

#[derive(Serialize, Deserialize)]
pub struct Announce {
    pub note: i64,
}

impl Job for Announce {
    const NAME: &str = "announce";
    type State = AppState;

    /// A job that writes to the database ends with `cx.complete(tx)`, so that it writes only once.
    async fn run(self, _state: AppState, cx: JobContext) -> Result {
        tracing::info!(self.note, attempt = cx.attempt(), "there is a new note");
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
pub struct Nightly;

impl Job for Nightly {
    const NAME: &str = "nightly";
    type State = AppState;

    async fn run(self, _state: AppState, _cx: JobContext) -> Result {
        tracing::info!("this runs once a night, however many replicas there are");
        Ok(())
    }
}
