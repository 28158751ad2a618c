//! Start-up: the schema, the list of jobs, and the apps that must run none.

use std::{thread, time::Duration};

use igo_core::{App, Context, Plugin, Result, anyhow::bail, async_trait};
use igo_db::Db;
use igo_jobs::{Job, JobContext, Jobs};
use igo_tests::assert_has;
use serde::{Deserialize, Serialize};
use tokio::{runtime::Runtime, time::sleep};

use super::{
    queue::Queue,
    step::{Act, Stage, Step, Urgent},
};
use crate::fixtures::Embedded;

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn replicas_that_start_at_once_install_the_schema_once() {
    let queue = Queue::start();
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| queue.replica(&[("db.main.max_size", "1")]).add("a", Act::Succeed));
        }
    });
    let migrations = "select count(*) = max(id) from graphile_worker.migrations";
    assert_eq!(queue.postgres.sql(migrations), "t");
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_database_that_cannot_hold_every_message_is_refused() {
    let queue = Queue::start();
    queue.postgres.sql("create database latin encoding latin1 locale 'C' template template0");
    let url = queue.postgres.url().replace("/postgres", "/latin");
    let config = queue.config(&[("db.main.url", &url)]);
    let error = Embedded::try_start(config, async |app| queue.assemble(app).await).err().unwrap();
    assert_has(&error.to_string(), &["the job queue", "UTF8", "LATIN1"]);
}

/// Another type with the name of `Step`.
#[derive(Serialize, Deserialize)]
struct Twin;

impl Job for Twin {
    const NAME: &str = "step";
    type State = Stage;

    async fn run(self, _: Stage, _: JobContext) -> Result {
        Ok(())
    }
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_mistake_in_the_list_of_jobs_is_named_in_the_failed_start() {
    let queue = Queue::start();
    let start = |schedule: &str| {
        let assemble = async |app: &mut App| {
            let db = Db::open(app, "main").await?;
            let jobs = Jobs::open(app, &db).await?;
            let worker = jobs.work(app, queue.stage.clone()).job::<Step>();
            worker.cron(schedule, Urgent).job::<Step>().job::<Twin>().start()
        };
        Embedded::try_start(queue.config(&[]), assemble).err().unwrap().to_string()
    };
    assert_has(
        &start("0 25 * * *"),
        &["the job 'urgent'", "\"0 25 * * *\" is not a valid cron schedule"],
    );
    assert_has(&start(" 0  3\t* * * "), &["the job 'step'", "another type has the same name"]);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn run_due_is_refused_while_jobs_run_in_the_background() {
    let queue = Queue::start();
    let error = queue.replica(&[]).run_due().unwrap_err();
    assert_has(&error.to_string(), &["jobs.concurrency = 0"]);
}

/// A plugin that fails to start, after long enough for a job to be claimed.
struct FailsToStart;

#[async_trait]
impl Plugin for FailsToStart {
    fn name(&self) -> &str {
        "fails"
    }

    async fn start(&self, _: &Context) -> Result {
        sleep(Duration::from_millis(300)).await;
        bail!("it cannot start")
    }
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn neither_a_script_nor_a_start_that_fails_runs_a_job() {
    let queue = Queue::start();
    let runtime = Runtime::new().unwrap();
    let configured = App::configure(queue.config(&[]), async |app| queue.assemble(app).await);
    let (app, state) = runtime.block_on(configured).unwrap();
    let script = Embedded { app, state, runtime };
    script.add("a", Act::Succeed);

    let broken = async |app: &mut App| {
        queue.assemble(app).await?;
        app.add(FailsToStart);
        Ok(())
    };
    assert!(Embedded::try_start(queue.config(&[]), broken).is_err());
    script.expect_clean();
    assert!(queue.marks().is_empty());
    assert_eq!(queue.rows("attempts"), "0");
}
