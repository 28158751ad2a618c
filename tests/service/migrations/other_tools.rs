//! Files and folders that other tools have made.

use std::process::Command;

use igo_tests::{Process, assert_has, succeed};

use super::project::{MIGRATE_WITH_JOBS, Project};

#[test]
#[ignore = "needs PostgreSQL"]
fn only_the_up_section_of_a_file_is_applied() {
    let project = Project::new();
    let files = [
        "-- migrate:up\ncreate table a ();\n\n-- migrate:down\ndrop table a;\n",
        "\u{feff}-- +goose Up\r\n-- +goose StatementBegin\r\ncreate table b ()\r\n\
         -- +goose StatementEnd\r\n-- +goose Down\r\ndrop table b;\r\n",
        "-- +migrate Down\ndrop table c;\n-- +migrate Up\ncreate table c (id int);\n",
        "-- migrate:up transaction:false\ncreate index concurrently i on c (id);\n\
         -- migrate:down transaction:false\ndrop table c;",
        "-- +goose NO TRANSACTION\n-- +goose Up\nvacuum;\n-- +goose Down\ndrop table c;",
        "-- migrate:up\ncreate table d (note text default '\n-- migrate:down\n'); create table e ();\n\
         -- migrate:down transaction:false\nvacuum;",
        "create table f ();\n---- create above / drop below ----\ndrop table f;",
    ];
    for (index, sql) in files.iter().enumerate() {
        project.write(&format!("V{}__file.sql", index + 1), sql);
    }
    project.migrate(0);
    assert_eq!(project.tables(), "a b c d e f");
    assert_has(&project.migrate(0), &["(0 applied)"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_error_after_a_down_section_has_its_line_in_the_whole_file() {
    let project = Project::new();
    project.write("V1__a.sql", "-- +migrate Down\ndrop table a;\n-- +migrate Up\n\nselect 1 / 0;");
    assert_has(&project.migrate(1), &["V1__a.sql: line 5: division by zero"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_folder_in_diesels_layout_is_refused_with_one_message() {
    let project = Project::new();
    for folder in ["2024-03-01-120000_create_carts", "2024-04-01-120000_add_total"] {
        project.write(&format!("{folder}/up.sql"), "create table carts ()");
        project.write(&format!("{folder}/down.sql"), "drop table carts");
    }
    let log = project.migrate(1);
    let example = "2024-03-01-120000_create_carts/up.sql becomes V1__create_carts.sql";
    assert_has(&log, &["none of its 4 SQL file(s) can be applied", example]);
    assert!(!log.contains("WARN"), "{log}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_manuals_dump_applies_when_jobs_are_on() {
    let source = Project::new();
    source.write("V1__notes.sql", "create table notes (id int); insert into notes values (7)");
    Process::spawn(&mut source.command_of(MIGRATE_WITH_JOBS)).expect_exit(0);
    let dump = |options: &[&str]| {
        succeed(Command::new("pg_dump").args(options).arg(source.postgres.url()))
    };

    let project = Project::new();
    let migrate =
        |code| Process::spawn(&mut project.command_of(MIGRATE_WITH_JOBS)).expect_exit(code);
    project.write("V1__baseline.sql", &dump(&["--exclude-table=refinery_schema_history"]));
    assert_has(&migrate(1), &["already exists", "--exclude-schema=graphile_worker"]);

    let manual = include_str!("../../../docs/migrations.md");
    let recipe = manual.lines().find_map(|line| line.strip_prefix("pg_dump ")).unwrap();
    let options: Vec<_> = recipe.split(' ').filter(|word| word.starts_with("--")).collect();
    project.write("V1__baseline.sql", &dump(&options));
    migrate(0);
    assert_eq!(project.tables(), "notes");
}
