//! How replicas find jobs and share them out, and the vacuum that keeps that quick.

use igo_jobs::Options;
use igo_tests::eventually;

use super::{
    fleet::Fleet,
    queue::{Handles, Queue},
    step::{Act, step},
};

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_serial_queue_runs_one_job_at_a_time_in_the_order_of_its_transaction() {
    let queue = Queue::start();
    let replicas = [queue.replica(&[]), queue.replica(&[])];
    let Handles { db, jobs } = &replicas[0].state;
    replicas[0].run(async {
        let mut tx = db.transaction().await.unwrap();
        for number in 0..20 {
            let job = step(&number.to_string(), Act::Hold);
            let serial = Options::new().serial_queue("q");
            jobs.enqueue_with(&mut tx, job, serial).await.unwrap();
        }
        jobs.enqueue(&mut tx, step("apart", Act::Succeed)).await.unwrap();
        tx.commit().await.unwrap();
    });
    queue.wait_for("apart 1");
    for number in 0..20 {
        queue.wait_for(&format!("{number} 1"));
        assert_eq!(queue.marks().len(), number + 2, "{:?}", queue.marks());
        queue.release(1);
    }
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_serial_queue_goes_on_after_its_running_job_was_deleted() {
    let queue = Queue::start();
    let replica = queue.replica(&[("jobs.recover_after", "600ms")]);
    let id = replica.enqueue("hangs", Act::Hold, Options::new().serial_queue("q"));
    replica.enqueue("next", Act::Succeed, Options::new().serial_queue("q"));
    queue.wait_for("hangs 1");
    queue.postgres.sql(&format!("delete from graphile_worker._private_jobs where id = {id}"));
    queue.wait_for("next 1");
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_long_job_keeps_no_claimed_jobs_from_an_idle_replica() {
    let queue = Queue::start();
    let client = queue.client();
    for (count, name, act) in
        [(300, "a", Act::Succeed), (1, "long", Act::Hold), (300, "b", Act::Succeed)]
    {
        let payload = serde_json::to_string(&step(name, act)).unwrap();
        queue.postgres.sql(&format!(
            "select count(graphile_worker.add_job('step', '{payload}')) from generate_series(1, {count})"
        ));
    }
    let _busy = queue.replica(&[("jobs.concurrency", "1")]);
    queue.wait_for("long 1");
    let _idle = queue.replica(&[]);
    eventually("only the long one is left", || client.enqueued() == ["long"]);
    let marks = queue.marks();
    assert_eq!(marks.len(), 601);
    assert!(marks.iter().all(|mark| mark.ends_with(" 1")), "a job has lost an attempt");
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer: use tests/run"]
fn behind_pgbouncer_the_schema_is_installed_and_jobs_are_found_by_polling() {
    let queue = Queue::start();
    let (_bouncer, url) = queue.postgres.bouncer();
    let pooled = [("db.main.url", url.as_str()), ("db.main.statement_cache", "0")];
    let replica = queue.replica(&pooled);
    replica.enqueue("serial", Act::Succeed, Options::new().serial_queue("q").deduplicate("k"));
    replica.add("fails", Act::GiveUp);
    replica.add("long", Act::SaveAtStop);
    queue.wait_for("long 1");
    replica.expect_clean();
    let _next = queue.replica(&pooled);
    queue.wait_for_rows("payload->>'name'", "fails");
    assert_eq!(queue.marks().len(), 4);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_replica_vacuums_the_table_after_twenty_thousand_jobs_and_not_before() {
    let fleet = Fleet::start();
    let mut replica = fleet.replica(&[("IGO_JOBS__CONCURRENCY", "100")]);
    let run = |count: u32| {
        fleet.postgres.sql(&format!(
            "insert into graphile_worker._private_jobs (task_id)
             select id from graphile_worker._private_tasks, generate_series(1, {count})"
        ));
        let left = "select count(*) from graphile_worker._private_jobs";
        eventually("the queue is empty", || fleet.postgres.sql(left) == "0");
    };
    let count = "select vacuum_count from pg_stat_user_tables where relname = '_private_jobs'";
    run(1000);
    assert_eq!(fleet.postgres.sql(count), "0");
    run(19_000);
    eventually("it has vacuumed", || fleet.postgres.sql(count) == "1");
    replica.stop();
}
