//! The specimen's durable jobs.

use std::{collections::BTreeMap, env, time::Duration};

use igo_core::{
    App, Result,
    anyhow::{Context, ensure},
};
use igo_db::Db;
use igo_jobs::{Job, JobContext, Jobs};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use crate::{is_set, marks::mark};

/// Marks `start ID`, sleeps for `ms` without looking at its stop, and marks `done ID`. With
/// `fail=K` its first K attempts fail after the sleep, and with `abort=true` it aborts the process.
/// With `hang=true` its first attempt never ends.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Work {
    parameters: BTreeMap<String, String>,
}

impl Work {
    fn get(&self, key: &str) -> &str {
        self.parameters.get(key).map_or("0", String::as_str)
    }
}

impl Job for Work {
    const NAME: &str = "work";
    type State = ();

    async fn run(self, (): (), cx: JobContext) -> Result {
        mark(&format!("start {}", self.get("id")))?;
        sleep(Duration::from_millis(self.get("ms").parse()?)).await;
        if self.get("abort") == "true" {
            std::process::abort();
        }
        if self.get("hang") == "true" && cx.attempt() == 1 {
            std::future::pending::<()>().await;
        }
        ensure!(cx.attempt() > self.get("fail").parse()?, "specimen job error");
        mark(&format!("done {}", self.get("id")))
    }
}

#[derive(Serialize, Deserialize)]
struct Tick;

impl Job for Tick {
    const NAME: &str = "tick";
    type State = ();

    async fn run(self, (): (), cx: JobContext) -> Result {
        let time = cx.cron_time().context("cron gave no time")?;
        mark(&format!("cron {}", humantime::format_rfc3339_seconds(time)))
    }
}

pub(crate) async fn open(app: &mut App, db: Option<&Db>) -> Result<Option<Jobs>> {
    if !is_set("SPECIMEN_JOBS") {
        return Ok(None);
    }
    let jobs = Jobs::open(app, db.context("no DATABASE_URL")?).await?;
    let worker = jobs.work(app, ()).job::<Work>();
    match env::var("SPECIMEN_CRON") {
        Ok(schedule) => worker.cron(&schedule, Tick).start()?,
        Err(_) => worker.start()?,
    }
    Ok(Some(jobs))
}

/// Enqueues in a transaction, which is rolled back with `rollback=true`.
pub(crate) async fn enqueue(jobs: &Jobs, db: &Db, work: Work) -> Result {
    let rolls_back = work.get("rollback") == "true";
    let mut transaction = db.transaction().await?;
    jobs.enqueue(&mut transaction, work).await?;
    if rolls_back {
        transaction.rollback().await?;
    } else {
        transaction.commit().await?;
    }
    Ok(())
}
