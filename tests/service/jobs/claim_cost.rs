//! A claim or an enqueue reads about as many pages whatever else is in the queue. The server counts
//! them, so these tests do not depend on time.

use serde_json::Value;

use super::{
    queue::{Queue, Replica},
    step::Act,
};

/// The tables below have thousands of pages.
const FEW_PAGES: u64 = 1500;
const FEW_PAGES_FOR_AN_ENQUEUE: u64 = 300;

struct Scene {
    queue: Queue,
    client: Replica,
}

impl Scene {
    /// The client's one connection has planned its claim while the table was empty, and the
    /// statistics stay that way.
    fn start() -> Self {
        let queue = Queue::start();
        let client = queue.replica(&[("jobs.concurrency", "0"), ("db.main.max_size", "1")]);
        queue
            .postgres
            .sql("alter table graphile_worker._private_jobs set (autovacuum_enabled = off)");
        queue.fill(50, "warm", Act::Succeed, "case when i > 10 then 'q' end, null");
        client.run_due().unwrap();
        queue.postgres.sql("vacuum analyze");
        queue.fill(50, "warm", Act::Succeed, "case when i > 10 then 'q' end, null");
        client.run_due().unwrap();
        Self { queue, client }
    }

    /// Inserts 100,000 jobs. `columns` are their kind's name, their queue's id and their time.
    fn crowd(&self, name: &str, queue: &str, run_at: &str) {
        self.queue.postgres.sql(&format!(
            "insert into graphile_worker._private_jobs (task_id, job_queue_id, run_at)
             select (select graphile_worker.igo_kind('{name}')), {queue}, {run_at}
             from generate_series(1, 100000) as i"
        ));
    }

    fn crowd_of_queues(&self) {
        self.queue.postgres.sql(
            "insert into graphile_worker._private_job_queues (id, queue_name) overriding system value
             select 1000 + i, 'user ' || i from generate_series(1, 100000) as i",
        );
    }

    /// Claims up to ten steps, completes them, and expects `jobs` of them.
    #[track_caller]
    fn expect_cheap_claim_of(&self, jobs: u64) {
        const WORK: &str = "
            with claimed as (
                select job_id from graphile_worker.igo_claim(
                    'igo_test', 7, '{step, paused}', '{10, 10}', 10, 1000000, 0
                ) where job_id is not null
            )
            select from claimed left join (
                select array_agg(job_id) as ids, array_agg(7::bigint) as marks from claimed
            ) as done on true
            left join graphile_worker.igo_complete('igo_test', ids, marks) on true";
        self.expect_cheap(WORK, jobs, FEW_PAGES);
    }

    #[track_caller]
    fn expect_cheap(&self, sql: &str, rows: u64, max_pages: u64) {
        let explain = format!("explain (analyze, buffers, format json) {sql}");
        let explained: Value =
            self.client.run(self.client.state.db.query_one(&explain, &[])).unwrap().get(0);
        let plan = &explained[0]["Plan"];
        let blocks =
            ["Shared Hit Blocks", "Shared Read Blocks"].map(|key| plan[key].as_u64().unwrap());
        let pages: u64 = blocks.iter().sum();
        assert_eq!(plan["Actual Rows"].as_f64(), Some(rows as f64));
        assert!(pages < max_pages, "it read {pages} pages");
    }
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_burst_into_a_table_that_was_analysed_while_empty_is_cheap() {
    let scene = Scene::start();
    scene.crowd("step", "null", "now()");
    scene.expect_cheap_claim_of(10);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn jobs_that_are_paused_unknown_or_scheduled_are_not_in_the_way() {
    let scene = Scene::start();
    scene.client.run(scene.client.state.jobs.pause("paused")).unwrap();
    scene.crowd("paused", "case when i % 2 = 0 then 1 end", "now()");
    scene.crowd("unknown", "null", "now()");
    scene.crowd("step", "null", "now() + interval '1 hour'");
    scene.client.enqueue("low", Act::Succeed, igo_jobs::Options::new().priority(1));
    scene.expect_cheap_claim_of(1);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_long_serial_queue_is_cheap_among_many_that_are_unused() {
    let scene = Scene::start();
    scene.crowd_of_queues();
    scene.crowd("step", "1001", "now()");
    scene.expect_cheap_claim_of(1);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn many_serial_queues_that_each_have_a_job_are_cheap() {
    let scene = Scene::start();
    scene.crowd_of_queues();
    scene.crowd("step", "1000 + i", "now()");
    scene.expect_cheap_claim_of(10);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn enqueuing_with_keys_is_cheap_in_a_crowded_queue() {
    const ENQUEUE: &str = "select graphile_worker.igo_enqueue(
        'step', '{0, 0}', '{a, b}', '{null, null}', '{0, 0}', '{1, 1}', '{0, 0}', '{c, d}', '{t, f}'
    )";
    let scene = Scene::start();
    scene.client.run(scene.client.state.db.execute(ENQUEUE, &[])).unwrap();
    scene.crowd_of_queues();
    scene.crowd("step", "null", "now()");
    scene.expect_cheap(ENQUEUE, 2, FEW_PAGES_FOR_AN_ENQUEUE);
}
