//! `migrate --check`: its report, and what it leaves alone. `check_cases` has its verdicts.

use std::process::Command;

use igo_tests::{Process, Signal, assert_has, eventually};
use serde_json::Value;

use super::project::{MIGRATE_WITH_JOBS, Project};
use crate::fixtures::PROGRAM;

const SERVER_STATE: &str = "select (select count(*) from pg_database), (select count(*) from pg_class), \
    (select string_agg(rolname || rolconnlimit, ' ' order by rolname) from pg_roles), \
    (select count(*) from pg_db_role_setting), (select count(*) from pg_file_settings)";

/// Runs a check, and gives its report if it has one.
pub(super) fn report_of(command: &mut Command) -> Value {
    let output = command.args(["--check", "--json"]).output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    let report: Value = serde_json::from_slice(&output.stdout).expect(&log);
    assert_eq!(output.status.code(), Some(i32::from(report["passed"] != true)), "{report}: {log}");
    report
}

fn deployed_project() -> Project {
    let project = Project::new();
    project.write("V1__notes.sql", "create table notes (id int, body text)");
    project.migrate(0);
    project
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_finding_has_its_place_its_lock_its_effect_and_the_safe_way() {
    let project = deployed_project();
    project.write("V2__more.sql", "select 1;\ncreate index on notes (id);");
    project.write("V3__less.sql", "\n\nalter table notes drop body;");
    let report = report_of(&mut project.command());
    let [index, drop] = &report["findings"].as_array().unwrap()[..] else { panic!("{report}") };
    let text = |finding: &Value, field| finding[field].as_str().unwrap().to_owned();

    assert_eq!([&index["kind"], &index["file"]], ["blocks", "V2__more.sql"]);
    assert_eq!((&index["line"], &index["fails"]), (&2.into(), &true.into()));
    assert_has(&text(index, "summary"), &["table notes", "SHARE lock", "request that writes"]);
    assert_has(&text(index, "advice"), &["create index concurrently"]);

    assert_eq!([&drop["kind"], &drop["file"]], ["breaks", "V3__less.sql"]);
    assert_eq!(drop["line"], 3);
    assert_has(&text(drop, "summary"), &["column body of table notes", "fail", "ACCESS EXCLUSIVE"]);

    let printed = Process::spawn(project.command().arg("--check")).expect_exit(1);
    assert_has(
        &printed,
        &["V2__more.sql: line 2: blocks", "V3__less.sql: line 3: breaks", "allow"],
    );
    assert_eq!(project.versions(), "1");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_lock_that_is_held_from_an_earlier_line_is_blamed_on_that_line() {
    let project = deployed_project();
    project.write("V2__fill.sql", "alter table notes add n int;\nupdate notes set n = 1;");
    let finding = &report_of(&mut project.command())["findings"][0];
    assert_eq!(finding["line"], 2);
    assert_has(finding["advice"].as_str().unwrap(), &["`commit;` after line 1"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_accepted_finding_is_listed_and_accepts_only_its_kind_and_its_file() {
    let project = deployed_project();
    let fails = |project: &Project| -> Vec<Value> {
        let report = report_of(&mut project.command());
        report["findings"]
            .as_array()
            .unwrap()
            .iter()
            .map(|finding| finding["fails"].clone())
            .collect()
    };
    let index = "create index on notes (id);";
    project.write(
        "V2__a.sql",
        &format!("-- igo: allow blocks\n{index}\nalter table notes drop body;"),
    );
    project.write("V3__b.sql", index);
    assert_eq!(fails(&project), [false, true, true]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn what_the_database_has_counts_as_deployed_unless_since_says_otherwise() {
    let project = deployed_project();
    project.write("V2__index.sql", "create index on notes (id);");
    assert_eq!(report_of(project.command().args(["--since", "0"]))["passed"], true);
    assert_eq!(report_of(&mut project.command())["passed"], false);
    project.migrate(0);
    assert_eq!(report_of(&mut project.command())["passed"], true);
    assert_eq!(report_of(project.command().arg("--since=1"))["passed"], false);
    for wrong in [&["--since", "1"][..], &["--check", "--since", "x"], &["--check", "--status"]] {
        Process::spawn(project.command().args(wrong)).expect_exit(2);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_file_that_cannot_be_applied_fails_the_check_and_leaves_nothing() {
    let project = deployed_project();
    let before = project.postgres.sql(SERVER_STATE);
    project.write("V2__typo.sql", "select 1;\nalter table nots add n int;");
    let report = report_of(&mut project.command());
    assert_has(
        report["error"].as_str().unwrap(),
        &["V2__typo.sql: line 2", "\"nots\" does not exist"],
    );
    assert_eq!(project.postgres.sql(SERVER_STATE), before);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn roles_and_the_servers_settings_are_never_changed() {
    let project = deployed_project();
    project.write("V2__role.sql", "create role app; grant select on notes to app;");
    project.migrate(0);
    let before = project.postgres.sql(SERVER_STATE);
    project.write(
        "V3__server.sql",
        "-- no-transaction
         create role reader; grant select on notes to reader; set role reader; reset role;
         do $$ begin alter role app connection limit 3; end $$;
         alter database postgres set work_mem = '9MB';
         alter system set work_mem = '9MB';
         create database other;
         alter table notes drop body;",
    );
    let report = report_of(&mut project.command());
    let failing =
        report["findings"].as_array().unwrap().iter().filter(|finding| finding["fails"] == true);
    assert_eq!(Vec::from_iter(failing.map(|finding| &finding["line"])), [7], "{report}");
    assert_eq!(project.postgres.sql(SERVER_STATE), before);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_next_check_drops_the_database_of_one_that_was_killed() {
    let project = deployed_project();
    let before = project.postgres.sql(SERVER_STATE);
    project.write("V2__slow.sql", "select pg_sleep(600)");
    let killed = Process::spawn(project.command().arg("--check"));
    eventually("it sleeps", || project.postgres.sessions("wait_event = 'PgSleep'") == 1);
    killed.signal(Signal::KILL);
    eventually("its sessions end", || project.postgres.sessions("true") == 0);

    project.write("V2__slow.sql", "select 1");
    assert_eq!(report_of(&mut project.command())["passed"], true);
    assert_eq!(project.postgres.sql(SERVER_STATE), before);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_check_needs_only_the_right_to_create_a_database() {
    let project = deployed_project();
    project.write("V2__index.sql", "create index on notes (id);");
    project.postgres.sql("create role app login password 'p'");
    let mut command = project.command();
    command.env("DATABASE_URL", format!("postgres://app:p@{}/postgres", project.postgres.address));
    command.args(["--since", "1"]);
    assert_has(
        report_of(&mut command)["error"].as_str().unwrap(),
        &["CREATEDB", "permission denied"],
    );
    project.postgres.sql("alter role app createdb");
    assert_eq!(report_of(&mut command)["findings"][0]["kind"], "blocks");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn with_jobs_on_a_file_may_use_the_queue() {
    let project = deployed_project();
    project.write("V2__enqueue.sql", "select graphile_worker.add_job('reindex')");
    assert_eq!(report_of(&mut project.command_of(MIGRATE_WITH_JOBS))["passed"], true);
    assert_eq!(project.postgres.sql("select to_regnamespace('graphile_worker') is null"), "t");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn in_development_a_file_is_applied_with_its_findings_as_warnings() {
    let project = deployed_project();
    for (file, environment, warns) in
        [("V2__a.sql", "production", false), ("V3__b.sql", "development", true)]
    {
        project.write(file, "create index on notes (id);");
        let mut service = project.command_of(PROGRAM);
        service.env("PORT", "0").env("IGO_ENV", environment);
        let mut service =
            Process::spawn(service.env("IGO_DB__MAIN__MIGRATE_ON_START", "migrations"));
        service.wait_for("ready pid=");
        let log = service.stop();
        let warning = format!("WARN igo: in a deploy, {file}: line 1 blocks");
        assert_eq!(log.contains(&warning), warns, "{log}");
    }
    assert_eq!(project.versions(), "1 2 3");
}
