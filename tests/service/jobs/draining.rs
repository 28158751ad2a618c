//! What a shutdown does with the jobs that are running.

use std::time::Duration;

use igo_core::App;
use igo_jobs::Options;
use igo_tests::{assert_has, eventually};
use tokio::sync::oneshot;

use super::{
    queue::{Queue, SHORT_DRAIN},
    step::Act,
};
use crate::fixtures::Embedded;

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_drain_waits_only_for_the_jobs_that_are_running() {
    let queue = Queue::start();
    let replica = queue.replica(&[("jobs.concurrency", "2")]);
    let id = replica.add("running", Act::Hold);
    queue.wait_for("running 1");
    assert_eq!(replica.gauge("jobs_running"), 1.0);
    replica.drain();
    replica.add("late", Act::Succeed);
    let waiting = replica.still_waiting_after(Duration::from_millis(1500));
    assert_has(&waiting, &[&format!("job_queue: job {id} 'step'")]);
    queue.release(1);
    replica.expect_clean();
    assert_eq!(queue.marks(), ["running 1"]);
    assert_eq!(queue.rows("attempts, locked_by"), "0|");
    eventually("its connections are closed", || queue.postgres.sessions("true") == 0);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn jobs_that_outlast_the_drain_go_back_with_no_attempt_spent() {
    let queue = Queue::start();
    let leaving = queue.replica(&SHORT_DRAIN);
    let only_attempt = || Options::new().max_attempts(1);
    leaving.enqueue("waits", Act::Hold, only_attempt().serial_queue("q"));
    leaving.enqueue("blocks", Act::Block, only_attempt());
    leaving.enqueue("replaced", Act::Hold, only_attempt().replace("k"));
    eventually("all three run", || queue.marks().len() == 3);
    leaving.drain();
    leaving.enqueue("successor", Act::Succeed, only_attempt().replace("k"));

    let report = leaving.report();
    assert_eq!(report.exit_code, 0);
    assert_eq!(report.handed_back.len(), 3);
    assert_has(&serde_json::to_string(&report).unwrap(), &["handed_back", "job_queue", "'step'"]);
    assert_eq!(queue.rows("attempts, is_available, run_at < now()"), ["0|t|t"; 3].join("\n"));
    queue.release(10);
    assert_eq!(queue.client().run_due().unwrap(), 3);
    assert_eq!(queue.marks()[3..], ["waits 1", "blocks 1", "successor 1"]);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_job_that_saves_its_progress_goes_on_in_the_next_replica() {
    let queue = Queue::start();
    let leaving = queue.replica(&[]);
    leaving.enqueue("long", Act::SaveAtStop, Options::new().max_attempts(1));
    queue.wait_for("long 1");
    let _next = queue.replica(&[]);
    let report = leaving.report();
    assert_eq!(report.failures, []);
    assert_eq!(report.handed_back, []);
    queue.wait_until_empty();
    assert_eq!(queue.marks(), ["long 1", "rest 1"]);
}

/// Polling would find them too, so this looks at the announcements themselves.
#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn replicas_listen_and_a_job_that_goes_back_is_announced() {
    let queue = Queue::start();
    let leaving = queue.replica(&[]);
    eventually("it listens", || queue.postgres.sessions("query = 'LISTEN \"jobs:insert\"'") == 1);
    leaving.add("long", Act::SaveAtStop);
    queue.wait_for("long 1");
    let client = queue.client();
    let mut news = client.run(client.state.db.listen("jobs:insert")).unwrap();
    leaving.expect_clean();
    assert_eq!(client.run(news.recv()), Some(igo_db::Delivery::Message(r#"{"count":1}"#.into())));
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn jobs_go_back_also_when_a_crash_shortens_the_drain() {
    let queue = Queue::start();
    let (crash, told_to_crash) = oneshot::channel();
    let assemble = async |app: &mut App| {
        app.worker("crashes", async |_| {
            told_to_crash.await?;
            panic!("it went very wrong")
        });
        queue.assemble(app).await
    };
    let config = queue.config(&[("shutdown.reserve", "4s")]);
    let leaving = Embedded::try_start(config, assemble).unwrap();
    leaving.add("waits", Act::Hold);
    queue.wait_for("waits 1");
    leaving.drain();
    crash.send(()).unwrap();

    assert_eq!(leaving.report().handed_back.len(), 1);
    assert_eq!(queue.rows("attempts, locked_by"), "0|");
}
