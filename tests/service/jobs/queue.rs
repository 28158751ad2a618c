//! Replicas in this process, on one database.

use std::sync::Arc;

use igo_core::{App, Config, Result};
use igo_db::Db;
use igo_jobs::{Jobs, Options};
use igo_tests::{PATIENCE, Postgres, eventually};
use tokio::sync::Semaphore;

use super::{
    step::{Act, Stage, Step, step},
    tally::Tally,
};
use crate::fixtures::{Embedded, settings};

/// A drain of 2 s, and plenty of time to close.
pub(super) const SHORT_DRAIN: [(&str, &str); 2] =
    [("shutdown.timeout", "12s"), ("shutdown.reserve", "10s")];

/// One database, and the stage of all replicas on it.
pub(super) struct Queue {
    pub(super) postgres: Postgres,
    pub(super) stage: Stage,
}

pub(super) type Replica = Embedded<Handles>;

pub(super) struct Handles {
    pub(super) db: Db,
    pub(super) jobs: Jobs,
}

impl Queue {
    pub(super) fn start() -> Self {
        let released = Arc::new(Semaphore::new(0));
        let stage = Stage { marks: Arc::default(), released, db: None };
        Self { postgres: Postgres::start(), stage }
    }

    pub(super) fn config(&self, extra: &[(&str, &str)]) -> Config {
        let mut config = settings().set("db.main.url", self.postgres.url());
        for (key, value) in extra {
            config = config.set(key, value);
        }
        config
    }

    pub(super) async fn assemble(&self, app: &mut App) -> Result<Handles> {
        let db = Db::open(app, "main").await?;
        let jobs = Jobs::open(app, &db).await?;
        let stage = Stage { db: Some(db.clone()), ..self.stage.clone() };
        jobs.work(app, stage).job::<Step>().job::<Tally>().start()?;
        Ok(Handles { db, jobs })
    }

    pub(super) fn replica(&self, extra: &[(&str, &str)]) -> Replica {
        Embedded::try_start(self.config(extra), async |app| self.assemble(app).await).unwrap()
    }

    /// A replica that only enqueues.
    pub(super) fn client(&self) -> Replica {
        self.replica(&[("jobs.concurrency", "0")])
    }

    pub(super) fn marks(&self) -> Vec<String> {
        self.stage.marks.lock().unwrap().clone()
    }

    #[track_caller]
    pub(super) fn wait_for(&self, mark: &str) {
        eventually(mark, || self.marks().iter().any(|made| made == mark));
    }

    pub(super) fn release(&self, count: usize) {
        self.stage.released.add_permits(count);
    }

    /// These columns of every stored job.
    #[track_caller]
    pub(super) fn rows(&self, columns: &str) -> String {
        rows(&self.postgres, columns)
    }

    #[track_caller]
    pub(super) fn wait_for_rows(&self, columns: &str, expected: &str) {
        eventually(&format!("{columns} is {expected:?}"), || self.rows(columns) == expected);
    }

    /// How many jobs are stored.
    #[track_caller]
    pub(super) fn stored(&self) -> usize {
        self.rows("id").lines().count()
    }

    #[track_caller]
    pub(super) fn wait_until_empty(&self) {
        eventually("the queue is empty", || self.stored() == 0);
    }

    /// The numbers that [`Tally`] has committed.
    #[track_caller]
    pub(super) fn tallied(&self) -> String {
        self.postgres.sql("select string_agg(n::text, ' ' order by n) from tally")
    }

    /// Leaves of every running job what recovery would, if its replica were taken for dead.
    pub(super) fn presume_dead(&self) {
        self.postgres.sql(
            "update graphile_worker._private_jobs
             set locked_by = null, locked_at = null, run_at = now() + interval '1 hour'",
        );
    }

    /// Adds `count` steps in SQL. `columns` are their queue's name and their time, and may use the
    /// counter `i`.
    pub(super) fn fill(&self, count: u32, name: &str, act: Act, columns: &str) {
        let payload = serde_json::to_string(&step(name, act)).unwrap();
        self.postgres.sql(&format!(
            "select count(*) from graphile_worker.add_jobs(array(
                 select ('step', '{payload}', {columns}, null, null, null, null)::graphile_worker.job_spec
                 from generate_series(1, {count}) as i
             ))"
        ));
    }

    /// Cuts short every wait for a retry.
    pub(super) fn make_due(&self) {
        self.postgres.sql("update graphile_worker._private_jobs set run_at = now()");
    }
}

#[track_caller]
pub(super) fn rows(postgres: &Postgres, columns: &str) -> String {
    postgres.sql(&format!("select {columns} from graphile_worker._private_jobs order by id"))
}

impl Replica {
    #[track_caller]
    pub(super) fn enqueue(&self, name: &str, act: Act, options: Options) -> i64 {
        let Handles { db, jobs } = &self.state;
        self.run(jobs.enqueue_with(db, step(name, act), options)).unwrap()
    }

    #[track_caller]
    pub(super) fn add(&self, name: &str, act: Act) -> i64 {
        self.enqueue(name, act, Options::new())
    }

    pub(super) fn run_due(&self) -> Result<usize> {
        self.run(self.state.jobs.run_due())
    }

    #[track_caller]
    pub(super) fn enqueued(&self) -> Vec<String> {
        let steps = self.run(self.state.jobs.enqueued::<Step>()).unwrap();
        steps.into_iter().map(|step| step.name).collect()
    }

    /// Why the queue fails its health check, if it does.
    pub(super) fn complaint(&self) -> Option<String> {
        let checks = self.run(self.app.check(PATIENCE));
        let (_, verdict) = checks.into_iter().find(|(name, _)| name == "job_queue").unwrap();
        verdict.err().map(|error| format!("{error:#}"))
    }

    /// Returns the value of a gauge, unless the replica has none to give.
    pub(super) fn try_gauge(&self, name: &str) -> Option<f64> {
        let mut gauges = self.app.gauges().into_iter().flat_map(|(_, gauges)| gauges);
        gauges.find(|gauge| gauge.name == name).map(|gauge| gauge.value)
    }
}
