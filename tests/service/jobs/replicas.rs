//! Jobs in real processes: signals, kills, cron, the log and the metrics.

use igo_tests::{Signal, assert_has, eventually, get};

use super::{
    fleet::{Fleet, enqueue},
    rows,
};

const QUICK_RECOVERY: (&str, &str) = ("IGO_JOBS__RECOVER_AFTER", "2s");

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn the_log_names_jobs_that_fail_or_go_back_and_never_has_a_payload() {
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
    assert_eq!(["", "info", "debug"].map(mentions_the_engine), [false, false, true]);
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

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_job_that_kills_its_process_spends_attempts_and_is_given_up() {
    let fleet = Fleet::start();
    let client = fleet.replica(&[("IGO_JOBS__CONCURRENCY", "0"), ("IGO_JOBS__MAX_ATTEMPTS", "2")]);
    let mut victims = [(); 2].map(|()| fleet.replica(&[QUICK_RECOVERY]));
    assert_eq!(enqueue(&client, "id=1&abort=true&ms=100"), 200);
    victims.iter_mut().for_each(|victim| assert_eq!(victim.exit().code(), None));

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
    for payload in [r#"{"id":"1","ms":"3000"}"#, r#"{"id":"2"}"#] {
        let run_at = if payload.contains('2') { "now() + interval '1 hour'" } else { "now()" };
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
fn an_outage_is_logged_once_and_so_is_its_end() {
    let mut fleet = Fleet::start();
    let mut replica = fleet.replica(&[("IGO_DB__MAIN__ACQUIRE_TIMEOUT", "300ms"), QUICK_RECOVERY]);
    fleet.postgres.crash(|| {
        replica.wait_for("the job queue is waiting for the database");
        (0..5).for_each(|_| assert_eq!(enqueue(&replica, "id=1"), 500));
        assert_eq!(replica.log().matches("the job queue is").count(), 1);
    });
    replica.wait_for("the job queue is working again");
    eventually("it enqueues", || enqueue(&replica, "id=2") == 200);
    fleet.wait_for("done", "2", 1);
    replica.stop();
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn each_cron_time_fires_once_and_those_of_a_deploy_are_made_up_for() {
    let (fleet, cron) =
        (Fleet::start(), [("SPECIMEN_CRON", "* * * * *"), ("TZ", "Asia/Kathmandu")]);
    let mut first = fleet.replica(&cron);
    let known = "select identifier from graphile_worker._private_known_crontabs";
    eventually("the line is known", || fleet.postgres.sql(known) == "tick * * * * * #1");
    first.stop();
    // As if it had last run three minutes ago.
    let missed = fleet.postgres.sql(
        "with line as (
             update graphile_worker._private_known_crontabs
             set last_execution = date_trunc('minute', known_since) - interval '3 minutes'
             returning last_execution
         ) select to_char((last_execution + n * interval '1 minute') at time zone 'UTC',
                          'YYYY-MM-DD\"T\"HH24:MI:SSZ') from line, generate_series(1, 3) n",
    );
    let mut replicas = std::thread::scope(|scope| {
        [(); 3].map(|()| scope.spawn(|| fleet.replica(&cron))).map(|start| start.join().unwrap())
    });
    missed.lines().for_each(|time| fleet.wait_for("cron", time, 1));
    replicas.iter_mut().for_each(|replica| drop(replica.stop()));
    let fired = fleet.count("cron");
    assert_eq!(fired.keys().next().map(String::as_str), missed.lines().next());
    assert!(missed.lines().all(|time| fired[time] == 1), "{fired:?}");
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
    assert!(oldest.rsplit(' ').next().unwrap().parse::<f64>().unwrap() > 0.0, "{oldest}");
}
