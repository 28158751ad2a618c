//! Heartbeats, and the jobs of replicas that are dead or only look so.

use igo_tests::{Signal, eventually};

use super::{
    fleet::{Fleet, QUICK_RECOVERY, enqueue},
    queue::{Queue, rows},
    step::Act,
};

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_replica_whose_pool_is_full_still_sends_heartbeats_and_runs_jobs() {
    let queue = Queue::start();
    let replica = queue.replica(&[("db.main.max_size", "1"), ("jobs.recover_after", "600ms")]);
    // This is the whole pool.
    let _connection = replica.run(replica.state.db.connection()).unwrap();
    let now = queue.postgres.sql("select now()");
    let heard = format!(
        "select count(*) from graphile_worker._private_workers where last_heartbeat_at > '{now}'"
    );
    eventually("it is heard", || queue.postgres.sql(&heard) == "1");
    queue.client().add("a", Act::Succeed);
    queue.wait_until_empty();
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn only_igos_own_replicas_are_taken_for_dead() {
    let queue = Queue::start();
    let client = queue.client();
    for holder in ["pool-of-node", "igo_dead"] {
        let id = client.add(holder, Act::Succeed);
        queue.postgres.sql(&format!(
            "update graphile_worker._private_jobs set attempts = 1, locked_by = '{holder}', \
             locked_at = now() - interval '1 hour' where id = {id}"
        ));
    }
    let _replica = queue.replica(&[("jobs.recover_after", "600ms")]);
    queue.wait_for_rows("id, locked_by", "1|pool-of-node");
    assert_eq!(queue.marks(), ["igo_dead 2"]);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_job_that_kills_its_process_spends_attempts_and_is_given_up() {
    let fleet = Fleet::start();
    let client = fleet.replica(&[("IGO_JOBS__CONCURRENCY", "0"), ("IGO_JOBS__MAX_ATTEMPTS", "2")]);
    let victims = [fleet.replica(&[QUICK_RECOVERY]), fleet.replica(&[QUICK_RECOVERY])];
    assert_eq!(enqueue(&client, "id=1&abort=true&ms=100"), 200);
    for mut victim in victims {
        assert_eq!(victim.exit().code(), None);
    }

    let mut survivor = fleet.replica(&[QUICK_RECOVERY]);
    survivor.wait_for(
        "job 1 'work' failed in attempt 2 of 2: its replica has stopped sending heartbeats",
    );
    assert_eq!(rows(&fleet.postgres, "is_available, locked_by"), "f|");
    survivor.stop();
    assert_eq!(fleet.count("start")["1"], 2);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_replica_that_was_taken_for_dead_leaves_no_serial_queue_locked() {
    let fleet = Fleet::start();
    let mut frozen = fleet.replica(&[QUICK_RECOVERY]);
    for (payload, run_at) in
        [(r#"{"id":"1","ms":"3000"}"#, "now()"), (r#"{"id":"2"}"#, "now() + interval '1 hour'")]
    {
        fleet
            .postgres
            .sql(&format!("select graphile_worker.add_job('work', '{payload}', 'q', {run_at})"));
    }
    fleet.wait_for("start", "1", 1);
    frozen.freeze();
    let _other = fleet.replica(&[QUICK_RECOVERY]);
    fleet.wait_for("start", "1", 2);
    frozen.signal(Signal::CONT);
    frozen.stop();
    fleet.postgres.sql("update graphile_worker._private_jobs set run_at = now()");
    fleet.wait_for("done", "2", 1);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_job_that_finishes_its_last_attempt_after_it_was_recovered_is_done() {
    let fleet = Fleet::start();
    let mut frozen = fleet.replica(&[QUICK_RECOVERY, ("IGO_JOBS__MAX_ATTEMPTS", "1")]);
    assert_eq!(enqueue(&frozen, "id=1&ms=3000"), 200);
    fleet.wait_for("start", "1", 1);
    frozen.freeze();
    let other = fleet.replica(&[QUICK_RECOVERY]);
    other.wait_for("job 1 'work' failed in attempt 1 of 1");
    frozen.signal(Signal::CONT);
    frozen.wait_for("job 1 'work' has finished after this replica was presumed dead");
    assert_eq!(rows(&fleet.postgres, "id"), "");
    frozen.stop();
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn the_locks_of_a_long_job_never_get_old_enough_for_node_to_free() {
    let queue = Queue::start();
    let replica = queue.replica(&[("jobs.recover_after", "600ms")]);
    replica.enqueue("long", Act::Hold, igo_jobs::Options::new().serial_queue("q"));
    queue.wait_for("long 1");
    queue.postgres.sql(
        "update graphile_worker._private_job_queues set locked_at = now() - interval '3 hours';
         update graphile_worker._private_jobs set locked_at = now() - interval '3 hours'",
    );
    let are_fresh = "select least(job.locked_at, queue.locked_at) > now() - interval '1 hour'
                     from graphile_worker._private_jobs as job, graphile_worker._private_job_queues as queue";
    eventually("both are renewed", || queue.postgres.sql(are_fresh) == "t");
    queue.release(1);
    queue.wait_until_empty();
}
