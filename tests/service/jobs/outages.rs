//! The queue when the database is down, or its answers are lost.

use igo_core::FailureKind;
use igo_jobs::Options;
use igo_tests::{Postgres, Relay, assert_has, eventually};

use super::{
    fleet::{Fleet, QUICK_RECOVERY, enqueue},
    queue::{Queue, SHORT_DRAIN},
    step::Act,
};

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn jobs_that_end_during_an_outage_are_not_run_again() {
    let mut queue = Queue::start();
    let replica = queue.replica(&[("db.main.acquire_timeout", "200ms")]);
    replica.enqueue("held", Act::Hold, Options::new().serial_queue("q"));
    replica.enqueue("next", Act::Succeed, Options::new().serial_queue("q"));
    queue.wait_for("held 1");
    let released = queue.stage.released.clone();
    queue.postgres.crash(|| {
        released.add_permits(1);
        eventually("the job ends", || replica.gauge("jobs_running") == 0.0);
        eventually("no stale figure is given", || replica.try_gauge("jobs_due").is_none());
        assert!(replica.app.is_ready());
    });
    queue.wait_until_empty();
    assert_eq!(queue.marks(), ["held 1", "next 1"]);
    replica.expect_clean();
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_claim_whose_answer_was_lost_does_not_stay_locked() {
    let queue = Queue::start();
    let relay = Relay::to(queue.postgres.address);
    let _replica = queue.replica(&[
        ("db.main.url", &Postgres::url_at(relay.address)),
        ("jobs.recover_after", "1h"),
    ]);
    queue.postgres.sql(
        "create table gate ();
         create function slow() returns trigger language plpgsql as $$ begin
             while not exists (select from gate) loop perform pg_sleep(0.1); end loop;
             return new;
         end $$;
         create trigger slow before update on graphile_worker._private_jobs
             for each row execute function slow()",
    );
    queue.client().add("a", Act::Succeed);
    eventually("the claim runs", || queue.postgres.sessions("wait_event = 'PgSleep'") == 1);
    relay.mute();
    queue.postgres.sql("insert into gate default values");
    eventually("it has committed", || queue.rows("locked_by is null") != "t");
    relay.hang_up();
    queue.wait_until_empty();
    assert_eq!(queue.marks(), ["a 1"]);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_shutdown_without_the_database_fails_only_if_a_job_is_left_locked() {
    let mut queue = Queue::start();
    let busy = queue.replica(&SHORT_DRAIN);
    busy.add("held", Act::Hold);
    queue.wait_for("held 1");
    let idle = queue.replica(&SHORT_DRAIN);
    queue.postgres.crash(|| {
        idle.expect_clean();
        let failures = busy.report().failures;
        assert_eq!(failures.len(), 1, "{failures:?}");
        assert_eq!(failures[0].kind, FailureKind::Plugin);
        assert_has(&failures[0].to_string(), &["job_queue", "1 job(s)", "jobs.recover_after"]);
    });
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn an_outage_is_logged_once_and_so_is_its_end() {
    let mut fleet = Fleet::start();
    let mut replica = fleet.replica(&[("IGO_DB__MAIN__ACQUIRE_TIMEOUT", "300ms"), QUICK_RECOVERY]);
    fleet.postgres.crash(|| {
        replica.wait_for("the job queue is waiting for the database");
        for _ in 0..5 {
            assert_eq!(enqueue(&replica, "id=1"), 500);
        }
        assert_eq!(replica.log().matches("the job queue is").count(), 1);
    });
    replica.wait_for("the job queue is working again");
    eventually("it enqueues", || enqueue(&replica, "id=2") == 200);
    fleet.wait_for("done", "2", 1);
    replica.stop();
}
