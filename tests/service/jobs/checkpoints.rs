//! `checkpoint`, `save_progress` and `complete`, and their fence.

use igo_jobs::{Filter, Options};
use igo_tests::eventually;

use super::{
    queue::{Queue, SHORT_DRAIN},
    step::Act,
    tally::Way,
};

const COUNTED: &str = "payload ->> 'counted'";

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_retry_goes_on_from_the_last_checkpoint() {
    for way in [Way::Checkpoint, Way::SaveProgress] {
        let queue = Queue::start();
        let replica = queue.replica(&[]);
        replica.tally(3, way);
        queue.release(2);
        queue.wait_for("tally 3 1");
        assert_eq!((queue.tallied(), queue.rows(COUNTED)), ("1 2".into(), "2".into()));

        queue.postgres.sql(
            "select pg_terminate_backend(pid) from pg_stat_activity
             where backend_xid is not null and state = 'idle in transaction'",
        );
        eventually("it is gone", || queue.postgres.sessions("state = 'idle in transaction'") == 0);
        queue.release(2);
        queue.wait_for_rows("last_error is not null", "t");
        queue.make_due();
        queue.wait_until_empty();
        assert_eq!(queue.tallied(), "1 2 3");
        assert_eq!(queue.marks()[2..], ["tally 3 1", "tally 3 2"]);
    }
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_checkpoint_in_the_drain_commits_and_leaves_without_spending_the_attempt() {
    for way in [Way::Checkpoint, Way::SaveProgress] {
        let queue = Queue::start();
        let leaving = queue.replica(&[]);
        leaving.tally_with(3, way, Options::new().max_attempts(1));
        queue.wait_for("tally 1 1");
        leaving.drain();
        queue.release(3);
        leaving.expect_clean();
        assert_eq!(queue.tallied(), "1");
        assert_eq!(queue.client().run_due().unwrap(), 1);
        assert_eq!(queue.tallied(), "1 2 3");
    }
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn an_attempt_that_has_lost_its_job_commits_nothing() {
    for way in [Way::Checkpoint, Way::CheckpointCarelessly, Way::Complete] {
        let queue = Queue::start();
        let replica = queue.replica(&[]);
        replica.tally(1, way);
        queue.wait_for("tally 1 1");
        queue.presume_dead();
        queue.release(1);
        replica.expect_clean();
        assert_eq!((queue.tallied(), queue.rows(COUNTED)), (String::new(), "0".into()));
    }
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn of_two_attempts_on_one_replica_only_the_later_commits() {
    let queue = Queue::start();
    let replica = queue.replica(&[]);
    replica.tally(1, Way::Checkpoint);
    queue.wait_for("tally 1 1");
    queue.presume_dead();
    queue.make_due();
    queue.wait_for("tally 1 2");
    queue.release(1);
    eventually("the first has ended", || replica.gauge("jobs_running") == 1.0);
    assert_eq!(queue.tallied(), "");

    queue.release(1);
    queue.wait_until_empty();
    assert_eq!(queue.tallied(), "1");
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_cancelled_job_commits_nothing_more() {
    for way in [Way::Checkpoint, Way::Complete] {
        let queue = Queue::start();
        let replica = queue.replica(&[]);
        let id = replica.tally(2, way);
        queue.wait_for("tally 1 1");
        replica.run(replica.state.jobs.cancel_running(&Filter::ids([id]))).unwrap();
        queue.release(2);
        queue.wait_until_empty();
        assert_eq!(queue.tallied(), "");
    }
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_completed_job_is_done_whatever_it_returns() {
    for way in [Way::Complete, Way::CompleteAndFail] {
        let queue = Queue::start();
        let replica = queue.replica(&[]);
        replica.tally_with(1, way, Options::new().serial_queue("q"));
        replica.enqueue("next", Act::Succeed, Options::new().serial_queue("q"));
        queue.release(1);
        queue.wait_until_empty();
        replica.expect_clean();
        assert_eq!(queue.tallied(), "1");
        assert_eq!(queue.marks(), ["tally 1 1", "next 1"]);
    }
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_completion_whose_commit_fails_leaves_the_job_to_be_retried() {
    let queue = Queue::start();
    let client = queue.client();
    client.tally(1, Way::Complete);
    queue
        .postgres
        .sql("insert into tally values (1); alter table tally add unique (n) initially deferred");
    queue.release(1);
    client.run_due().unwrap_err();
    assert_eq!(queue.rows("attempts, is_available"), "1|t");
}

/// A replica that froze there would keep the job's row locked, and the job from being recovered.
#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn the_server_waits_for_the_commit_after_a_fence_only_as_long_as_the_lease() {
    let queue = Queue::start();
    let client = queue.replica(&[("jobs.concurrency", "0"), ("jobs.recover_after", "90s")]);
    client.tally(1, Way::Checkpoint);
    client.tally(1, Way::Complete);
    queue.postgres.sql(
        "create table waits (setting text);
         create function note() returns trigger language plpgsql as $$ begin
             insert into waits select current_setting('idle_in_transaction_session_timeout');
             return null;
         end $$;
         create constraint trigger at_commit after insert on tally initially deferred
             for each row execute function note()",
    );
    queue.release(2);
    client.run_due().unwrap();
    assert_eq!(queue.postgres.sql("table waits"), "90s\n90s");
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_killed_attempt_counts_only_if_it_has_saved_nothing_new() {
    for (checkpoints, attempts_left) in [(0, "f"), (1, "t")] {
        let queue = Queue::start();
        let killed = queue.replica(&[]);
        killed.tally_with(2, Way::Checkpoint, Options::new().max_attempts(1));
        queue.release(checkpoints);
        queue.wait_for(&format!("tally {} 1", checkpoints + 1));
        drop(killed);

        let _survivor =
            queue.replica(&[("jobs.recover_after", "600ms"), ("jobs.limits.tally_up", "0")]);
        queue.wait_for_rows("locked_by, is_available", &format!("|{attempts_left}"));
    }
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn progress_resets_the_count_of_hand_backs() {
    let queue = Queue::start();
    queue.client().tally(9, Way::Checkpoint);
    let hand_back_after = |checkpoints| {
        let leaving = queue.replica(&SHORT_DRAIN);
        let expected = queue.marks().len() + checkpoints + 1;
        queue.release(checkpoints);
        eventually("it waits", || queue.marks().len() == expected);
        assert_eq!(leaving.report().handed_back.len(), 1);
        queue.rows("flags -> 'igo_hand_backs'")
    };
    assert_eq!([0, 0, 1].map(hand_back_after), ["1", "2", ""]);
}
