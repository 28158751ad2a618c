//! igo's additions to a queue that has only the engine's schema.

use std::thread;

use igo_db::Db;
use igo_tests::{assert_has, eventually};

use super::{
    queue::Queue,
    rights::{ALL_RIGHTS, add_role, refusal, start_as_web},
    step::Act,
};
use crate::fixtures::Embedded;

/// A queue as 0.1 or Node.js would have left it, with one job.
fn queue_without_additions() -> Queue {
    let queue = Queue::start();
    queue.client().add("old", Act::Succeed);
    queue.postgres.sql(
        r"do $$ declare item text; begin
              for item in select 'function ' || oid::regprocedure from pg_proc where proname like 'igo\_%'
              loop execute 'drop ' || item; end loop;
          end $$;
          set search_path = graphile_worker;
          drop table igo_pauses, igo_cron_lines;
          drop index igo_jobs_plain, igo_jobs_serial, igo_jobs_by_queue, igo_jobs_locked",
    );
    queue
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn the_indexes_are_built_without_holding_up_an_enqueuer() {
    let queue = queue_without_additions();
    let app =
        Embedded::try_start(queue.config(&[]), async |app| Db::open(app, "main").await).unwrap();
    let mut open = app.run(app.state.transaction()).unwrap();
    app.run(open.execute("select graphile_worker.add_job('other')", &[])).unwrap();

    thread::scope(|scope| {
        let starts = [(); 3].map(|()| scope.spawn(|| queue.replica(&[])));
        let waiting = "query like 'create index%' and wait_event_type = 'Lock'";
        eventually("a build waits", || queue.postgres.sessions(waiting) == 1);
        queue.postgres.sql("set lock_timeout = '10s'; select graphile_worker.add_job('third')");
        app.run(open.commit()).unwrap();
        let _replicas = starts.map(|start| start.join().unwrap());
        queue.wait_for("old 1");
    });
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn an_index_whose_build_was_interrupted_is_built_again() {
    let queue = Queue::start();
    queue.client().add("a", Act::Succeed);
    let index = "indexrelid = 'graphile_worker.igo_jobs_plain'::regclass";
    queue.postgres.sql(&format!("update pg_index set indisvalid = false where {index}"));
    queue.client();
    assert_eq!(queue.postgres.sql(&format!("select indisvalid from pg_index where {index}")), "t");
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_role_that_could_run_jobs_still_can_once_the_owner_has_migrated() {
    let queue = queue_without_additions();
    add_role(&queue, &format!("alter role web bypassrls; {ALL_RIGHTS}"));
    assert_has(&refusal(&queue), &["run `migrate` as their owner, \"igo\""]);

    queue.client().expect_clean();
    let replica = start_as_web(&queue, "1").unwrap();
    queue.wait_for("old 1");
    replica.run(replica.state.jobs.pause("step")).unwrap();
}
