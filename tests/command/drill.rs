//! `igo drill`.

use std::{fs, process::Command};

use igo_tests::{Certificates, Process, Signal, assert_has, eventually, succeed};
use rustix::process::{Pid, test_kill_process};
use serde_json::{Value, json};

use crate::workshop::Workshop;

const SPECIMEN: &str = env!("CARGO_BIN_EXE_specimen");
const CONTENDER: &str = env!("CARGO_BIN_EXE_contender");

/// A drill of any server, run outside the project so that its settings do not count.
fn drill(workshop: &Workshop, options: &str, server: &[&str]) -> Command {
    let mut drill = workshop.igo(&format!("drill {options} --"));
    drill.args(server).current_dir(&workshop.root);
    drill
}

#[track_caller]
fn report(drill: &mut Command, code: i32) -> Value {
    let output = drill.output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert_eq!(output.status.code(), Some(code), "{out}{err}");
    serde_json::from_str(&out).expect(&err)
}

fn problems(report: &Value) -> Vec<&str> {
    let findings = report["findings"].as_array().unwrap();
    let failing = findings.iter().filter(|finding| finding["fails"] == true);
    failing.map(|finding| finding["kind"].as_str().unwrap()).collect()
}

/// The process whose id a shell script has written to the file `pid`.
fn take_pid(workshop: &Workshop) -> Pid {
    let file = workshop.root.join("pid");
    let read = || fs::read_to_string(&file).ok()?.strip_suffix('\n')?.parse().ok();
    eventually("the server has written its id", || read().is_some());
    let pid = Pid::from_raw(read().unwrap()).unwrap();
    fs::remove_file(file).unwrap();
    pid
}

#[test]
#[ignore = "installs igo: use tests/run --deploy"]
fn it_passes_the_specimen_and_catches_plain_axum() {
    let workshop = Workshop::enter();
    let options = "--json --path /hello --rounds 5";
    let igo = report(&mut drill(&workshop, options, &[SPECIMEN]), 0);
    assert!(igo["lost"] == 0 && igo["answered"] != 0, "{igo}");
    assert_has(&igo["rounds"][4]["phases"].to_string(), &["subsystems_draining", "hook"]);

    let axum = report(&mut drill(&workshop, options, &[CONTENDER, "axum"]), 1);
    assert_ne!(axum["lost"], 0);
    assert_eq!(problems(&axum), ["lost"]);
}

#[test]
#[ignore = "installs igo: use tests/run --deploy"]
fn a_mistyped_server_fails_the_drill() {
    let options = "--json --rounds 1 --path /hello --path intrnal:/hello";
    let found = report(&mut drill(&Workshop::enter(), options, &[SPECIMEN]), 1);
    assert_eq!(problems(&found), ["never_answered"]);
}

#[test]
#[ignore = "installs igo: use tests/run --deploy"]
fn a_reload_refuses_nothing() {
    let options = "--json --reload --path /guarded";
    let found = report(&mut drill(&Workshop::enter(), options, &[SPECIMEN]), 0);
    assert_eq!([&found["lost"], &found["refused"], &found["rejected"]], [0, 0, 0]);
}

const EVERY_KIND: &str = "--json --rounds 1 --clients 8 --path /hello --path internal:/hello \
                          --grpc /specimen.Specimen/Slow --events /events --websocket /ws";

#[test]
#[ignore = "installs igo: use tests/run --deploy"]
fn every_kind_of_client_is_answered_over_every_transport() {
    let workshop = Workshop::enter();
    let file = |name| Certificates::shared().join(name);
    let both =
        [file("server.crt"), file("server.key")].map(|path| fs::read_to_string(path).unwrap());
    fs::write(workshop.root.join("client.pem"), both.concat()).unwrap();
    for (options, has_tls) in [
        ("", false),
        ("--http2", false),
        ("--client-cert client.pem", true),
        ("--http2 --client-cert client.pem --reload", true),
    ] {
        let mut drill = drill(&workshop, &format!("{EVERY_KIND} --rest 1s {options}"), &[SPECIMEN]);
        drill.envs([("SPECIMEN_SERVER", "internal"), ("IGO_SHUTDOWN__DELAY", "1500ms")]);
        if has_tls {
            drill
                .env("IGO_HTTP__TLS__CERT", file("server.crt"))
                .env("IGO_HTTP__TLS__KEY", file("server.key"));
            drill.env("IGO_HTTP__TLS__CLIENT_CA", file("ca.crt"));
        }
        let found = report(&mut drill, 0);
        let statuses = found["statuses"].as_object().unwrap();
        assert!(statuses.keys().eq(["101", "200"]), "{options}: {found}");
        assert!(!found["findings"].to_string().contains("never_answered"), "{options}: {found}");
    }
}

#[test]
#[ignore = "installs igo: use tests/run --deploy"]
fn a_stream_that_is_dropped_without_its_ending_is_lost() {
    let workshop = Workshop::enter();
    let killer = ["sh", "-c", "\"$0\" & trap 'kill -KILL $!; wait; exit 0' TERM; wait", SPECIMEN];
    for stream in ["--events /events", "--websocket /ws", "--grpc /specimen.Specimen/Ticks"] {
        let options = format!("--json --rounds 1 --clients 1 --warm-up 2s {stream}");
        assert_eq!(problems(&report(&mut drill(&workshop, &options, &killer), 1)), ["lost"]);
    }
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run --deploy"]
fn a_path_that_mostly_fails_is_named_unless_a_counter_cures_its_repeated_key() {
    let workshop = Workshop::enter();
    let postgres = igo_tests::Postgres::start();
    postgres.sql("create table rows (id bigint primary key)");
    for (id, proves_little) in [("0", true), ("{n}", false)] {
        let options = format!("--json --rounds 2 -X POST --path /count --path /db/insert?id={id}");
        let found =
            report(drill(&workshop, &options, &[SPECIMEN]).env("DATABASE_URL", postgres.url()), 0);
        let findings = found["findings"].to_string();
        assert_eq!(
            findings.contains("to POST /db/insert were a 4xx or 5xx"),
            proves_little,
            "{found}"
        );
        assert_eq!(found["statuses"].get("500").is_some(), proves_little, "{found}");
        assert!(!findings.contains("/count"), "{found}");
    }
}

#[test]
#[ignore = "compiles a project, and needs PostgreSQL and Redis: use tests/run --deploy"]
fn a_project_is_drilled_with_its_production_delay_and_throwaway_servers() {
    let workshop = Workshop::enter();
    let mut drill = workshop.igo("drill --json --all-features --rounds 1 --signal INT --path");
    let found = report(drill.arg(r#"POST /notes {"text": "hi"}"#), 0);
    assert_eq!(found["statuses"], json!({ "201": found["answered"] }));
    assert_eq!(found["kill_time_ms"], 20_000);
    assert!(found["rounds"][0]["port_closed_ms"].as_u64() >= Some(5000), "{found}");
}

#[test]
#[ignore = "installs igo: use tests/run --deploy"]
fn cut_work_is_drawn_named_and_advised_on() {
    let workshop = Workshop::enter();
    let mut drill = drill(&workshop, "--rounds 1 --clients 2 --path /slow?ms=600000", &[SPECIMEN]);
    let shown = Process::spawn(drill.env("IGO_SHUTDOWN__TIMEOUT", "3s")).expect_exit(1);
    let parts = ["lost 2", "● ", "exited with 1", "cut http: GET /slow", "raise shutdown.timeout"];
    assert_has(&shown, &parts);
}

#[test]
#[ignore = "installs igo: use tests/run --deploy"]
fn answers_that_are_errors_are_shown_with_what_the_app_logged() {
    let options = "--rounds 1 --clients 1 --path /panic";
    let shown = succeed(&mut drill(&Workshop::enter(), options, &[SPECIMEN]));
    assert_has(&shown, &["× 500", "logged an error: panic: specimen handler panic"]);
}

#[test]
#[ignore = "installs igo: use tests/run --deploy"]
fn a_server_that_never_exits_is_killed_at_the_kill_time() {
    let workshop = Workshop::enter();
    let deaf = ["sh", "-c", "trap '' TERM; \"$0\" & echo $! >pid; wait", SPECIMEN];
    let found = report(&mut drill(&workshop, "--json --kill-time 1s --path /hello", &deaf), 1);
    assert!(problems(&found).contains(&"late_exit"), "{found}");
    assert!(test_kill_process(take_pid(&workshop)).is_err());
}

#[test]
#[ignore = "installs igo: use tests/run --deploy"]
fn a_server_that_never_gets_ready_is_ended_after_a_time_or_by_ctrl_c() {
    let workshop = Workshop::enter();
    let daemon = ["sh", "-c", "echo warming up; setsid sleep 60 & echo $! >pid; wait"];
    let shown = Process::spawn(&mut drill(&workshop, "--ready-timeout 2s", &daemon)).expect_exit(1);
    assert_has(&shown, &["not ready after 2s", "nothing answers", "warming up"]);
    assert!(test_kill_process(take_pid(&workshop)).is_err());

    let mut interrupted = Process::spawn(&mut drill(&workshop, "", &daemon));
    let pid = take_pid(&workshop);
    interrupted.signal_group(Signal::INT);
    assert!(!interrupted.exit().success());
    assert!(test_kill_process(pid).is_err());
}

#[test]
#[ignore = "installs igo: use tests/run --deploy"]
fn the_page_shows_the_worst_round_and_keeps_a_path_as_text() {
    let workshop = Workshop::enter();
    let options = "--json --rounds 2 --html page.html --path /hello --path /a&b\"c";
    report(&mut drill(&workshop, options, &[SPECIMEN]), 0);
    let page = fs::read_to_string(workshop.root.join("page.html")).unwrap();
    assert_has(&page, &["passed", "<svg", "SIGTERM", r#"class="serving""#, "GET /a&amp;b&quot;c"]);
}
