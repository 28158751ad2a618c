//! The specimen's durable jobs.

use std::{collections::BTreeMap, env, time::Duration};

use igo_core::{
    App, Result,
    anyhow::{Context, ensure},
};
use igo_db::Db;
use igo_jobs::{Job, JobContext, Jobs, Options};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use crate::{is_set, marks::mark};

/// Marks `start ID`, sleeps for `ms` without looking at its stop, and marks `done ID`. With
/// `fail=K` its first K attempts fail after the sleep, and with `abort=true` it aborts the process.
/// With `hang=true` its first attempt never ends, and with `block=true` it blocks its thread for ever.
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
    type State = Db;

    async fn run(self, _: Db, cx: JobContext) -> Result {
        mark(&format!("start {}", self.get("id")))?;
        while self.get("block") == "true" {
            std::thread::park();
        }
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

/// Inserts each number from 1 to `to` into the table `steps`. It sleeps for `ms` before each
/// transaction, which has `batch` numbers or else one, and ends with a checkpoint.
#[derive(Serialize, Deserialize)]
pub(crate) struct Count {
    to: i64,
    #[serde(default)]
    ms: u64,
    batch: Option<i64>,
    #[serde(default)]
    counted: i64,
}

impl Job for Count {
    const NAME: &str = "count";
    type State = Db;

    async fn run(mut self, db: Db, cx: JobContext) -> Result {
        const INSERT: &str = "insert into steps select generate_series($1::bigint + 1, $2::bigint)";
        while self.counted < self.to {
            sleep(Duration::from_millis(self.ms)).await;
            let last = self.to.min(self.counted + self.batch.unwrap_or(1));
            let mut tx = db.transaction().await?;
            tx.execute(INSERT, &[&self.counted, &last]).await?;
            self.counted = last;
            cx.checkpoint(tx, &self).await?;
        }
        Ok(())
    }

    fn wait_before_retry(_: u16) -> Duration {
        Duration::from_millis(200)
    }
}

#[derive(Serialize, Deserialize)]
struct Tick;

impl Job for Tick {
    const NAME: &str = "tick";
    type State = Db;

    async fn run(self, _: Db, cx: JobContext) -> Result {
        let time = cx.cron_time().context("cron gave no time")?;
        mark(&format!("cron {}", humantime::format_rfc3339_seconds(time)))
    }
}

pub(crate) async fn open(app: &mut App, db: Option<&Db>) -> Result<Option<Jobs>> {
    if !is_set("SPECIMEN_JOBS") {
        return Ok(None);
    }
    let db = db.context("no DATABASE_URL")?;
    let jobs = Jobs::open(app, db).await?;
    let worker = jobs.work(app, db.clone()).job::<Work>().job::<Count>();
    match env::var("SPECIMEN_CRON") {
        Ok(schedule) => worker.cron(&schedule, Tick).start()?,
        Err(_) => worker.start()?,
    }
    Ok(Some(jobs))
}

/// Enqueues in a transaction, which stays open for `hold` ms, and is rolled back with
/// `rollback=true`. With `dedupe=KEY` the job deduplicates on that key.
pub(crate) async fn enqueue(jobs: &Jobs, db: &Db, work: Work) -> Result {
    let rolls_back = work.get("rollback") == "true";
    let hold = Duration::from_millis(work.get("hold").parse()?);
    let options = match work.parameters.get("dedupe") {
        Some(key) => Options::new().deduplicate(key),
        None => Options::new(),
    };
    let mut transaction = db.transaction().await?;
    jobs.enqueue_with(&mut transaction, work, options).await?;
    if !hold.is_zero() {
        sleep(hold).await;
    }
    if rolls_back {
        transaction.rollback().await?;
    } else {
        transaction.commit().await?;
    }
    Ok(())
}
