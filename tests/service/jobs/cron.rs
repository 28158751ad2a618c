//! Cron, in real processes.

use std::thread;

use igo_core::App;
use igo_db::Db;
use igo_jobs::Jobs;
use igo_tests::{assert_has, eventually, succeed};

use super::{
    fleet::{Fleet, operator},
    queue::{Queue, rows},
    step::Urgent,
};
use crate::fixtures::Embedded;

const EVERY_MINUTE: (&str, &str) = ("SPECIMEN_CRON", "* * * * *");
const ONLY_ENQUEUES: (&str, &str) = ("IGO_JOBS__CONCURRENCY", "0");
const KNOWN: &str = r#"select identifier from graphile_worker._private_known_crontabs order by identifier collate "C""#;

/// A queue whose line runs every minute. The engine's table has its last time at `stored` from now,
/// and igo's own has it checked up to `checked` from now.
fn fleet_with_line(stored: &str, checked: &str) -> Fleet {
    let fleet = Fleet::start();
    let mut first = fleet.replica(&[EVERY_MINUTE, ONLY_ENQUEUES]);
    eventually("the line is known", || fleet.postgres.sql(KNOWN) == "tick * * * * * #1");
    first.stop();
    fleet.postgres.sql(&format!(
        "delete from graphile_worker._private_jobs;
         update graphile_worker._private_known_crontabs set last_execution = now() + '{stored}';
         update graphile_worker.igo_cron_lines set checked_at = now() + '{checked}'"
    ));
    fleet
}

/// Waits until the line has caught up, and returns how many jobs there are.
fn count_once_caught_up(fleet: &Fleet) -> usize {
    let now = fleet.postgres.sql("select now()");
    let has_caught_up = format!("select checked_at > '{now}' from graphile_worker.igo_cron_lines");
    let _replica = fleet.replica(&[EVERY_MINUTE, ONLY_ENQUEUES]);
    eventually("it has caught up", || fleet.postgres.sql(&has_caught_up) == "t");
    let repeated = "select count(*) - count(distinct run_at) from graphile_worker._private_jobs";
    assert_eq!(fleet.postgres.sql(repeated), "0");
    rows(&fleet.postgres, "id").lines().count()
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn after_two_days_a_replica_that_only_enqueues_makes_up_one_hour() {
    let count = count_once_caught_up(&fleet_with_line("-2 days", "-2 days"));
    // A minute may begin meanwhile.
    assert!((60..=61).contains(&count), "{count}");
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_stored_time_in_the_future_neither_stops_the_line_nor_runs_twice() {
    let fleet = fleet_with_line("1 day", "-3 minutes");
    // What a replica of 0.1 enqueues if its clock is a day ahead.
    fleet.postgres.sql(
        r#"select graphile_worker.add_job('tick', '{"_cron": {}}', run_at => now() + '1 day');
           select graphile_worker.add_job('tick', '{"mine": 1}', run_at => now() + '2 days')"#,
    );
    let count = count_once_caught_up(&fleet);
    assert!((4..=5).contains(&count), "{count}");
    let ahead = "select payload from graphile_worker._private_jobs where run_at > now()";
    assert_eq!(fleet.postgres.sql(ahead), r#"{"mine": 1}"#);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_line_that_is_set_back_drops_the_jobs_of_its_very_next_times_too() {
    let fleet = fleet_with_line("30 minutes", "0 minutes");
    fleet.postgres.sql(
        r#"select graphile_worker.add_job('tick', '{"_cron": {}}', run_at => time)
           from generate_series(2, 30) as n,
           lateral (select date_trunc('minute', now()) + n * interval '1 minute') as at (time)"#,
    );
    count_once_caught_up(&fleet);
    let ahead = "select count(*) from graphile_worker._private_jobs where run_at > now()";
    assert_eq!(fleet.postgres.sql(ahead), "0");
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn lines_have_their_stored_names_and_show_in_the_status() {
    let queue = Queue::start();
    let assemble = async |app: &mut App| {
        let db = Db::open(app, "main").await?;
        let worker = Jobs::open(app, &db).await?.work(app, queue.stage.clone());
        let worker = worker.cron("0  3 1 1 *", Urgent).cron("0 3 1 1 *", Urgent);
        worker.cron_in("Europe/Paris", "0 3 1 1 *", Urgent).start()
    };
    let _replica = Embedded::try_start(queue.config(&[]), assemble).unwrap();
    let names = "urgent 0 3 1 1 * #1\nurgent 0 3 1 1 * #2\nurgent 0 3 1 1 * Europe/Paris #1";
    eventually("the lines are known", || queue.postgres.sql(KNOWN) == names);
    let status = succeed(&mut operator(&queue.postgres, "status"));
    assert_has(&status, &["UTC", "-01-01T03:00:00Z"]);
    assert_has(&status, &["Europe/Paris", "-01-01T02:00:00Z"]);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn each_time_that_a_deploy_missed_fires_once_across_replicas() {
    let fleet = Fleet::start();
    let cron = [EVERY_MINUTE, ("TZ", "Asia/Kathmandu")];
    let mut first = fleet.replica(&cron);
    eventually("the line is known", || fleet.postgres.sql(KNOWN) == "tick * * * * * #1");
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
    let replicas: Vec<_> = thread::scope(|scope| {
        let starts: Vec<_> = (0..3).map(|_| scope.spawn(|| fleet.replica(&cron))).collect();
        starts.into_iter().map(|start| start.join().unwrap()).collect()
    });
    for time in missed.lines() {
        fleet.wait_for("cron", time, 1);
    }
    for mut replica in replicas {
        replica.stop();
    }
    let fired = fleet.count("cron");
    assert_eq!(fired.keys().next().map(String::as_str), missed.lines().next());
    assert!(missed.lines().all(|time| fired[time] == 1), "{fired:?}");
}
