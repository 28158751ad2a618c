//! Jobs that replace or deduplicate others.

use std::time::Duration;

use igo_jobs::Options;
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
    let keyed = || Options::new().deduplicate("k");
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
    assert_eq!(queue.stored(), 0);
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
    // What recovery leaves of the job of a replica that was taken for dead.
    queue.postgres.sql(
        "update graphile_worker._private_jobs \
         set locked_by = null, locked_at = null, run_at = now() + interval '1 hour'",
    );
    let later = Options::new().replace("k").delay(Duration::from_secs(3600));
    assert_eq!(replica.enqueue("new", Act::Succeed, later), id);
    queue.release(1);
    replica.expect_clean();
    assert_eq!(queue.rows("payload->>'name'"), "new");
}
