//! Jobs that replace or deduplicate others.

use std::time::Duration;

use igo_jobs::{Filter, JobState, Options};
use igo_tests::{assert_has, eventually};

use super::{
    queue::{Handles, Queue},
    step::{Act, step},
};

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_job_replaces_the_waiting_one_with_its_key() {
    let queue = Queue::start();
    let client = queue.client();
    let old = client.enqueue("old", Act::Succeed, Options::new().replace("a'b"));
    let new = client.enqueue("new", Act::Succeed, Options::new().replace("a'b"));
    assert_eq!(old, new);
    assert_eq!(client.enqueued(), ["new"]);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_key_deduplicates_until_its_job_has_failed_for_good() {
    let queue = Queue::start();
    let client = queue.client();
    let once = || Options::new().deduplicate("c");
    let first = client.enqueue("first", Act::GiveUp, once());
    let second = client.enqueue("second", Act::Succeed, once());
    assert_eq!(first, second);
    assert_eq!(client.enqueued(), ["first"]);

    assert_has(&client.run_due().unwrap_err().to_string(), &["'step' failed", "no such user"]);
    client.enqueue("third", Act::Succeed, once());
    assert_eq!(client.enqueued(), ["first", "third"]);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_transaction_that_has_used_a_running_jobs_key_holds_up_no_other_job() {
    let queue = Queue::start();
    let replica = queue.replica(&[]);
    let Handles { db, jobs } = &replica.state;
    let keyed = || Options::new().replace("k");
    replica.enqueue("keyed", Act::Hold, keyed());
    queue.wait_for("keyed 1");
    let mut tx = replica.run(db.transaction()).unwrap();
    replica.run(jobs.enqueue_with(&mut tx, step("same", Act::Succeed), keyed())).unwrap();
    queue.release(1);
    eventually("it ends", || replica.gauge("jobs_running") == 0.0);
    replica.add("other", Act::Succeed);
    queue.wait_for("other 1");
    replica.drain();
    replica.run(tx.commit()).unwrap();
    replica.expect_clean();
    assert_eq!(queue.rows("payload->>'name'"), "same");
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn an_open_transaction_does_not_hold_up_the_job_that_it_duplicates() {
    let queue = Queue::start();
    let client = queue.client();
    let Handles { db, jobs } = &client.state;
    let keyed = || Options::new().deduplicate("k");
    let id = client.enqueue("first", Act::Succeed, keyed());
    let mut tx = client.run(db.transaction()).unwrap();
    let duplicate = jobs.enqueue_with(&mut tx, step("duplicate", Act::Succeed), keyed());
    assert_eq!(client.run(duplicate).unwrap(), id);

    let replica = queue.replica(&[]);
    queue.wait_until_empty();
    client.enqueue("third", Act::Succeed, keyed());
    queue.wait_until_empty();
    replica.expect_clean();
    client.run(tx.commit()).unwrap();
    assert_eq!(queue.marks(), ["first 1", "third 1"]);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_failed_job_is_retried_only_while_no_other_has_its_key() {
    let queue = Queue::start();
    let client = queue.client();
    let jobs = &client.state.jobs;
    let retry_failed = || client.run(jobs.retry(&Filter::all().state(JobState::Failed))).unwrap();
    let fail = |options| {
        let id = client.enqueue("fails", Act::GiveUp, options);
        client.run_due().unwrap_err();
        id
    };
    let first = fail(Options::new().deduplicate("k"));
    let second = fail(Options::new().replace("k"));
    // The engine's own function takes the key, too.
    queue.postgres.sql("select graphile_worker.add_job('other', job_key => 'k')");
    assert!(retry_failed().is_empty());

    client.run(jobs.cancel(&Filter::all().name("other"))).unwrap();
    assert_eq!(retry_failed(), [second]);
    assert_eq!(queue.rows("key, is_available"), "|f\nk|t");

    client.run_due().unwrap_err();
    assert_eq!(client.run(jobs.retry(&Filter::ids([first]))).unwrap(), [first]);
    assert_eq!(queue.rows("key, is_available"), "k|t\n|f");
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_job_that_was_replaced_and_then_resumes_does_not_run_again() {
    let queue = Queue::start();
    let replica = queue.replica(&[]);
    replica.enqueue("old", Act::HoldAndResume, Options::new().replace("k"));
    queue.wait_for("old 1");
    replica.enqueue("new", Act::Succeed, Options::new().replace("k"));
    queue.release(1);
    queue.wait_until_empty();
    assert_eq!(queue.marks(), ["old 1", "new 1"]);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_job_that_was_replaced_and_then_fails_is_not_kept() {
    let queue = Queue::start();
    let replica = queue.replica(&[]);
    replica.enqueue("old", Act::Hold, Options::new().replace("k"));
    queue.wait_for("old 1");
    replica.enqueue("new", Act::Succeed, Options::new().replace("k"));
    queue.stage.released.close();
    queue.wait_until_empty();
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_late_completion_does_not_delete_the_job_that_has_taken_over_its_row() {
    let queue = Queue::start();
    let replica = queue.replica(&[]);
    let id = replica.enqueue("old", Act::Hold, Options::new().replace("k"));
    queue.wait_for("old 1");
    queue.presume_dead();
    let later = Options::new().replace("k").delay(Duration::from_secs(3600));
    assert_eq!(replica.enqueue("new", Act::Succeed, later), id);
    queue.release(1);
    replica.expect_clean();
    assert_eq!(queue.rows("payload->>'name'"), "new");
}
