//! However a script or a migration ends, the server stops its statement.

use std::process::Command;

use igo_tests::{Postgres, Process, Signal, eventually};

use super::project::Project;
use crate::fixtures::PROGRAM;

const SLEEPS: &str = "wait_event = 'PgSleep'";
const WAITS: &str = "wait_event_type = 'Lock'";

/// Each statement here would go on for longer than a test waits.
fn assert_stops(postgres: &Postgres, command: &mut Command, activity: &str, signal: Signal) {
    let mut process = Process::spawn(command);
    eventually("the statement begins", || postgres.sessions(activity) == 1);
    process.signal(signal);
    process.exit();
    eventually("the statement ends", || postgres.sessions(activity) == 0);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_migration_stops_with_its_script() {
    let project = Project::new();
    for (sql, signal) in [
        ("create table t (); select pg_sleep(600);", Signal::TERM),
        ("create table t (); reset all; select pg_sleep(600);", Signal::KILL),
        ("-- no-transaction\ndo $$ begin commit; perform pg_sleep(600); end $$", Signal::KILL),
    ] {
        project.write("V1__slow.sql", sql);
        assert_stops(&project.postgres, &mut project.command(), SLEEPS, signal);
    }
    assert_eq!(project.tables(), "");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_migration_leaves_the_lock_queue_when_its_service_is_killed() {
    let project = Project::new();
    project.postgres.sql("create table t ()");
    project.write("V1__first.sql", "select 1");
    project.write("V2__waits.sql", "set lock_timeout = '1h'; alter table t add a int;");
    let _report = project.hold("select from t");
    let mut service = project.command_of(PROGRAM);
    service.env("PORT", "0").env("IGO_DB__MAIN__MIGRATE_ON_START", "migrations");
    assert_stops(&project.postgres, &mut service, WAITS, Signal::KILL);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_scripts_backfill_stops_with_it() {
    let project = Project::new();
    project.postgres.sql("create table t as select 0 as a");
    for signal in [Signal::TERM, Signal::KILL] {
        let mut script = project.command_of(PROGRAM);
        script.env("IGO_DB__MAIN__MAX_SIZE", "1");
        // The first statement has the session reset, which must not lift the check.
        script.args([
            "script",
            "sql",
            "set work_mem = '8MB'",
            "update t set a = 1 from pg_sleep(600)",
        ]);
        assert_stops(&project.postgres, &mut script, SLEEPS, signal);
    }
    assert_eq!(project.postgres.sql("table t"), "0");
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer"]
fn behind_pgbouncer_the_role_has_to_ask_for_the_check() {
    let project = Project::new();
    project.postgres.sql("alter role igo set client_connection_check_interval = '250ms'");
    let (_bouncer, url) = project.postgres.bouncer();
    let mut script = project.command_of(PROGRAM);
    script.env("DATABASE_URL", url).env("IGO_DB__MAIN__STATEMENT_CACHE", "0");
    script.args(["script", "sql", "select pg_sleep(600)"]);
    assert_stops(&project.postgres, &mut script, SLEEPS, Signal::KILL);
}
