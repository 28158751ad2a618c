//! Durable jobs, on a real PostgreSQL.

mod chaos;
mod enqueue;
mod fleet;
mod replicas;
mod running;
mod scripts;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use igo_core::{
    App, Config, Result,
    anyhow::{Context, anyhow, bail},
};
use igo_db::Db;
use igo_jobs::{DoNotRetry, Job, JobContext, Jobs, Options};
use igo_tests::{Postgres, eventually};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use crate::fixtures::{Embedded, settings};

/// A job that does what the test asks. Each attempt first marks its name and its number.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Step {
    name: String,
    act: Act,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Act {
    Succeed,
    Fail,
    Panic,
    GiveUp,
    /// Waits until the test releases it.
    Hold,
    /// Waits for the drain, and then resumes as a step that succeeds.
    SaveAtStop,
    Block,
}

fn step(name: &str, act: Act) -> Step {
    Step { name: name.into(), act }
}

/// What the replicas of one test share.
#[derive(Clone)]
struct Stage {
    marks: Arc<Mutex<Vec<String>>>,
    released: Arc<Semaphore>,
}

impl Job for Step {
    const NAME: &str = "step";
    type State = Stage;

    async fn run(self, stage: Stage, cx: JobContext) -> Result {
        stage.marks.lock().unwrap().push(format!("{} {}", self.name, cx.attempt()));
        match self.act {
            Act::Succeed => Ok(()),
            Act::Fail => bail!("it went\0 wrong"),
            Act::Panic => panic!("it went very wrong"),
            Act::GiveUp => Err(anyhow!("no such user")).context(DoNotRetry).context("in a step"),
            Act::Hold => Ok(stage.released.acquire().await.map(|permit| permit.forget())?),
            Act::SaveAtStop => {
                assert_eq!(cx.deadline(), None);
                cx.stop().requested().await;
                while cx.deadline().is_none() {
                    tokio::task::yield_now().await;
                }
                cx.resume_with(step("rest", Act::Succeed))
            }
            Act::Block => {
                // Another thread has to take over this one's duties, as after any task that blocks.
                tokio::task::block_in_place(|| {
                    while stage.released.try_acquire().is_err() {
                        std::thread::sleep(Duration::from_millis(5));
                    }
                });
                Ok(())
            }
        }
    }
}

/// One database, and the stage of all replicas on it.
struct Queue {
    postgres: Postgres,
    stage: Stage,
}

type Replica = Embedded<(Db, Jobs)>;

impl Queue {
    fn start() -> Self {
        let stage = Stage { marks: Arc::default(), released: Arc::new(Semaphore::new(0)) };
        Self { postgres: Postgres::start(), stage }
    }

    fn config(&self, extra: &[(&str, &str)]) -> Config {
        let config = settings().set("db.main.url", self.postgres.url());
        extra.iter().fold(config, |config, (key, value)| config.set(key, value))
    }

    async fn assemble(&self, app: &mut App) -> Result<(Db, Jobs)> {
        let db = Db::open(app, "main").await?;
        let jobs = Jobs::open(app, &db).await?;
        jobs.work(app, self.stage.clone()).job::<Step>().start()?;
        Ok((db, jobs))
    }

    fn replica(&self, extra: &[(&str, &str)]) -> Replica {
        Embedded::try_start(self.config(extra), async |app| self.assemble(app).await).unwrap()
    }

    /// A replica that only enqueues.
    fn client(&self) -> Replica {
        self.replica(&[("jobs.concurrency", "0")])
    }

    fn marks(&self) -> Vec<String> {
        self.stage.marks.lock().unwrap().clone()
    }

    #[track_caller]
    fn wait_for(&self, mark: &str) {
        eventually(mark, || self.marks().iter().any(|it| it == mark));
    }

    fn release(&self, count: usize) {
        self.stage.released.add_permits(count);
    }

    /// These columns of every stored job.
    #[track_caller]
    fn rows(&self, columns: &str) -> String {
        rows(&self.postgres, columns)
    }

    #[track_caller]
    fn wait_for_rows(&self, columns: &str, expected: &str) {
        eventually(&format!("{columns} is {expected:?}"), || self.rows(columns) == expected);
    }

    /// Cuts short every wait for a retry.
    fn make_due(&self) {
        self.postgres.sql("update graphile_worker._private_jobs set run_at = now()");
    }
}

#[track_caller]
fn rows(postgres: &Postgres, columns: &str) -> String {
    postgres.sql(&format!("select {columns} from graphile_worker._private_jobs order by id"))
}

impl Replica {
    #[track_caller]
    fn enqueue(&self, name: &str, act: Act, options: Options) -> i64 {
        let (db, jobs) = &self.state;
        self.run(jobs.enqueue_with(db, step(name, act), options)).unwrap()
    }

    #[track_caller]
    fn add(&self, name: &str, act: Act) -> i64 {
        self.enqueue(name, act, Options::new())
    }

    fn run_due(&self) -> Result<usize> {
        self.run(self.state.1.run_due())
    }

    #[track_caller]
    fn enqueued(&self) -> Vec<String> {
        let steps = self.run(self.state.1.enqueued::<Step>()).unwrap();
        steps.into_iter().map(|step| step.name).collect()
    }
}
