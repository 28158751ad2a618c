//! `igo exec jobs`, and `igo exec migrate` in an app that has jobs.

use std::{fs, process::Command, time::Duration};

use igo_jobs::Options;
use igo_tests::{Postgres, Process, assert_has, succeed};
use serde_json::{Value, json};

use super::{Act, Queue};

fn operator(postgres: &Postgres, words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_operator"));
    command.env_clear().env("DATABASE_URL", postgres.url()).args(words.split_whitespace());
    command
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn an_operator_lists_shows_retries_and_cancels() {
    let queue = Queue::start();
    let replica = queue.replica(&[("jobs.concurrency", "1")]);
    replica.add("fails", Act::GiveUp);
    replica.add("runs", Act::Hold);
    queue.wait_for("runs 1");
    queue.wait_for_rows("locked_by is null", "t\nf");
    replica.add("waits", Act::Succeed);
    replica.enqueue("later", Act::Succeed, Options::new().delay(Duration::from_secs(3600)));
    queue.postgres.sql("select graphile_worker.add_job(e'odd\\x1b[2J\\nname')");
    let text = |words: &str| succeed(&mut operator(&queue.postgres, words));
    let json = |words: &str| text(&format!("{words} --json")).parse::<Value>().unwrap();
    let ids =
        |words| Vec::from_iter(json(words).as_array().unwrap().iter().map(|it| it["id"].clone()));

    let table = text("");
    assert_has(
        &table,
        &["STATE", "failed", "25/25", "no such user", "running", "due", "scheduled"],
    );
    assert!(table.lines().count() == 6 && !table.contains('\x1b') && !table.contains("waits"));
    assert_eq!(ids("list --state due"), [3, 5]);
    assert_eq!(ids("list --state=due --name step"), [3]);
    assert_has(&text("list --limit 2"), &["running", "raise --limit"]);
    assert_eq!(json("show 3")["payload"], json!({ "name": "waits", "act": "Succeed" }));

    assert_eq!(json("retry --failed"), json!({ "retried": [1] }));
    assert_eq!(text("retry 4"), "1 job(s) retried.\n");
    assert_eq!(ids("list --state due"), [1, 3, 4, 5]);
    queue
        .postgres
        .sql("update graphile_worker._private_jobs set locked_at = locked_at - interval '1 day'");
    let partly = Process::spawn(&mut operator(&queue.postgres, "cancel 5 2 3 99")).expect_exit(1);
    assert_has(&partly, &["2 job(s) cancelled.", "running or do not exist", "[2, 99]"]);
    assert_eq!(ids("list"), [1, 2, 4]);
    queue.release(1);
    queue.wait_for("later 1");
    assert_eq!(queue.marks(), ["fails 1", "runs 1", "fails 1", "later 1"]);
}

#[test]
fn arguments_that_are_not_understood_are_refused_before_the_database_is_opened() {
    for (words, code, cause) in [
        ("cancel --help", 0, "Commands:"),
        ("delete 1", 2, "no command \"delete\""),
        ("cancel", 2, "an id is missing"),
        ("cancel 1 --all", 2, "an id is a number"),
        ("retry --failed 1", 2, "\"1\" is not understood"),
        ("list --state done", 2, "due, scheduled, running, failed"),
    ] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_operator"));
        let log = Process::spawn(command.env_clear().args(words.split(' '))).expect_exit(code);
        assert_has(&log, &[cause]);
    }
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn the_migrate_script_installs_the_schema_before_the_apps_own_files() {
    let (postgres, folder) = (Postgres::start(), tempfile::tempdir().unwrap());
    fs::write(folder.path().join("V1__seed.sql"), "select graphile_worker.add_job('a')").unwrap();
    let migrate =
        |words| succeed(operator(&postgres, words).env("OPERATOR_MIGRATES", folder.path()));
    assert_has(&migrate("--status"), &["pending"]);
    assert_eq!(postgres.sql("select to_regnamespace('graphile_worker')"), "");
    assert_has(&migrate(""), &["(1 applied)"]);
    assert_eq!(super::rows(&postgres, "id"), "1");
}
