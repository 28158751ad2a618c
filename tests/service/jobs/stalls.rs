//! Whatever could stop the queue either does not, or is noticed.

use igo_jobs::Options;
use igo_tests::{Postgres, Relay, assert_has, eventually};

use super::{
    fleet::{Fleet, enqueue},
    queue::{Queue, SHORT_DRAIN, rows},
    step::Act,
};

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn the_queue_says_so_and_works_again_when_a_proxy_goes_mute() {
    let fleet = Fleet::start();
    let relay = Relay::to(fleet.postgres.address);
    let replica = fleet.replica(&[("DATABASE_URL", &Postgres::url_at(relay.address))]);
    eventually("it listens", || fleet.postgres.sessions("query like 'LISTEN%'") == 1);
    relay.mute();
    let muted_at = fleet.postgres.sql("select now()");
    fleet.postgres.sql(r#"select graphile_worker.add_job('work', '{"id":"1"}')"#);
    replica.wait_for("the job queue is waiting for the database: a statement got no answer");
    fleet.wait_for("done", "1", 1);
    replica.wait_for("the job queue is working again");
    let listens_anew = format!("query like 'LISTEN%' and backend_start > '{muted_at}'");
    eventually("it listens anew", || fleet.postgres.sessions(&listens_anew) >= 1);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_job_that_cannot_be_deleted_is_set_aside_and_reported() {
    let fleet = Fleet::start();
    let mut replica = fleet.replica(&[]);
    fleet.postgres.sql(
        "create table receipts (job bigint references graphile_worker._private_jobs);
         select graphile_worker.add_job('work', json_build_object('id', i::text), 'q' || i % 5)
         from generate_series(1, 30) as i;
         insert into receipts values (7)",
    );
    replica.wait_for("job 7 'work' is set aside as failed: it is done, but the database refused");
    eventually("it alone is left", || {
        rows(&fleet.postgres, "id, is_available, locked_by") == "7|f|"
    });
    assert_has(&rows(&fleet.postgres, "last_error"), &["receipts_job_fkey"]);
    replica.stop();
    assert_eq!(Vec::from_iter(fleet.count("start").into_values()), [1; 30]);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_row_that_cannot_even_be_set_aside_stops_no_other_job_and_fails_the_drain() {
    let queue = Queue::start();
    let replica = queue.replica(&SHORT_DRAIN);
    replica.add("stuck", Act::Hold);
    queue.wait_for("stuck 1");
    queue.postgres.sql(
        "create function refuse() returns trigger language plpgsql as $$ begin raise 'no'; end $$;
         create trigger refuse before update or delete on graphile_worker._private_jobs
             for each row when (old.id = 1) execute function refuse()",
    );
    queue.release(1);
    eventually("it ends", || replica.gauge("jobs_running") == 0.0);
    queue.fill(50, "other", Act::Succeed, "null, null");
    queue.wait_for_rows("id", "1");
    assert_has(&replica.report().failures[0].to_string(), &["the outcome of 1 job(s)"]);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn an_error_that_may_pass_neither_fails_its_job_nor_stops_the_others() {
    let queue = Queue::start();
    let replica = queue.replica(&[]);
    queue.postgres.sql(
        "create function refuse() returns trigger language plpgsql as $$ begin
             raise insufficient_privilege;
         end $$;
         create trigger refuse before delete on graphile_worker._private_jobs
             for each row when (old.id = 7) execute function refuse()",
    );
    queue.fill(50, "a", Act::Succeed, "null, null");
    queue.wait_for_rows("id, last_error", "7|");
    eventually("it complains", || replica.complaint().is_some());

    queue.postgres.sql("drop trigger refuse on graphile_worker._private_jobs");
    queue.wait_until_empty();
    eventually("it is content", || replica.complaint().is_none());
    assert_eq!(queue.marks().len(), 50);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn an_outcome_that_waits_for_the_apps_own_row_holds_up_no_other() {
    let queue = Queue::start();
    let replica = queue.replica(&[]);
    replica.add("referred to", Act::Hold);
    queue.wait_for("referred to 1");
    queue.postgres.sql(
        "create table receipts (job bigint references graphile_worker._private_jobs on delete cascade);
         insert into receipts values (1)",
    );
    let mut tx = replica.run(replica.state.db.transaction()).unwrap();
    replica.run(tx.execute("select from receipts for update", &[])).unwrap();
    queue.release(1);
    eventually("it ends", || replica.gauge("jobs_running") == 0.0);
    queue.fill(50, "other", Act::Succeed, "null, null");
    queue.wait_for_rows("id, last_error", "1|");

    replica.run(tx.commit()).unwrap();
    queue.wait_until_empty();
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn an_error_that_panics_when_it_is_shown_costs_no_slot() {
    let queue = Queue::start();
    let replica = queue.replica(&[("jobs.concurrency", "1")]);
    replica.enqueue("odd", Act::FailUnspeakably, Options::new().max_attempts(1));
    replica.add("next", Act::Succeed);
    queue.wait_for_rows(
        "last_error",
        "its error cannot be shown, as it panicked: it cannot be told",
    );
    replica.expect_clean();
    assert_eq!(queue.marks(), ["odd 1", "next 1"]);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_job_that_blocks_its_thread_holds_up_none_of_the_queues_services() {
    let fleet = Fleet::start();
    let replica = fleet.replica(&[("TOKIO_WORKER_THREADS", "2")]);
    assert_eq!(enqueue(&replica, "id=1&block=true"), 200);
    fleet.wait_for("start", "1", 1);
    assert_eq!(enqueue(&replica, "id=2"), 200);
    eventually("the other is stored", || rows(&fleet.postgres, "id") == "1");
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_service_that_panics_ends_the_process_with_a_failure() {
    let fleet = Fleet::start();
    let mut replica = fleet.replica(&[]);
    assert_eq!(enqueue(&replica, "id=1"), 200);
    fleet.wait_for("done", "1", 1);
    // The claimer counts on getting a row.
    fleet.postgres.sql(
        "drop function graphile_worker.igo_claim;
         create function graphile_worker.igo_claim(text, bigint, text[], int[], int, int, int)
         returns setof int language sql as 'select 1 where false'",
    );
    assert_has(&replica.expect_exit(1), &["the job queue's claimer has panicked"]);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn the_health_check_fails_while_no_job_can_be_claimed() {
    let queue = Queue::start();
    let replica = queue.replica(&[]);
    assert_eq!(replica.complaint(), None);
    queue.postgres.sql("alter table graphile_worker.igo_pauses rename to gone");
    eventually("it complains", || replica.complaint().is_some());
    assert_has(&replica.complaint().unwrap(), &["unable to claim jobs", "igo_pauses"]);

    queue.postgres.sql("alter table graphile_worker.gone rename to igo_pauses");
    eventually("it is content", || replica.complaint().is_none());
}
