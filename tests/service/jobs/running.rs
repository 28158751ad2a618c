//! What becomes of a job: failures, drains and outages, with replicas in this process.

use std::time::Duration;

use igo_core::{App, FailureKind};
use igo_jobs::Options;
use igo_tests::{Postgres, Relay, assert_has, eventually};

use super::{Act, Queue, step};
use crate::fixtures::Embedded;

const SHORT_DRAIN: [(&str, &str); 2] = [("shutdown.timeout", "12s"), ("shutdown.reserve", "10s")];

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_job_that_fails_waits_longer_each_time_and_is_kept_after_its_last_attempt() {
    let queue = Queue::start();
    let client = queue.client();
    client.enqueue("a", Act::Fail, Options::new().max_attempts(3));
    let waits = [1, 2, 3].map(|attempt| {
        assert_has(&client.run_due().unwrap_err().to_string(), &["it went\u{fffd} wrong"]);
        assert_eq!(queue.rows("attempts, locked_by"), format!("{attempt}|"));
        let wait: f64 = queue.rows("extract(epoch from run_at - now())").parse().unwrap();
        queue.make_due();
        wait
    });
    assert!(waits.is_sorted() && waits[2] > 10.0, "{waits:?}");
    assert_eq!((client.run_due().unwrap(), client.enqueued()), (0, vec!["a".into()]));
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_panic_a_time_out_and_a_final_error_each_fail_only_their_job() {
    let queue = Queue::start();
    let replica = queue.replica(&[("jobs.concurrency", "1")]);
    let once = || Options::new().max_attempts(1);
    replica.enqueue("panics", Act::Panic, once());
    replica.enqueue("late", Act::Hold, once().timeout(Duration::from_millis(50)));
    replica.add("gives up", Act::GiveUp);
    replica.add("well", Act::Succeed);
    queue.wait_for_rows(
        "is_available, last_error",
        "f|it panicked: it went very wrong\nf|it took over 50ms\n\
         f|in a step: not worth retrying: no such user",
    );
    eventually("the gauges follow", || {
        let gauges = replica.app.gauges().into_iter().flat_map(|(_, gauges)| gauges);
        gauges.filter(|it| it.name == "jobs_failed").any(|it| it.value == 3.0)
    });
    replica.expect_clean();
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_payload_that_cannot_be_read_fails_alone_and_is_not_quoted() {
    let queue = Queue::start();
    queue.client().expect_clean();
    let deep = format!("{}{}", "[".repeat(500), "]".repeat(500));
    let well = r#"{"name":"well","act":"Succeed"}"#;
    for payload in [r#"{"name":4711,"act":"Fail"}"#, r#"{"name":1e999}"#, &deep, well] {
        queue.postgres.sql(&format!(
            "select graphile_worker.add_job('step', '{payload}', max_attempts => 1, \
             run_at => '-infinity', flags => '{{a}}')"
        ));
    }
    let replica = queue.replica(&[]);
    queue.wait_for_rows("last_error is not null", "t\nt\nt");
    let errors = queue.rows("last_error");
    assert_has(&errors, &["expected a string, in `name`", "out of range", "recursion limit"]);
    assert!(!errors.contains("4711") && !errors.contains("1e999"), "{errors}");
    assert_eq!(queue.marks(), ["well 1"]);
    replica.expect_clean();
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_serial_queue_runs_one_job_at_a_time_in_the_order_of_its_transaction() {
    let queue = Queue::start();
    let replicas = [queue.replica(&[]), queue.replica(&[])];
    let (db, jobs) = &replicas[0].state;
    replicas[0].run(async {
        let mut tx = db.transaction().await.unwrap();
        for number in 0..20 {
            let (job, serial) =
                (step(&number.to_string(), Act::Hold), Options::new().serial_queue("q"));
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
fn a_drain_names_and_awaits_running_jobs_and_begins_no_other() {
    let queue = Queue::start();
    let replica = queue.replica(&[("jobs.concurrency", "2")]);
    let id = replica.add("running", Act::Hold);
    queue.wait_for("running 1");
    assert_eq!(replica.gauge("jobs_running"), 1.0);
    replica.drain();
    replica.add("late", Act::Succeed);
    let waiting = replica.still_waiting_after(Duration::from_millis(1500));
    assert_has(&waiting, &[&format!("job_queue: job {id} 'step'")]);
    queue.release(1);
    replica.expect_clean();
    assert_eq!((queue.marks().len(), queue.rows("attempts, locked_by")), (1, "0|".into()));
    eventually("its connections are closed", || queue.postgres.sessions("true") == 0);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn jobs_that_outlast_the_drain_go_back_with_no_attempt_spent() {
    let queue = Queue::start();
    let leaving = queue.replica(&SHORT_DRAIN);
    let only_attempt = || Options::new().max_attempts(1);
    leaving.enqueue("waits", Act::Hold, only_attempt().serial_queue("q"));
    leaving.enqueue("blocks", Act::Block, only_attempt());
    leaving.enqueue("replaced", Act::Hold, only_attempt().replace("k"));
    eventually("all three run", || queue.marks().len() == 3);
    leaving.drain();
    leaving.enqueue("successor", Act::Succeed, only_attempt().replace("k"));

    let report = leaving.report();
    assert_eq!((report.exit_code, report.handed_back.len()), (0, 3));
    assert_has(&serde_json::to_string(&report).unwrap(), &["handed_back", "job_queue", "'step'"]);
    assert_eq!(queue.rows("attempts, is_available, run_at < now()"), ["0|t|t"; 3].join("\n"));
    queue.release(10);
    assert_eq!(queue.client().run_due().unwrap(), 3);
    assert_eq!(queue.marks()[3..], ["waits 1", "blocks 1", "successor 1"]);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_job_that_saves_its_progress_goes_on_in_the_next_replica() {
    let queue = Queue::start();
    let leaving = queue.replica(&[]);
    leaving.enqueue("long", Act::SaveAtStop, Options::new().max_attempts(1));
    queue.wait_for("long 1");
    let _next = queue.replica(&[]);
    let report = leaving.report();
    assert_eq!((report.failures, report.handed_back), (vec![], vec![]));
    queue.wait_for_rows("id", "");
    assert_eq!(queue.marks(), ["long 1", "rest 1"]);
}

/// Polling would find them too, so this looks at the announcements themselves.
#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn replicas_listen_and_a_job_that_goes_back_is_announced() {
    let queue = Queue::start();
    let leaving = queue.replica(&[]);
    eventually("it listens", || queue.postgres.sessions("query = 'LISTEN \"jobs:insert\"'") == 1);
    leaving.add("long", Act::SaveAtStop);
    queue.wait_for("long 1");
    let client = queue.client();
    let mut news = client.run(client.state.0.listen("jobs:insert")).unwrap();
    leaving.expect_clean();
    assert_eq!(client.run(news.recv()), Some(igo_db::Delivery::Message(r#"{"count":1}"#.into())));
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
    assert!(queue.marks().len() == 601 && queue.marks().iter().all(|it| it.ends_with(" 1")));
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn jobs_that_end_during_an_outage_are_stored_afterwards_and_not_run_again() {
    let mut queue = Queue::start();
    let replica = queue.replica(&[("db.main.acquire_timeout", "200ms")]);
    replica.enqueue("held", Act::Hold, Options::new().serial_queue("q"));
    replica.enqueue("next", Act::Succeed, Options::new().serial_queue("q"));
    queue.wait_for("held 1");
    let released = queue.stage.released.clone();
    queue.postgres.crash(|| {
        released.add_permits(1);
        eventually("the job ends", || replica.gauge("jobs_running") == 0.0);
        let has_figures =
            || replica.app.gauges().iter().flat_map(|it| &it.1).any(|it| it.name == "jobs_due");
        eventually("no stale figure is given", || !has_figures());
        assert!(replica.app.is_ready());
    });
    queue.wait_for_rows("id", "");
    assert_eq!(queue.marks(), ["held 1", "next 1"]);
    replica.expect_clean();
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_claim_whose_answer_was_lost_does_not_stay_locked() {
    let queue = Queue::start();
    let relay = Relay::to(queue.postgres.address);
    let replica = queue.replica(&[
        ("db.main.url", &Postgres::url_at(relay.address)),
        ("jobs.recover_after", "1h"),
    ]);
    queue.postgres.sql(
        "create sequence claims;
         create function slow() returns trigger language plpgsql as $$ begin
             if nextval('claims') = 1 then perform pg_sleep(1); end if; return new; end $$;
         create trigger slow before update on graphile_worker._private_jobs
             for each row execute function slow()",
    );
    queue.client().add("a", Act::Succeed);
    eventually("the claim runs", || queue.postgres.sessions("wait_event = 'PgSleep'") == 1);
    relay.mute();
    queue.wait_for_rows("locked_by is not null", "t");
    relay.hang_up();
    queue.wait_for_rows("id", "");
    assert_eq!(queue.marks(), ["a 1"]);
    drop(replica);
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
fn a_replica_whose_pool_is_full_still_sends_heartbeats_and_runs_jobs() {
    let queue = Queue::start();
    let replica = queue.replica(&[("db.main.max_size", "1"), ("jobs.recover_after", "600ms")]);
    let _all_of_the_pool = replica.run(replica.state.0.connection()).unwrap();
    let now = queue.postgres.sql("select now()");
    let heard = format!(
        "select count(*) from graphile_worker._private_workers where last_heartbeat_at > '{now}'"
    );
    eventually("it is heard", || queue.postgres.sql(&heard) == "1");
    queue.client().add("a", Act::Succeed);
    queue.wait_for_rows("id", "");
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
fn a_script_and_a_start_that_fails_run_no_job() {
    struct Fails;

    #[igo_core::async_trait]
    impl igo_core::Plugin for Fails {
        fn name(&self) -> &str {
            "fails"
        }

        async fn start(&self, _: &igo_core::Context) -> igo_core::Result {
            tokio::time::sleep(Duration::from_millis(300)).await;
            igo_core::anyhow::bail!("it cannot start")
        }
    }

    let (queue, runtime) = (Queue::start(), tokio::runtime::Runtime::new().unwrap());
    let configured = App::configure(queue.config(&[]), async |app| queue.assemble(app).await);
    let (app, state) = runtime.block_on(configured).unwrap();
    let script = Embedded { app, state, runtime };
    script.add("a", Act::Succeed);
    let broken = async |app: &mut App| queue.assemble(app).await.map(|_| app.add(Fails));
    assert!(Embedded::try_start(queue.config(&[]), broken).is_err());
    script.expect_clean();
    assert_eq!((queue.marks().len(), queue.rows("attempts")), (0, "0".into()));
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_transaction_that_has_used_a_running_jobs_key_holds_up_no_other_job() {
    let queue = Queue::start();
    let replica = queue.replica(&[]);
    let (db, jobs) = &replica.state;
    let keyed = || Options::new().deduplicate("k");
    replica.enqueue("keyed", Act::Hold, keyed());
    queue.wait_for("keyed 1");
    let mut tx = replica.run(db.transaction()).unwrap();
    replica.run(jobs.enqueue_with(&mut tx, step("same", Act::Succeed), keyed())).unwrap();
    queue.release(1);
    eventually("it ends", || replica.gauge("jobs_running") == 0.0);
    replica.add("other", Act::Succeed);
    queue.wait_for("other 1");
    replica.drain();
    replica.run(tx.commit()).unwrap();
    replica.expect_clean();
    assert_eq!(queue.rows("id"), "");
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_job_that_was_replaced_and_then_fails_is_not_kept() {
    let queue = Queue::start();
    let replica = queue.replica(&[]);
    replica.enqueue("old", Act::Hold, Options::new().replace("k"));
    queue.wait_for("old 1");
    replica.enqueue("new", Act::Succeed, Options::new().replace("k"));
    queue.stage.released.close();
    queue.wait_for_rows("id", "");
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_late_completion_does_not_delete_the_job_that_has_taken_over_its_row() {
    let queue = Queue::start();
    let replica = queue.replica(&[]);
    let id = replica.enqueue("old", Act::Hold, Options::new().replace("k"));
    queue.wait_for("old 1");
    // What recovery leaves of the job of a replica that was taken for dead.
    queue.postgres.sql(
        "update graphile_worker._private_jobs \
         set locked_by = null, locked_at = null, run_at = now() + interval '1 hour'",
    );
    let later = Options::new().replace("k").delay(Duration::from_secs(3600));
    assert_eq!(replica.enqueue("new", Act::Succeed, later), id);
    queue.release(1);
    replica.expect_clean();
    assert_eq!(queue.rows("payload->>'name'"), "new");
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
