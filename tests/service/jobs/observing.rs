//! Jobs in the log and in the metrics.

use igo_tests::{assert_has, eventually, get, succeed};

use super::{
    fleet::{Fleet, enqueue, operator},
    queue::rows,
};

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn the_log_names_jobs_without_their_payloads() {
    let fleet = Fleet::start();
    let mut leaving = fleet.replica(&[
        ("RUST_LOG", "trace"),
        ("IGO_SHUTDOWN__TIMEOUT", "12s"),
        ("IGO_SHUTDOWN__RESERVE", "10s"),
    ]);
    for query in ["id=1&ms=600000", "id=2&fail=99", "id=3"] {
        assert_eq!(enqueue(&leaving, &format!("{query}&secret=hunter2")), 200);
    }
    fleet.postgres.sql(r#"select graphile_worker.add_job('work', '{"id":["hunter2"]}')"#);
    leaving.wait_for("job 2 'work' failed in attempt 1 of 25: specimen job error");
    leaving.wait_for("job 4 'work' failed in attempt 1 of 25: its payload does not fit");
    assert_has(&get(leaving.admin(), "/in-flight").body, &["job_queue", "job 1 'work'"]);
    let _next = fleet.replica(&[]);
    let log = leaving.stop();
    assert_has(&log, &["handing back job_queue: job 1 'work'", "jobs_main is closed"]);
    assert!(!log.contains("hunter2"), "{log}");
    fleet.wait_for("start", "1", 2);
    assert!(rows(&fleet.postgres, "attempts").starts_with("1\n"));
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn the_steps_of_the_engines_installation_are_logged_only_below_info() {
    let mentions_the_engine = |level| {
        let fleet = Fleet::start();
        fleet.replica(&[("RUST_LOG", level)]).stop().contains("graphile_worker_migrations")
    };
    assert!(!mentions_the_engine(""));
    assert!(!mentions_the_engine("info"));
    assert!(mentions_the_engine("debug"));
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn the_metrics_have_the_backlog_and_the_durations_by_name() {
    let fleet = Fleet::start();
    let replica = fleet.replica(&[("IGO_JOBS__CONCURRENCY", "1"), ("IGO_JOBS__MAX_ATTEMPTS", "1")]);
    for query in ["id=1", "id=2&fail=1", "id=3&ms=600000", "id=4", "id=5"] {
        assert_eq!(enqueue(&replica, query), 200);
    }
    let expected = [
        r#"igo_jobs_due{plugin="job_queue"} 2"#,
        r#"igo_jobs_failed{plugin="job_queue"} 1"#,
        r#"igo_jobs_running{plugin="job_queue"} 1"#,
        r#"igo_job_duration_seconds_bucket{name="work",outcome="ok",le="3600"} 1"#,
        r#"igo_job_duration_seconds_count{name="work",outcome="error"} 1"#,
    ];
    let scrape = || get(replica.admin(), "/metrics").body;
    eventually("the figures follow", || {
        let text = scrape();
        expected.iter().all(|figure| text.lines().any(|line| line == *figure))
    });
    let text = scrape();
    let oldest = text.lines().find(|line| line.starts_with("igo_jobs_oldest_due_seconds")).unwrap();
    let (_, seconds) = oldest.rsplit_once(' ').unwrap();
    assert!(seconds.parse::<f64>().unwrap() > 0.0, "{oldest}");
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_job_that_is_handed_back_again_and_again_shows() {
    let fleet = Fleet::start();
    let client = fleet.replica(&[("IGO_JOBS__CONCURRENCY", "0")]);
    assert_eq!(enqueue(&client, "id=1&ms=600000"), 200);
    let warns = [1, 2, 3].map(|start| {
        let short_drain = [("IGO_SHUTDOWN__TIMEOUT", "12s"), ("IGO_SHUTDOWN__RESERVE", "10s")];
        let mut leaving = fleet.replica(&short_drain);
        fleet.wait_for("start", "1", start);
        leaving
            .stop()
            .contains(&format!("job 1 'work' has been handed back {start} times in a row"))
    });
    assert_eq!(warns, [false, false, true]);
    assert_has(&succeed(&mut operator(&fleet.postgres, "show 1")), &[r#""hand_backs": 3"#]);
    let gauge = "igo_jobs_most_hand_backs{plugin=\"job_queue\"} 3\n";
    eventually("the gauge follows", || get(client.admin(), "/metrics").body.contains(gauge));
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_replaced_job_that_saves_its_progress_is_not_said_to_be_due() {
    let fleet = Fleet::start();
    let mut leaving = fleet.replica(&[]);
    fleet.postgres.sql(
        r#"create table steps (n bigint);
           select graphile_worker.add_job('count', '{"to": 1000000, "ms": 10}', job_key => 'k')"#,
    );
    eventually("it counts", || fleet.postgres.sql("select count(*) > 0 from steps") == "t");
    fleet.postgres.sql("select graphile_worker.add_job('other', job_key => 'k')");
    let log = leaving.stop();
    assert_has(&log, &["job 1 'count' was replaced as it ran, and will not run again"]);
    assert!(!log.contains("is due again"), "{log}");
}
