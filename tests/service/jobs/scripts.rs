//! `igo exec jobs`, and `igo exec migrate` in an app that has jobs.

use std::{fs, process::Command, time::Duration};

use igo_jobs::Options;
use igo_tests::{Postgres, Process, assert_has, succeed};
use serde_json::{Value, json};

use super::{
    fleet::operator,
    queue::{Queue, Replica, rows},
    step::Act,
};

/// A queue with a job in each state, whose replica is held by job 2.
struct Scene {
    _replica: Replica,
    queue: Queue,
}

impl Scene {
    /// Job 1 has failed, 2 is running, 3 is due, 4 is scheduled, and 5 is due under an odd name.
    fn start() -> Self {
        let queue = Queue::start();
        let replica = queue.replica(&[("jobs.concurrency", "1")]);
        replica.add("fails", Act::GiveUp);
        replica.add("runs", Act::Hold);
        queue.wait_for("runs 1");
        queue.wait_for_rows("locked_by is null", "t\nf");
        replica.add("waits", Act::Succeed);
        replica.enqueue("later", Act::Succeed, Options::new().delay(Duration::from_secs(3600)));
        queue.postgres.sql("select graphile_worker.add_job(e'odd\\x1b[2J\\nname')");
        Self { _replica: replica, queue }
    }

    fn text(&self, words: &str) -> String {
        succeed(&mut operator(&self.queue.postgres, words))
    }

    fn json(&self, words: &str) -> Value {
        self.text(&format!("{words} --json")).parse().unwrap()
    }

    fn ids(&self, words: &str) -> Vec<i64> {
        let jobs = self.json(words);
        jobs.as_array().unwrap().iter().map(|job| job["id"].as_i64().unwrap()).collect()
    }
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn the_list_has_one_line_for_each_job_without_its_payload() {
    let table = Scene::start().text("");
    assert_has(&table, &["STATE", "failed", "1/25", "no such user", "running", "due", "scheduled"]);
    assert_eq!(table.lines().count(), 6);
    assert!(!table.contains('\x1b'));
    assert!(!table.contains("waits"));
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn an_operator_narrows_the_list_down_to_one_job() {
    let scene = Scene::start();
    assert_has(&scene.text("list --limit 2"), &["running", "raise --limit"]);
    assert_eq!(scene.ids("list --state due"), [3, 5]);
    assert_eq!(scene.ids("list --state=due --name step"), [3]);
    assert_eq!(scene.json("show 3")["payload"], json!({ "name": "waits", "act": "Succeed" }));
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn retried_jobs_run_with_all_their_attempts() {
    let scene = Scene::start();
    assert_eq!(scene.json("retry --failed"), json!({ "retried": [1] }));
    assert_eq!(scene.text("retry 4"), "1 job(s) retried.\n");
    assert_eq!(scene.ids("list --state due"), [1, 3, 4, 5]);
    scene.queue.release(1);
    scene.queue.wait_for("later 1");
    assert_eq!(scene.queue.marks(), ["fails 1", "runs 1", "waits 1", "fails 1", "later 1"]);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_running_job_is_not_cancelled_however_long_it_has_run() {
    let scene = Scene::start();
    let postgres = &scene.queue.postgres;
    postgres
        .sql("update graphile_worker._private_jobs set locked_at = locked_at - interval '1 day'");
    let log = Process::spawn(&mut operator(postgres, "cancel 5 2 3 99")).expect_exit(1);
    assert_has(&log, &["2 job(s) cancelled.", "running or do not exist", "[2, 99]"]);
    assert_eq!(scene.ids("list"), [1, 2, 4]);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_job_that_gave_up_shows_its_real_attempts_and_when_it_failed() {
    let scene = Scene::start();
    let job = scene.json("show 1");
    assert_eq!((&job["attempts"], &job["max_attempts"]), (&json!(1), &json!(25)));
    let [run_at, failed_at] = ["run_at", "failed_at"].map(|key| job[key].as_str().unwrap());
    let are_past =
        format!("select '{run_at}'::timestamptz < '{failed_at}' and '{failed_at}' < now()");
    assert_eq!(scene.queue.postgres.sql(&are_past), "t");
    assert_has(&scene.text("list --state failed"), &[failed_at]);
    assert_eq!(scene.json("show 3")["failed_at"], Value::Null);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn retry_and_cancel_take_the_filters_of_the_list() {
    let scene = Scene::start();
    assert_eq!(scene.json("retry --state scheduled --name other"), json!({ "retried": [] }));
    assert_eq!(scene.json("retry --state scheduled"), json!({ "retried": [4] }));
    assert_eq!(scene.json("cancel --state due --limit 1"), json!({ "cancelled": [3] }));
    assert_eq!(scene.text("cancel --name step"), "2 job(s) cancelled.\n");
    assert_eq!(scene.ids("list"), [2, 5]);
    assert_eq!(scene.json("cancel --running --name step"), json!({ "cancelled": [2] }));
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn the_status_counts_each_name_and_lists_the_live_replicas() {
    let scene = Scene::start();
    assert_eq!(scene.json("pause step"), json!({ "all_paused": false, "paused": ["step"] }));
    let mut status = scene.json("status");
    let kinds = status["jobs"].as_array_mut().unwrap();
    let step = kinds.iter_mut().find(|kind| kind["name"] == "step").unwrap();
    assert!(step["oldest_due_seconds"].take().as_f64().unwrap() > 0.0);
    let expected = json!({
        "name": "step", "due": 1, "scheduled": 1, "running": 1, "failed": 1,
        "oldest_due_seconds": null, "paused": true,
    });
    assert_eq!(*step, expected);
    let [replica] = &status["replicas"].as_array().unwrap()[..] else { panic!("{status}") };
    assert_eq!((&replica["pid"], &replica["running"]), (&json!(std::process::id()), &json!(1)));

    let text = scene.text("status");
    assert_has(&text, &["OLDEST DUE", "odd [2J name", "yes", replica["id"].as_str().unwrap()]);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_pause_says_what_is_paused_now_and_warns_of_an_unknown_name() {
    let postgres = Postgres::start();
    let say = |words| Process::spawn(&mut operator(&postgres, words)).expect_exit(0);
    assert_has(&say("pause stpe"), &["knows no job named \"stpe\"", "Paused: \"stpe\"."]);
    assert_has(&say("pause --all"), &["The whole queue is paused"]);
    assert_has(&say("resume stpe"), &["The whole queue is paused"]);
    assert_has(&say("resume --all"), &["No job is paused."]);
}

#[test]
fn arguments_that_are_not_understood_are_refused_before_the_database_is_opened() {
    for (words, code, cause) in [
        ("cancel --help", 0, "Commands:"),
        ("delete 1", 2, "no command \"delete\""),
        ("cancel", 2, "an id is missing"),
        ("cancel 1 --all", 2, "an id is a number"),
        ("retry --failed 1", 2, "\"1\" is not understood"),
        ("pause", 2, "or --all, is missing"),
        ("pause --al", 2, "\"--al\" is not understood"),
        ("pause --all step", 2, "\"step\" is not understood"),
        ("cancel --running", 2, "an id is missing"),
        ("cancel --state running", 2, "only with --running"),
        ("retry --failed --state due", 2, "do not go together"),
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
    let postgres = Postgres::start();
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("V1__seed.sql"), "select graphile_worker.add_job('a')").unwrap();
    let migrate =
        |words| succeed(operator(&postgres, words).env("OPERATOR_MIGRATES", folder.path()));
    assert_has(&migrate("--status"), &["pending"]);
    assert_eq!(postgres.sql("select to_regnamespace('graphile_worker')"), "");
    assert_has(&migrate(""), &["(1 applied)"]);
    assert_eq!(rows(&postgres, "id"), "1");
}
