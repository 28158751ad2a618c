//! Writing a migration in development: the warnings, and `igo db undo`.

use std::fs;

use igo_tests::{Postgres, Process, Signal, assert_has, eventually, get, post, succeed};
use tempfile::NamedTempFile;

use crate::{edits::Edits, local::fresh, workshop::Workshop};

fn sql(workshop: &Workshop, statement: &str) -> String {
    succeed(workshop.igo("db -XAtc").arg(statement)).trim().to_owned()
}

fn migrate(workshop: &Workshop, expected_code: i32) -> String {
    Process::spawn(&mut workshop.igo("exec --all-features migrate")).expect_exit(expected_code)
}

fn undo(workshop: &Workshop, expected_code: i32) -> String {
    Process::spawn(&mut workshop.igo("db undo")).expect_exit(expected_code)
}

#[test]
#[ignore = "compiles a project, and needs PostgreSQL and Redis: use tests/run --deploy"]
fn a_saved_typo_is_reported_and_undone_while_the_watcher_runs() {
    let workshop = fresh();
    let mut edits = Edits::default();
    let file = workshop.project.join("migrations/V2__rename.sql");
    let mut watcher = Process::spawn(&mut workshop.igo("run --watch --all-features"));
    let address = watcher.address_after("listening on http://");
    assert_eq!(post(address, "/notes", r#"{"text":"kept"}"#).status, 201);

    edits.write(file.clone(), "alter table notes rename text to txet;");
    watcher.wait_for("Reloaded");
    assert_has(&watcher.log(), &["WARN", "V2__rename.sql: line 1", "breaks", "text"]);
    assert_eq!(get(address, "/notes").status, 500);

    assert_has(&undo(&workshop, 0), &["V2__rename.sql"]);
    eventually("the app has new connections", || get(address, "/notes").body.contains("kept"));

    edits.write(file, "alter table notes add title text;");
    watcher.wait_for_nth("Reloaded", 1);
    assert_eq!(sql(&workshop, "select text, title is null from notes"), "kept|t");
    watcher.signal_group(Signal::INT);
    watcher.expect_exit(0);
}

#[test]
#[ignore = "compiles a project, and needs PostgreSQL and Redis: use tests/run --deploy"]
fn each_undo_takes_back_one_file_even_if_it_has_failed_part_way() {
    let workshop = fresh();
    let mut edits = Edits::default();
    let folder = workshop.project.join("migrations");
    assert_has(&undo(&workshop, 1), &["nothing to undo"]);
    migrate(&workshop, 0);
    sql(&workshop, "insert into notes (text) values ('kept')");

    edits.write(folder.join("V2__clear.sql"), "delete from notes;");
    edits.write(folder.join("V3__half.sql"), "create table half (); commit; select 1 / 0;");
    assert_has(&migrate(&workshop, 1), &["division by zero"]);
    assert_has(&migrate(&workshop, 1), &["already exists"]);
    let state = "select count(*), to_regclass('half') from notes";
    assert_eq!(sql(&workshop, state), "0|half");

    assert_has(&undo(&workshop, 0), &["V3__half.sql"]);
    assert_eq!(sql(&workshop, state), "0|");
    assert_has(&undo(&workshop, 0), &["V2__clear.sql"]);
    assert_eq!(sql(&workshop, state), "1|");
    assert_has(&undo(&workshop, 0), &["V1__create_notes.sql"]);
    assert_has(&undo(&workshop, 1), &["no migration to undo"]);
}

#[test]
#[ignore = "compiles a project, and needs PostgreSQL and Redis: use tests/run --deploy"]
fn only_the_local_database_is_undone() {
    let workshop = fresh();
    let postgres = Postgres::start();
    migrate(&workshop, 0);
    for (name, value) in [("DATABASE_URL", &*postgres.url()), ("IGO_ENV", "production")] {
        let refusal = Process::spawn(workshop.igo("db undo").env(name, value)).expect_exit(1);
        assert_has(&refusal, &["only the local database", "nothing was changed"]);
    }
    assert_eq!(sql(&workshop, "select count(*) from notes"), "0");
}

#[test]
#[ignore = "compiles a project, and needs PostgreSQL and Redis: use tests/run --deploy"]
fn an_undo_stays_on_the_local_server_whatever_the_variables_of_libpq_say() {
    let workshop = fresh();
    // A client that follows the variables fails on this text. A real address could lead a faulty
    // undo to somebody's database.
    let address = "no-address";
    let services = NamedTempFile::new().unwrap();
    fs::write(&services, format!("[other]\nhostaddr={address}\n")).unwrap();

    for variables in [
        vec![("PGHOSTADDR", address)],
        vec![("PGSERVICE", "other"), ("PGSERVICEFILE", services.path().to_str().unwrap())],
    ] {
        migrate(&workshop, 0);
        let undone = Process::spawn(workshop.igo("db undo").envs(variables)).expect_exit(0);
        assert_has(&undone, &["V1__create_notes.sql"]);
        assert_eq!(sql(&workshop, "select to_regclass('notes') is null"), "t");
    }
}

#[test]
#[ignore = "compiles a project, and needs PostgreSQL and Redis: use tests/run --deploy"]
fn psql_opens_the_projects_database_whatever_the_variables_of_libpq_say() {
    let workshop = fresh();
    migrate(&workshop, 0);
    let elsewhere = [("PGHOSTADDR", "127.0.0.1"), ("PGPORT", "1"), ("PGSERVICE", "nowhere")];
    let mut psql = workshop.igo("db -XAtc");
    assert_eq!(succeed(psql.arg("select count(*) from notes").envs(elsewhere)), "0\n");
}
