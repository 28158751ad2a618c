//! What an app's own tests use.

use std::time::{Duration, SystemTime};

use igo_core::{App, Result};
use igo_db::Db;
use igo_jobs::{Job, JobContext, Jobs, Options};
use igo_tests::assert_has;
use serde::{Deserialize, Serialize};

use super::{
    queue::Queue,
    step::{Act, Stage, Step},
};
use crate::fixtures::Embedded;

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn run_scheduled_runs_each_waiting_job_once_and_in_order() {
    let queue = Queue::start();
    let client = queue.client();
    let run_scheduled = || client.run(client.state.jobs.run_scheduled());
    let in_hours = |hours: u64| Options::new().delay(Duration::from_secs(3600 * hours));
    client.enqueue("second", Act::Snooze, in_hours(2));
    client.enqueue("first", Act::Succeed, in_hours(1));
    assert_eq!(client.run_due().unwrap(), 0);
    assert_eq!(run_scheduled().unwrap(), 2);

    client.add("fails", Act::Fail);
    client.run_due().unwrap_err();
    run_scheduled().unwrap_err();
    assert_eq!(queue.marks(), ["first 1", "second 1", "fails 1", "fails 2"]);
}

/// Marks its cron time.
#[derive(Serialize, Deserialize)]
struct Nightly;

impl Job for Nightly {
    const NAME: &str = "nightly";
    type State = Stage;

    async fn run(self, stage: Stage, cx: JobContext) -> Result {
        stage.mark(&humantime::format_rfc3339(cx.cron_time().unwrap()).to_string(), &cx);
        Ok(())
    }
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn run_cron_runs_a_job_for_a_time_on_its_schedule() {
    let queue = Queue::start();
    let assemble = async |app: &mut App| {
        let db = Db::open(app, "main").await?;
        let jobs = Jobs::open(app, &db).await?;
        jobs.work(app, queue.stage.clone())
            .cron_in("Asia/Kathmandu", "0 2 29 2 *", Nightly)
            .start()?;
        Ok(jobs)
    };
    let app = Embedded::try_start(queue.config(&[("jobs.concurrency", "0")]), assemble).unwrap();
    let time = humantime::parse_rfc3339("2096-02-28T20:15:00Z").unwrap();
    assert_eq!(app.run(app.state.run_cron::<Nightly>(time)).unwrap(), 1);
    assert_eq!(queue.marks(), ["2096-02-28T20:15:00Z 1"]);

    let too_early = app.run(app.state.run_cron::<Nightly>(time - Duration::from_secs(60)));
    assert_has(&too_early.unwrap_err().to_string(), &["its next one is 2096-02-28T20:15:00Z"]);
    let other_job = app.run(app.state.run_cron::<Step>(SystemTime::now()));
    assert_has(&other_job.unwrap_err().to_string(), &["'step' has no cron line"]);
}
