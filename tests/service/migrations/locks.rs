//! A migration that has to wait for a lock, beside a release that is serving.

use std::process::Command;

use igo_tests::{Process, assert_has, eventually};

use super::project::{MIGRATE_WITH_JOBS, Project};

const GIVES_WAY: &str = "It gives way";
const ADD_COLUMN: &str = "alter table t add b int;";

fn project_with_a_table() -> Project {
    let project = Project::new();
    project.postgres.sql("create table t (a int primary key); insert into t values (1)");
    project
}

/// A query that came after the migration began to wait would hang for ever if that did not give way.
fn assert_queries_get_past(project: &Project, table: &str) {
    eventually("it waits", || project.postgres.sessions("wait_event_type = 'Lock'") == 1);
    project.postgres.sql(&format!("set lock_timeout = '50s'; select from {table}"));
}

/// Runs `command` behind a report on `t`, and gives its log once it has succeeded.
fn migrate_behind_a_report(project: &Project, command: &mut Command) -> String {
    let report = project.hold("select 'hunter2' from t");
    let mut script = Process::spawn(command);
    script.wait_for(GIVES_WAY);
    assert_queries_get_past(project, "t");
    drop(report);
    script.expect_exit(0)
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_transaction_gives_way_and_is_applied_once() {
    let project = project_with_a_table();
    let sql = format!("insert into t values (2);\nprepare p as select 1;\n{ADD_COLUMN}");
    project.write("V1__b.sql", &sql);
    migrate_behind_a_report(&project, project.command().env("IGO_DB__MAIN__MAX_SIZE", "1"));
    assert_eq!(project.postgres.sql("select count(*), count(b) from t"), "2|0");
    assert_eq!(project.versions(), "1");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn only_the_part_that_gave_way_is_repeated() {
    for sql in [
        "insert into t values (2); commit; insert into t values (3); alter table t add b int",
        "-- no-transaction\ninsert into t values (2), (3); alter table t add b int",
        "-- no-transaction\ninsert into t values (2); begin; insert into t values (3); lock t; end",
        "-- no-transaction\ninsert into t values (2), (3); vacuum full t",
    ] {
        let project = project_with_a_table();
        project.write("V1__b.sql", sql);
        migrate_behind_a_report(&project, &mut project.command());
        assert_eq!(project.postgres.sql("select count(*) from t"), "3", "{sql}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_log_names_the_line_and_the_blocker_and_none_of_its_values() {
    let project = project_with_a_table();
    project.write("V1__b.sql", &format!("select 1;\n{ADD_COLUMN}"));
    let _report = project.hold("select 'hunter2' from t");
    let pid =
        project.postgres.sql("select pid from pg_stat_activity where application_name = 'report'");
    let script = Process::spawn(&mut project.command());
    let blocker = script.wait_for("V1__b.sql: line 2 is waiting for a lock on t, behind ");
    let expected = format!(
        "process {pid} (application \"report\", idle in transaction, in a transaction for "
    );
    assert!(blocker.starts_with(&expected), "{blocker}");
    assert!(!script.log().contains("hunter2"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn attempts_end_after_migrate_lock_wait_and_are_not_each_logged() {
    let project = project_with_a_table();
    project.write("V1__b.sql", ADD_COLUMN);
    let _report = project.hold("select from t");
    let mut command = project.command();
    command.env("IGO_DB__MAIN__MIGRATE_LOCK_TIMEOUT", "100ms");
    let log = Process::spawn(command.env("IGO_DB__MAIN__MIGRATE_LOCK_WAIT", "3s")).expect_exit(1);
    assert_has(&log, &["line 1: gave up after ", "db.main.migrate_lock_wait", "\"report\""]);
    let (_, rest) = log.split_once("gave up after ").unwrap();
    let attempts: usize = rest.split(' ').next().unwrap().parse().unwrap();
    assert!(log.matches(GIVES_WAY).count() < attempts.div_ceil(2), "{log}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_limit_is_the_files_own_if_that_is_above_zero() {
    let project = Project::new();
    project
        .postgres
        .sql("create table seen (n serial, limit_ text); alter role igo set lock_timeout = '9s'");
    let look = "insert into seen (limit_) values (current_setting('lock_timeout'));";
    let sql = format!(
        "{look} set lock_timeout = 0; {look} set lock_timeout = '7s'; {look} commit; {look}"
    );
    project.write("V1__own.sql", &sql);
    project.write("V2__next.sql", &format!("-- no-transaction\n{look}"));
    project.migrate(0);

    project.write("V3__off.sql", look);
    Process::spawn(project.command().env("IGO_DB__MAIN__MIGRATE_LOCK_TIMEOUT", "0")).expect_exit(0);
    let seen = project.postgres.sql("select string_agg(limit_, ' ' order by n) from seen");
    assert_eq!(seen, "500ms 500ms 7s 7s 500ms 9s");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_concurrent_index_waits_for_a_long_transaction_and_is_valid() {
    let project = project_with_a_table();
    project.write(
        "V1__index.sql",
        "-- no-transaction\ncreate index concurrently i on t (a);\nreindex (concurrently) index i;",
    );
    let writer = project.hold("insert into t values (2)");
    let mut script = Process::spawn(&mut project.command());
    let waiting = script.wait_for("line 2 is waiting for another transaction to end");
    assert_has(&waiting, &["\"report\"", "It goes on waiting"]);
    drop(writer);
    script.expect_exit(0);
    assert_eq!(project.postgres.sql("select count(*) from pg_index where not indisvalid"), "0");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_statement_that_commits_by_itself_is_never_repeated() {
    let project = project_with_a_table();
    project.postgres.sql("create table counts as select 0 as n");
    project.write(
        "V1__batches.sql",
        "-- no-transaction\ndo $$ begin update counts set n = n + 1; commit; update t set a = 5; end $$",
    );
    let writer = project.hold("update t set a = 3");
    let mut script = Process::spawn(&mut project.command());
    script.wait_for("It goes on waiting");
    drop(writer);
    script.expect_exit(0);
    assert_eq!(project.postgres.sql("select n, a from counts, t"), "1|5");
}

/// Has autovacuum begin on `relation`, at a pace that takes many minutes.
fn vacuum_slowly(project: &Project, relation: &str) {
    let postgres = &project.postgres;
    postgres.sql(&format!(
        "create {relation} v with (autovacuum_vacuum_cost_delay = 100, autovacuum_vacuum_cost_limit = 1)
         as select generate_series(1, 300000) as a"
    ));
    postgres.sql("alter system set autovacuum_naptime = 1");
    postgres.sql("select pg_reload_conf()");
    let vacuums = "select count(*) from pg_locks where relation = 'v'::regclass \
                   and mode = 'ShareUpdateExclusiveLock'";
    eventually("autovacuum begins", || postgres.sql(vacuums) == "1");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn autovacuum_yields_while_the_migration_holds_up_nobody() {
    let project = Project::new();
    project.postgres.sql("alter system set deadlock_timeout = '4s'");
    vacuum_slowly(&project, "table");
    project.write("V1__b.sql", "alter table v add b int;");
    let mut script = Process::spawn(&mut project.command());
    assert_has(&script.wait_for("a lock on v"), &["(autovacuum"]);
    let harmless_waits = "select count(*) from pg_locks where not granted \
                          and mode = 'ShareUpdateExclusiveLock'";
    eventually("it waits for autovacuum's own lock", || {
        project.postgres.sql(harmless_waits) == "1"
    });
    script.expect_exit(0);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn autovacuum_yields_on_a_materialized_view() {
    let project = Project::new();
    vacuum_slowly(&project, "materialized view");
    project.write("V1__drop.sql", "drop materialized view v;");
    assert_has(&project.migrate(0), &["(autovacuum"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn installing_the_job_queue_gives_way_too() {
    let project = Project::new();
    project.postgres.sql(
        "create schema graphile_worker;
         create table graphile_worker.migrations
             (id int primary key, ts timestamptz default now() not null, breaking boolean not null default false)",
    );
    let holder = project.hold("lock graphile_worker.migrations in share mode");
    let mut script = Process::spawn(&mut project.command_of(MIGRATE_WITH_JOBS));
    let waiting = script.wait_for("the job queue's installation is waiting for a lock on ");
    assert_has(&waiting, &["graphile_worker.migrations", "\"report\"", GIVES_WAY]);
    drop(holder);
    script.expect_exit(0);
    assert_eq!(project.postgres.sql("select count(*) from graphile_worker.jobs"), "0");
}
