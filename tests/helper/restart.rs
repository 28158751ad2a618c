//! A deploy in the middle of a cron job, as the manual tells a test to act it out.

use std::time::SystemTime;

use igo_core::{App, Config, Result};
use igo_db::Db;
use igo_jobs::{Job, JobContext, Jobs};
use igo_test::TestApp;
use igo_tests::{PATIENCE, Postgres};
use serde::{Deserialize, Serialize};
use tokio::{sync::mpsc, time::timeout};

/// Where an attempt tells the step at which it begins, and its cron time.
type Beginnings = mpsc::UnboundedSender<(u8, Option<SystemTime>)>;

#[derive(Serialize, Deserialize)]
struct Rare {
    step: u8,
}

impl Job for Rare {
    const NAME: &str = "rare";
    type State = Beginnings;

    async fn run(self, beginnings: Beginnings, cx: JobContext) -> Result {
        beginnings.send((self.step, cx.cron_time()))?;
        if self.step == 0 {
            cx.stop().or(std::future::pending::<()>()).await;
            cx.save_progress(&Self { step: 1 }).await?;
        }
        Ok(())
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: use tests/run"]
async fn a_cron_job_goes_on_after_a_restart() -> Result {
    let postgres = Postgres::start();
    let (beginnings, mut begun) = mpsc::unbounded_channel();
    let assemble = async |app: &mut App| {
        let db = Db::open(app, "main").await?;
        let jobs = Jobs::open(app, &db).await?;
        jobs.work(app, beginnings.clone()).cron("0 0 29 2 *", Rare { step: 0 }).start()?;
        Ok(jobs)
    };
    let config = Config::default().set("db.main.url", postgres.url());
    let app = TestApp::start_with(config, assemble).await?;
    let leap_day = humantime::parse_rfc3339("2024-02-29T00:00:00Z")?;

    app.state().enqueue_cron::<Rare>(leap_day).await?;
    assert_eq!(timeout(PATIENCE, begun.recv()).await?, Some((0, Some(leap_day))));
    let _app = app.restart(assemble).await?;
    assert_eq!(timeout(PATIENCE, begun.recv()).await?, Some((1, Some(leap_day))));
    Ok(())
}
