//! Pausing kinds of job, and cancelling running jobs.

use igo_jobs::{Filter, Options};
use igo_tests::{eventually, succeed};

use super::{
    fleet::{Fleet, enqueue, operator},
    queue::{Queue, rows},
    step::Act,
    tally::Way,
};

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_paused_kind_waits_on_every_replica_while_the_others_run() {
    let queue = Queue::start();
    let old = queue.replica(&[]);
    old.run(old.state.jobs.pause("step")).unwrap();
    old.add("paused", Act::Succeed);
    old.enqueue("serial", Act::Succeed, Options::new().serial_queue("q"));
    let new = queue.replica(&[]);
    new.tally(1, Way::Complete);
    queue.release(1);
    queue.wait_for_rows("attempts", "0\n0");
    assert_eq!(queue.marks(), ["tally 1 1"]);

    new.run(new.state.jobs.resume("step")).unwrap();
    queue.wait_until_empty();
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_pause_of_the_whole_queue_lasts_until_all_is_resumed() {
    let queue = Queue::start();
    let client = queue.client();
    let jobs = &client.state.jobs;
    client.add("a", Act::Succeed);
    client.run(jobs.pause_all()).unwrap();
    client.run(jobs.resume("step")).unwrap();
    assert_eq!(client.run_due().unwrap(), 0);
    let status = client.run(jobs.status()).unwrap();
    assert!(status.all_paused && status.jobs.iter().all(|kind| kind.paused), "{status:?}");

    client.run(jobs.pause("step")).unwrap();
    client.run(jobs.resume_all()).unwrap();
    assert_eq!(client.run_due().unwrap(), 1);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_cancelled_job_is_told_to_stop_and_cannot_resume() {
    let queue = Queue::start();
    let replica = queue.replica(&[]);
    let id =
        replica.enqueue("long", Act::SaveAtStop, Options::new().serial_queue("q").deduplicate("k"));
    queue.wait_for("long 1");
    let cancelled = replica.run(replica.state.jobs.cancel_running(&Filter::ids([id]))).unwrap();
    assert_eq!(cancelled, [id]);
    replica.enqueue("next", Act::Succeed, Options::new().serial_queue("q").deduplicate("k"));
    queue.wait_until_empty();
    assert_eq!(queue.marks(), ["long 1", "next 1"]);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_cancelled_job_that_does_not_stop_is_dropped() {
    let fleet = Fleet::start();
    let mut replica = fleet.replica(&[]);
    assert_eq!(enqueue(&replica, "id=1&ms=600000"), 200);
    fleet.wait_for("start", "1", 1);
    assert_eq!(
        succeed(&mut operator(&fleet.postgres, "cancel --running 1")),
        "1 job(s) cancelled.\n"
    );
    replica.wait_for("job 1 'work' was cancelled, and will not run again");
    assert_eq!(rows(&fleet.postgres, "id"), "");
    assert!(!replica.stop().contains("failed"));
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_cancelled_job_whose_replica_is_killed_is_not_recovered() {
    let queue = Queue::start();
    let killed = queue.replica(&[]);
    let id = killed.add("long", Act::Hold);
    queue.wait_for("long 1");
    drop(killed);
    let client = queue.client();
    client.run(client.state.jobs.cancel_running(&Filter::ids([id]))).unwrap();

    let _survivor = queue.replica(&[("jobs.recover_after", "600ms")]);
    queue.wait_until_empty();
    assert_eq!(queue.marks(), ["long 1"]);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_replica_that_has_stopped_is_no_longer_listed() {
    let queue = Queue::start();
    let client = queue.client();
    let listed = || client.run(client.state.jobs.status()).unwrap().replicas.len();
    let replica = queue.replica(&[("jobs.recover_after", "1h")]);
    eventually("it is listed", || listed() == 1);
    replica.expect_clean();
    eventually("it is gone", || listed() == 0);
}
