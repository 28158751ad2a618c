//! Jobs that fail, panic, time out or cannot be read.

use std::time::Duration;

use igo_jobs::Options;
use igo_tests::{assert_has, eventually};

use super::{queue::Queue, step::Act, tally::Way};

const HOURS_TO_WAIT: &str = "round(extract(epoch from run_at - now()) / 3600)";

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_kind_of_job_chooses_its_own_waits() {
    let queue = Queue::start();
    let client = queue.client();
    client.tally(1, Way::Checkpoint);
    queue.stage.released.close();
    for thousands in ["1", "2"] {
        client.run(client.state.jobs.run_scheduled()).unwrap_err();
        assert_eq!(queue.rows("round(extract(epoch from run_at - now()) / 1000)"), thousands);
    }
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_job_that_snoozes_keeps_its_id_and_spends_no_attempt() {
    let queue = Queue::start();
    let client = queue.client();
    let id = client.enqueue("a", Act::Snooze, Options::new().max_attempts(1));
    for _ in 0..3 {
        assert_eq!(client.run(client.state.jobs.run_scheduled()).unwrap(), 1);
        assert_eq!(queue.rows(&format!("id, last_error, {HOURS_TO_WAIT}")), format!("{id}||1"));
    }
    assert_eq!(queue.marks(), ["a 1"; 3]);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_job_that_fails_waits_longer_each_time_and_is_kept_after_its_last_attempt() {
    let queue = Queue::start();
    let client = queue.client();
    client.enqueue("a", Act::Fail, Options::new().max_attempts(4));
    let mut waits = Vec::new();
    for attempt in 1..=4 {
        assert_has(&client.run_due().unwrap_err().to_string(), &["it went\u{fffd} wrong"]);
        assert_eq!(queue.rows("attempts, locked_by"), format!("{attempt}|"));
        let wait: f64 = queue.rows("extract(epoch from run_at - updated_at)").parse().unwrap();
        waits.push(wait);
        queue.make_due();
    }
    assert!(waits[..3].is_sorted() && waits[2] > 10.0 && waits[3] < 0.0, "{waits:?}");
    assert_eq!(client.run_due().unwrap(), 0);
    assert_eq!(client.enqueued(), ["a"]);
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
    eventually("the gauges follow", || replica.try_gauge("jobs_failed") == Some(3.0));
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
