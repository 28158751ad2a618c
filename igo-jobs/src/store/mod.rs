//! The statements on the queue's tables. The intricate ones are functions in `schema/sql/`.
//!
//! Each has a time limit. Each is also safe to repeat, since after an error it is unknown whether
//! it took effect.

mod batch;
mod claim;
mod cron;
mod fence;
mod outcome;
mod param;
mod replicas;

use std::{sync::Arc, time::Duration};

use igo_core::{Result, anyhow::bail};
use igo_db::{
    __private::{query_unprepared, retire_side_pool},
    Db, Row,
};
use tokio::{sync::Semaphore, time::timeout};
use tokio_postgres::types::ToSql;

pub(crate) use self::{
    batch::{Batch, NewJob},
    claim::{Claim, Claimed, Room},
    cron::CronName,
    fence::Fence,
    outcome::{Ended, Fate, Outcome},
    param::Param,
    replicas::Introduction,
};

/// The channel on which the engine announces new jobs.
pub(crate) const CHANNEL: &str = "jobs:insert";
/// The size of a replica's own pool. One of its connections is kept free for heartbeats.
pub(crate) const CONNECTIONS: u32 = 6;

/// The time limit of a statement that reads a bounded number of rows.
const TIME_LIMIT: Duration = Duration::from_secs(10);
/// The time limit of a statement that reads a whole table.
pub(crate) const SCAN_TIME_LIMIT: Duration = Duration::from_secs(120);

pub(crate) struct Store {
    pub(crate) db: Db,
    /// The name under which this store locks jobs. igo recovers only the jobs of names that begin
    /// with `igo_`, since other workers on the same queue have their own way to recover jobs.
    replica: Arc<str>,
    /// One permit for each statement that may run at a time, apart from a heartbeat.
    turns: Semaphore,
}

impl Store {
    /// A store that shares the app's pool.
    pub(crate) fn on_app_pool(db: Db) -> Self {
        Self::new(db, Semaphore::MAX_PERMITS)
    }

    /// A store that has a side pool of [`CONNECTIONS`] to itself.
    pub(crate) fn on_own_pool(db: Db) -> Self {
        Self::new(db, CONNECTIONS as usize - 1)
    }

    fn new(db: Db, turns: usize) -> Self {
        let replica = format!("igo_{:016x}", fastrand::u64(..)).into();
        Self { db, replica, turns: Semaphore::new(turns) }
    }

    pub(crate) async fn query(&self, sql: &str, params: &[&dyn Param]) -> Result<Vec<Row>> {
        self.query_within(TIME_LIMIT, sql, params).await
    }

    pub(crate) async fn query_within(
        &self,
        limit: Duration,
        sql: &str,
        params: &[&dyn Param],
    ) -> Result<Vec<Row>> {
        let _turn = self.turns.acquire().await?;
        self.query_out_of_turn(limit, sql, params).await
    }

    async fn query_out_of_turn(
        &self,
        limit: Duration,
        sql: &str,
        params: &[&dyn Param],
    ) -> Result<Vec<Row>> {
        let typed: Vec<_> =
            params.iter().map(|param| (*param as &(dyn ToSql + Sync), param.sql_type())).collect();
        let waited = match timeout(limit, query_unprepared(&self.db, sql, &typed)).await {
            Ok(Err(igo_db::Error::TimedOut { limit: query_timeout, .. })) => query_timeout,
            Ok(answer) => return Ok(answer?),
            Err(_) => limit,
        };
        // If a proxy has gone mute, each idle connection would take as long to be found out.
        retire_side_pool(&self.db, "a statement got no answer");
        bail!("a statement got no answer within {waited:?}")
    }

    /// Tells idle replicas and Node.js workers that `count` jobs may be due.
    pub(crate) async fn announce(&self, count: usize) -> Result {
        let message = format!(r#"{{"count":{count}}}"#);
        self.query("select pg_notify($1, $2)", &[&CHANNEL, &message]).await?;
        Ok(())
    }
}
