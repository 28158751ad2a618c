//! Enqueuing: transactions, options and refusals.

use std::time::{Duration, SystemTime};

use igo_jobs::{EnqueueError, Options};
use igo_tests::assert_has;

use super::{
    queue::{Handles, Queue},
    step::{Act, Urgent, step},
};

const HOUR: Duration = Duration::from_secs(3600);

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_job_exists_if_and_only_if_its_transaction_commits() {
    let queue = Queue::start();
    let client = queue.client();
    let Handles { db, jobs } = &client.state;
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
    assert_eq!(client.run_due().unwrap(), 1);
    assert_eq!(queue.marks(), ["kept 1"]);
    assert!(client.enqueued().is_empty());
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
fn options_come_from_the_call_then_the_job_then_the_settings() {
    let queue = Queue::start();
    let client = queue.replica(&[("jobs.concurrency", "0"), ("jobs.max_attempts", "7")]);
    let Handles { db, jobs } = &client.state;
    client.run(jobs.enqueue_with(db, Urgent, Options::new().max_attempts(3))).unwrap();
    client.run(jobs.enqueue(db, Urgent)).unwrap();
    client.add("plain", Act::Succeed);
    assert_eq!(queue.rows("priority, max_attempts"), "-5|3\n-5|2\n0|7");

    assert_eq!(client.run_due().unwrap(), 1);
    assert_eq!(queue.rows("attempts"), "0\n0", "a job of an unknown name was touched");
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_job_that_cannot_be_stored_is_refused_without_ending_the_transaction() {
    let queue = Queue::start();
    let client = queue.client();
    let Handles { db, jobs } = &client.state;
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
    let largest = "é".repeat((1 << 19) - 20);
    let options =
        Options::new().replace("é".repeat(512)).serial_queue("é".repeat(128)).max_attempts(32_767);
    client.run(jobs.enqueue_with(&mut tx, step(&largest, Act::Succeed), options)).unwrap();
    client.run(tx.commit()).unwrap();
    // `assert_eq!` would print a megabyte.
    assert!(client.enqueued() == [largest]);
}
