//! Enqueuing: transactions, options, refusals, the schema and the helpers for users' tests.

use std::{
    thread,
    time::{Duration, SystemTime},
};

use igo_core::{App, Result};
use igo_db::Db;
use igo_jobs::{EnqueueError, Job, JobContext, Jobs, Options};
use igo_tests::assert_has;
use serde::{Deserialize, Serialize};

use super::{Act, Queue, Stage, Step, step};
use crate::fixtures::Embedded;

const HOUR: Duration = Duration::from_secs(3600);

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_job_exists_if_and_only_if_its_transaction_commits() {
    let queue = Queue::start();
    let client = queue.client();
    let (db, jobs) = &client.state;
    client.run(async {
        for (name, commits) in [("dropped", false), ("kept", true)] {
            let mut tx = db.transaction().await.unwrap();
            jobs.enqueue(&mut tx, step(name, Act::Succeed)).await.unwrap();
            assert_eq!(jobs.run_due().await.unwrap(), 0, "it ran before the commit");
            if commits {
                tx.commit().await.unwrap();
            }
        }
    });
    assert_eq!(client.enqueued(), ["kept"]);
    assert_eq!((client.run_due().unwrap(), queue.marks()), (1, vec!["kept 1".into()]));
    assert_eq!(client.enqueued(), [""; 0]);
    client.expect_clean();
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn due_jobs_run_by_priority_and_then_in_order() {
    let queue = Queue::start();
    let client = queue.client();
    for (name, options) in [
        ("low", Options::new().priority(1)),
        ("plain", Options::new()),
        ("delayed", Options::new().delay(HOUR).priority(-9)),
        ("future", Options::new().run_at(SystemTime::now() + HOUR)),
        ("past", Options::new().run_at(SystemTime::now() - HOUR)),
        ("high", Options::new().priority(-1)),
    ] {
        client.enqueue(name, Act::Succeed, options);
    }
    client.run_due().unwrap();
    assert_eq!(queue.marks(), ["high 1", "past 1", "plain 1", "low 1"]);
    assert_eq!(queue.rows("round(extract(epoch from run_at - now()) / 3600)"), "1\n1");
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_key_replaces_or_deduplicates_and_a_failed_job_gives_its_key_up() {
    let queue = Queue::start();
    let client = queue.client();
    let add = |name, act, options: &Options| client.enqueue(name, act, options.clone());
    let (replace, once) = (Options::new().replace("a'b"), Options::new().deduplicate("c"));
    assert_eq!(add("old", Act::Succeed, &replace), add("new", Act::Succeed, &replace));
    assert_eq!(add("first", Act::GiveUp, &once), add("second", Act::Succeed, &once));
    assert_eq!(client.enqueued(), ["new", "first"]);

    assert_has(&client.run_due().unwrap_err().to_string(), &["'step' failed", "no such user"]);
    add("third", Act::Succeed, &once);
    assert_eq!(client.enqueued(), ["first", "third"]);
}

#[derive(Serialize, Deserialize)]
struct Urgent;

impl Job for Urgent {
    const NAME: &str = "urgent";
    type State = Stage;

    async fn run(self, _: Stage, _: JobContext) -> Result {
        Ok(())
    }

    fn options(&self) -> Options {
        Options::new().priority(-5).max_attempts(2)
    }
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn options_come_from_the_call_then_the_job_then_the_settings() {
    let queue = Queue::start();
    let client = queue.replica(&[("jobs.concurrency", "0"), ("jobs.max_attempts", "7")]);
    let (db, jobs) = &client.state;
    client.run(jobs.enqueue_with(db, Urgent, Options::new().max_attempts(3))).unwrap();
    client.run(jobs.enqueue(db, Urgent)).unwrap();
    client.add("plain", Act::Succeed);
    assert_eq!(queue.rows("priority, max_attempts"), "-5|3\n-5|2\n0|7");

    assert_eq!(client.run_due().unwrap(), 1);
    assert_eq!(queue.rows("attempts"), "0\n0", "a job of an unknown name was touched");
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn what_cannot_be_stored_is_refused_and_the_transaction_goes_on() {
    let queue = Queue::start();
    let client = queue.client();
    let (db, jobs) = &client.state;
    let mut tx = client.run(db.transaction()).unwrap();
    for (name, options, cause) in [
        ("x".repeat(1 << 20), Options::new(), "the limit is 1048576"),
        ("hush\0".into(), Options::new(), "NUL"),
        ("a".into(), Options::new().replace("k".repeat(513)), "its key must have 1 to 512"),
        ("a".into(), Options::new().deduplicate(""), "its key"),
        ("a".into(), Options::new().serial_queue("q\0"), "its queue's name"),
        ("a".into(), Options::new().max_attempts(0), "its attempts"),
        ("a".into(), Options::new().max_attempts(40_000), "its attempts"),
        ("a".into(), Options::new().timeout(Duration::ZERO), "its time-out"),
        ("a".into(), Options::new().delay(Duration::MAX), "its time to run"),
    ] {
        let refused = client.run(jobs.enqueue_with(&mut tx, step(&name, Act::Succeed), options));
        let error = refused.unwrap_err();
        assert!(matches!(error, EnqueueError::Refused { .. }), "{error}");
        assert_has(&error.to_string(), &["the job 'step' was refused", cause]);
        assert!(!error.to_string().contains("hush"));
    }
    let (largest, longest) = ("é".repeat((1 << 19) - 20), "é".repeat(512));
    let options =
        Options::new().replace(longest).serial_queue("é".repeat(128)).max_attempts(32_767);
    client.run(jobs.enqueue_with(&mut tx, step(&largest, Act::Succeed), options)).unwrap();
    client.run(tx.commit()).unwrap();
    assert!(client.enqueued() == [largest]);
}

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
fn a_mistake_in_the_list_of_jobs_stops_the_start_and_names_the_job() {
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
    assert_has(&queue.replica(&[]).run_due().unwrap_err().to_string(), &["jobs.concurrency = 0"]);
}
