//! Migrations as people write them, through the script that `igo exec migrate` runs.

use std::process::Command;

use igo_tests::{Process, assert_has, succeed};

use super::project::Project;

#[test]
#[ignore = "needs PostgreSQL"]
fn a_real_dump_applies_and_what_it_sets_reaches_no_other_file() {
    let source = Project::new();
    source.write(
        "V1__source.sql",
        "create table first (id serial primary key, note text);
         insert into first (note) values (E'it''s;\\n\\\\.'), (null);
         create function one() returns int begin atomic select 1; end;
         create function two() returns int language plpgsql as $$ begin return 2; end $$;",
    );
    source.migrate(0);
    let options = ["--exclude-table-data=refinery_schema_history", &source.postgres.url()];
    let dump = succeed(Command::new("pg_dump").args(options));

    let project = Project::new();
    project.postgres.sql("create role other");
    project.write(
        "V1__baseline.sql",
        &format!("\\restrict key\n{dump}\nset role other;\n\\unrestrict key\n"),
    );
    project.write("V2__temporary.sql", "create temp table second (); prepare p as select 1;");
    project.write(
        "V3__next.sql",
        "create table second (id int); insert into second values (1); prepare p as select 2",
    );
    project.migrate(0);
    assert_eq!(project.tables(), "first second");
    assert_eq!(project.postgres.sql("table first"), source.postgres.sql("table first"));
    assert_eq!(project.postgres.sql("select one() + two() + id from second"), "4");
    assert_has(&project.migrate(0), &["(0 applied)"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_marked_file_runs_outside_a_transaction_while_another_instance_waits() {
    let project = Project::new();
    project.write("V1__table.sql", "create table t (id int)");
    let sql = "\u{feff}-- no-transaction\r\nselect pg_advisory_lock(1);\r\n\
               create index concurrently a on t (id);\r\ncreate index concurrently b on t (id);\r\n";
    project.write("V2__indexes.sql", sql);
    let gate = project.hold("select pg_advisory_lock(1)");

    let mut first = Process::spawn(&mut project.command());
    first.wait_for("is applying V2__indexes");
    let mut second = Process::spawn(&mut project.command());
    second.wait_for("waiting for another instance");
    drop(gate);
    assert_has(&first.expect_exit(0), &["(2 applied)"]);
    assert_has(&second.expect_exit(0), &["(0 applied)"]);
    assert_eq!(
        project
            .postgres
            .sql("select count(*) from pg_index where indrelid = 't'::regclass and indisvalid"),
        "2"
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn what_can_be_refused_is_refused_before_anything_runs() {
    let project = Project::new();
    project.write("V1__a.sql", "select 1");
    project.write("V3__c.sql", "select 3");
    project.migrate(0);
    project.write("V4__sound.sql", "create table sound ()");
    for (name, sql, refusal) in [
        ("V2__late.sql", "select 2", "V2__late.sql is older than V3"),
        ("V4__twin.sql", "select 4", "have the same number"),
        ("V20261226120000__stamp.sql", "", "the largest is 2147483647"),
        (
            "V5__index.sql",
            "\ncreate index concurrently i on sound ((1))",
            "line 2 cannot run in the file's transaction",
        ),
        ("V5__undone.sql", "begin; rollback;", "-- no-transaction"),
        (
            "V5__open.sql",
            "-- no-transaction\nbegin;",
            "line 2: this transaction is never committed",
        ),
        (
            "V5__psql.sql",
            "select 1;\n\\connect other",
            "V5__psql.sql: line 2: this is a command of psql",
        ),
        ("V5__quote.sql", "select 'a", "line 1: this quoted text never ends"),
        ("V3__c.sql", "select 33", "put it back as it was, and make the change in a new file"),
    ] {
        project.write(name, sql);
        assert_has(&project.migrate(1), &[refusal]);
        assert_eq!(project.tables(), "", "{name}");
        project.remove(name);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn files_that_are_passed_over_get_a_warning_and_an_empty_one_at_the_end_stays_pending() {
    let project = Project::new();
    project.write("V1__kept.sql", "create table kept ()");
    let passed_over = ["V2__kept.down.sql", "V3__loud.SQL", "old/deep/V4__moved.sql"];
    for name in passed_over {
        project.write(name, "drop table kept");
    }
    project.write("V5__gap.sql", "");
    project.write("V6__more.sql", "select 1");
    project.write("V7__unwritten.sql", "-- To do.\n");
    let log = project.migrate(0);
    for name in passed_over {
        assert_has(&log, &[&format!("{name} is not applied")]);
    }
    assert_has(&log, &["(3 applied)"]);

    project.write("V7__unwritten.sql", "create table written ()");
    project.migrate(0);
    assert_eq!(project.tables(), "kept written");
    project.write("V7__unwritten.sql", "-- A rollback finds it as it was.\n");
    project.migrate(0);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_failure_shows_no_value_from_a_row() {
    let project = Project::new();
    project
        .write("V1__rows.sql", "create table t (a text); insert into t values ('hush'), ('hush')");
    for (sql, cause) in [
        ("create unique index on t (a)", "could not create unique index"),
        ("alter table t alter a type int using a::int", "invalid input syntax for type integer"),
        ("alter table t add check (a = '')", "is violated by some row"),
    ] {
        project.write("V2__fails.sql", sql);
        let log = project.migrate(1);
        assert!(log.contains(cause) && !log.contains("hush"), "{log}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_older_release_without_the_right_to_create_starts_without_an_error() {
    let project = Project::new();
    project.write("V1__a.sql", "select 1");
    project.write("V2__b.sql", "select 2");
    project.migrate(0);
    project.remove("V2__b.sql");
    project
        .postgres
        .sql("create role app login password 'p'; grant select on refinery_schema_history to app");
    let url = format!("postgres://app:p@{}/postgres", project.postgres.address);
    let log = Process::spawn(project.command().env("DATABASE_URL", url)).expect_exit(0);
    assert!(!log.contains("ERROR") && !log.contains("WARN"), "{log}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn no_argument_applies_anything_and_status_lists_the_files() {
    let project = Project::new();
    project.write("V1__a.sql", "create table a ()");
    project.migrate(0);
    project.write("V2__b.sql", "create table b ()");
    let run = |argument, code| {
        let mut command = project.command();
        command.arg(argument).env("IGO_DB__MAIN__MIGRATE_ON_START", "migrations");
        Process::spawn(&mut command).expect_exit(code)
    };
    assert_has(&run("--help", 0), &["--status"]);
    assert_has(&run("--dry-run", 2), &["nothing was applied"]);
    let status = run("--status", 0);
    assert!(status.starts_with("applied  "), "{status}");
    assert_has(&status, &["V1__a.sql\npending ", "V2__b.sql"]);
    assert_eq!(project.tables(), "a");
}
