//! Cron, in real processes.

use std::thread;

use igo_tests::eventually;

use super::fleet::Fleet;

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn each_time_that_a_deploy_missed_fires_once_across_replicas() {
    let fleet = Fleet::start();
    let cron = [("SPECIMEN_CRON", "* * * * *"), ("TZ", "Asia/Kathmandu")];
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
