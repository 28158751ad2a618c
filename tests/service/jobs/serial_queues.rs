//! Serial queues: their order, their fairness to each other, and their rows.

use igo_jobs::Options;
use igo_tests::eventually;

use super::{
    queue::{Handles, Queue},
    step::{Act, step},
    tally::Way,
};

const NAMES: &str = "select queue_name from graphile_worker._private_job_queues order by 1";

fn in_queue(name: &str) -> Options {
    Options::new().serial_queue(name)
}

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
            jobs.enqueue_with(&mut tx, job, in_queue("q")).await.unwrap();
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
fn replicas_that_race_for_many_queues_keep_the_order_of_each() {
    let queue = Queue::start();
    let client = queue.client();
    let Handles { db, jobs } = &client.state;
    let job = |number: u32| {
        let name = format!("q{}", number % 60);
        (step(&format!("{name} {number:04}"), Act::Succeed), in_queue(&name))
    };
    client.run(jobs.enqueue_many_with(db, (0..3000).map(job))).unwrap();
    // A job may be claimed only as the first of a queue in which none runs.
    queue.postgres.sql(
        "create table overtakers (id bigint);
         create function audit() returns trigger language plpgsql as $$ begin
             insert into overtakers select new.id from graphile_worker._private_jobs
             where job_queue_id = new.job_queue_id and id < new.id;
             return new;
         end $$;
         create trigger audit after update on graphile_worker._private_jobs
             for each row when (new.locked_by is not null) execute function audit()",
    );
    let _replicas = [(); 3].map(|()| queue.replica(&[]));
    queue.wait_until_empty();
    assert_eq!(queue.marks().len(), 3000);
    assert_eq!(queue.postgres.sql("select count(*) from overtakers"), "0");
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_serial_queue_goes_on_after_its_running_job_was_deleted() {
    let queue = Queue::start();
    let replica = queue.replica(&[("jobs.recover_after", "600ms")]);
    let id = replica.enqueue("hangs", Act::Hold, in_queue("q"));
    replica.enqueue("next", Act::Succeed, in_queue("q"));
    queue.wait_for("hangs 1");
    queue.postgres.sql(&format!("delete from graphile_worker._private_jobs where id = {id}"));
    queue.wait_for("next 1");
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_busy_queue_with_a_backlog_hides_no_other_queue() {
    let queue = Queue::start();
    let replica = queue.replica(&[]);
    queue.fill(2000, "hog", Act::Hold, "'hog', null");
    queue.fill(1000, "later", Act::Succeed, "'idle ' || i, now() + interval '1 hour'");
    queue.wait_for("hog 1");
    replica.enqueue("behind", Act::Succeed, in_queue("other"));
    queue.wait_for("behind 1");
    assert_eq!(queue.marks().len(), 2);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn queues_take_turns_by_the_priority_and_the_age_of_their_next_jobs() {
    let queue = Queue::start();
    let client = queue.client();
    for (name, options) in [
        ("a1", in_queue("a")),
        ("b1", in_queue("b")),
        ("a2", in_queue("a")),
        ("c1", in_queue("c").priority(-1)),
        ("b0", in_queue("b").priority(-2)),
    ] {
        client.enqueue(name, Act::Succeed, options);
    }
    client.run_due().unwrap();
    assert_eq!(queue.marks(), ["b0 1", "c1 1", "a1 1", "b1 1", "a2 1"]);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_queue_waits_for_a_paused_job_at_its_head() {
    let queue = Queue::start();
    let client = queue.client();
    client.tally_with(1, Way::Complete, in_queue("q"));
    client.enqueue("second", Act::Succeed, in_queue("q"));
    client.run(client.state.jobs.pause("Tally.up")).unwrap();
    assert_eq!(client.run_due().unwrap(), 0);

    client.run(client.state.jobs.resume("Tally.up")).unwrap();
    queue.release(1);
    client.run_due().unwrap();
    assert_eq!(queue.marks(), ["tally 1 1", "second 1"]);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn the_rows_of_queues_without_jobs_are_deleted() {
    let queue = Queue::start();
    let client = queue.client();
    queue.postgres.sql(
        "insert into graphile_worker._private_job_queues (queue_name)
         select 'user ' || i from generate_series(1, 5000) as i",
    );
    client.enqueue("fails", Act::GiveUp, in_queue("failed"));
    client.run_due().unwrap_err();
    queue.fill(1, "later", Act::Succeed, "'scheduled', now() + interval '1 hour'");
    let _replica = queue.replica(&[]);
    eventually("only those in use are left", || queue.postgres.sql(NAMES) == "failed\nscheduled");
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn no_row_is_deleted_under_a_transaction_that_has_enqueued_with_it() {
    let queue = Queue::start();
    let client = queue.client();
    let Handles { db, jobs } = &client.state;
    queue.postgres.sql("insert into graphile_worker._private_job_queues (queue_name) values ('q')");
    let delete = || client.run(db.execute("select graphile_worker.igo_delete_queues('{1}')", &[]));

    let mut of_igo = client.run(db.transaction()).unwrap();
    client.run(jobs.enqueue_with(&mut of_igo, step("a", Act::Succeed), in_queue("q"))).unwrap();
    delete().unwrap_err();
    client.run(of_igo.rollback()).unwrap();

    let mut of_sql = client.run(db.transaction()).unwrap();
    client.run(of_sql.execute("select graphile_worker.add_job('a', '{}', 'q')", &[])).unwrap();
    delete().unwrap_err();
    client.run(of_sql.commit()).unwrap();
    delete().unwrap();
    assert_eq!(queue.postgres.sql(NAMES), "q");
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn an_old_snapshot_cannot_enqueue_under_a_row_that_was_deleted() {
    let queue = Queue::start();
    let client = queue.client();
    let Handles { db, jobs } = &client.state;
    queue.postgres.sql("insert into graphile_worker._private_job_queues (queue_name) values ('q')");
    let mut tx = client.run(db.transaction()).unwrap();
    client.run(tx.execute("set transaction isolation level repeatable read", &[])).unwrap();
    client.run(tx.execute("select 1", &[])).unwrap();
    queue.postgres.sql("select graphile_worker.igo_delete_queues('{1}')");
    let enqueued = client.run(jobs.enqueue_with(&mut tx, step("a", Act::Succeed), in_queue("q")));
    assert!(enqueued.unwrap_err().to_string().contains("SQLSTATE 40001"));
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_job_whose_queue_has_lost_its_row_still_runs() {
    let queue = Queue::start();
    let client = queue.client();
    client.enqueue("a", Act::Succeed, in_queue("q"));
    queue.postgres.sql("delete from graphile_worker._private_job_queues");
    assert_eq!(client.run_due().unwrap(), 1);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn new_queues_get_ids_after_the_highest_has_been_used() {
    let queue = Queue::start();
    let client = queue.client();
    client.enqueue("a", Act::Succeed, in_queue("first"));
    queue.postgres.sql("select setval('graphile_worker.job_queues_id_seq', 2147483647)");
    client.enqueue("b", Act::Succeed, in_queue("second"));
    assert_eq!(queue.rows("job_queue_id"), "1\n2");
}
