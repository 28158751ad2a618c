//! Durable jobs and cron for igo, in the app's own PostgreSQL.
//!
//! A job exists if and only if the transaction that enqueued it commits. It then runs at least
//! once, despite deploys, crashes and outages. What it writes with [`JobContext::checkpoint`] or
//! [`JobContext::complete`] happens exactly once. The schema is Graphile Worker's, so Graphile
//! Worker's SQL functions and Node.js package work on the same jobs.
//!
//! ```no_run
//! use igo_core::{App, Result};
//! use igo_db::Db;
//! use igo_jobs::{Job, JobContext, Jobs};
//! use serde::{Deserialize, Serialize};
//!
//! #[derive(Serialize, Deserialize)]
//! struct Welcome {
//!     user: i64,
//! }
//!
//! impl Job for Welcome {
//!     const NAME: &str = "welcome";
//!     type State = Db;
//!
//!     async fn run(self, db: Db, _: JobContext) -> Result {
//!         db.execute("update users set welcomed = true where id = $1", &[&self.user]).await?;
//!         Ok(())
//!     }
//! }
//!
//! async fn assemble(app: &mut App) -> Result {
//!     let db = Db::open(app, "main").await?;
//!     let jobs = Jobs::open(app, &db).await?;
//!     jobs.work(app, db.clone()).job::<Welcome>().start()?;
//!     jobs.enqueue(&db, Welcome { user: 1 }).await?;
//!     Ok(())
//! }
//! ```

mod announcer;
mod attempt;
mod cron;
mod enqueue;
mod job;
mod jobs;
mod operate;
mod options;
mod payload;
mod replica;
mod report;
mod runner;
mod schema;
mod script;
mod settings;
mod store;
mod telemetry;
mod testing;
mod worker;

pub use crate::{
    enqueue::EnqueueError,
    job::{DoNotRetry, Job, JobContext},
    jobs::Jobs,
    operate::{CronStatus, Filter, JobState, KindStatus, QueueStatus, ReplicaStatus},
    options::Options,
    script::{jobs_script, migrate_script},
    worker::Worker,
};
