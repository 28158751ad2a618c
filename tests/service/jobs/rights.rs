//! Roles that do not own the database.

use igo_core::StartError;
use igo_tests::assert_has;

use super::{
    queue::{Queue, Replica},
    step::Act,
};
use crate::fixtures::Embedded;

/// Adds the role `web`, and runs `grants`.
pub(super) fn add_role(queue: &Queue, grants: &str) {
    queue.postgres.sql(&format!("create role web login password 'secret'; {grants}"));
}

pub(super) fn start_as_web(queue: &Queue, concurrency: &str) -> Result<Replica, StartError> {
    let url = format!("postgres://web:secret@{}/postgres", queue.postgres.address);
    let config = queue.config(&[("db.main.url", &url), ("jobs.concurrency", concurrency)]);
    Embedded::try_start(config, async |app| queue.assemble(app).await)
}

pub(super) fn refusal(queue: &Queue) -> String {
    start_as_web(queue, "1").err().expect("it has started").to_string()
}

pub(super) const ALL_RIGHTS: &str = "grant usage on schema graphile_worker to web;
                                     grant all on all tables in schema graphile_worker to web";

fn run_a_job_as_web(queue: &Queue) {
    let replica = start_as_web(queue, "1").unwrap();
    replica.enqueue("a", Act::Succeed, igo_jobs::Options::new().serial_queue("q").replace("k"));
    queue.wait_until_empty();
    replica.expect_clean();
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn each_missing_right_is_named_until_the_role_can_run_jobs() {
    let queue = Queue::start();
    queue.client().expect_clean();
    add_role(&queue, "");
    assert_has(&refusal(&queue), &["\"web\" lacks USAGE on the schema graphile_worker"]);

    queue.postgres.sql(ALL_RIGHTS);
    assert_has(&refusal(&queue), &["\"web\" cannot enqueue jobs", "BYPASSRLS"]);

    queue
        .postgres
        .sql("alter role web bypassrls; revoke delete on graphile_worker._private_jobs from web");
    assert_has(&refusal(&queue), &["cannot run jobs", "DELETE on graphile_worker._private_jobs"]);
    start_as_web(&queue, "0").unwrap().expect_clean();

    queue.postgres.sql(ALL_RIGHTS);
    run_a_job_as_web(&queue);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_policy_is_as_good_as_bypassing_row_level_security() {
    let queue = Queue::start();
    queue.client().expect_clean();
    add_role(&queue, ALL_RIGHTS);
    for table in ["jobs", "job_queues", "tasks"] {
        let policy =
            format!("create policy web on graphile_worker._private_{table} to web using (true)");
        queue.postgres.sql(&policy);
    }
    run_a_job_as_web(&queue);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_role_that_was_given_an_empty_schema_installs_the_queue() {
    let queue = Queue::start();
    add_role(&queue, "create schema graphile_worker authorization web");
    run_a_job_as_web(&queue);
}
