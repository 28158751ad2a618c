//! How replicas find jobs and share them out, and the vacuum that keeps that quick.

use igo_jobs::Options;
use igo_tests::eventually;

use super::{
    fleet::Fleet,
    queue::Queue,
    step::{Act, step},
    tally::Way,
};

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn one_claim_takes_only_a_few_large_payloads() {
    let queue = Queue::start();
    let client = queue.client();
    for _ in 0..12 {
        client.add(&"x".repeat(1_000_000), Act::Hold);
    }
    let _replica = queue.replica(&[("jobs.concurrency", "12")]);
    eventually("all run", || queue.rows("locked_by is not null") == ["t"; 12].join("\n"));
    let largest = "select count(*) from graphile_worker._private_jobs
                   group by flags -> 'igo_claim' order by 1 desc limit 1";
    assert_eq!(queue.postgres.sql(largest), "5");
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn jobs_of_different_kinds_run_by_priority_and_then_in_order() {
    let queue = Queue::start();
    let client = queue.client();
    client.add("first", Act::Succeed);
    client.tally(1, Way::Complete);
    client.enqueue("serial", Act::Succeed, Options::new().serial_queue("q"));
    client.add("last", Act::Succeed);
    client.enqueue("urgent", Act::Succeed, Options::new().priority(i16::MIN));
    queue.release(1);
    client.run_due().unwrap();
    assert_eq!(queue.marks(), ["urgent 1", "first 1", "tally 1 1", "serial 1", "last 1"]);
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
             select id from graphile_worker._private_tasks, generate_series(1, {count})
             where identifier = 'work'"
        ));
        let left = "select count(*) from graphile_worker._private_jobs";
        eventually("the queue is empty", || fleet.postgres.sql(left) == "0");
    };
    let count = "select vacuum_count from pg_stat_user_tables where relname = '_private_jobs'";
    // This stands for a large table, whose indexes a vacuum would leave alone.
    fleet.postgres.sql(
        "create extension pgstattuple;
         alter table graphile_worker._private_jobs set (vacuum_index_cleanup = false)",
    );
    run(1000);
    assert_eq!(fleet.postgres.sql(count), "0");
    run(19_000);
    eventually("it has vacuumed", || fleet.postgres.sql(count) == "1");
    let emptied = "select deleted_pages > 0 from pgstatindex('graphile_worker.igo_jobs_plain')";
    assert_eq!(fleet.postgres.sql(emptied), "t");
    replica.stop();
}
