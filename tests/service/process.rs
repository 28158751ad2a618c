//! The app as a process: real signals, exit codes and the log.

use std::{
    fs,
    io::{self, Write},
    net::TcpStream,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use igo_tests::{Load, Signal, Wire, assert_has, eventually, free_address, get};
use rustix::process::{Pid, kill_process};
use serde_json::Value;

use crate::specimen::{PROGRAM, Specimen};

const SHORT: (&str, &str) = ("IGO_SHUTDOWN__TIMEOUT", "3s");
const MARK_CLOSE: (&str, &str) = ("SPECIMEN_MARK_CLOSE", "1");
const STUCK: &str = "GET /slow?ms=600000";

#[test]
fn either_signal_drains_requests_and_the_work_they_start_and_then_runs_the_hook() {
    for (signal, name) in [(Signal::TERM, "SIGTERM"), (Signal::INT, "SIGINT")] {
        let mut specimen = Specimen::start(&[MARK_CLOSE]);
        let mut client = specimen.begin("POST /later?ms=1000");
        specimen.signal(signal);
        assert_eq!(client.reply().unwrap().status, 200);
        drop(client);
        assert_has(&specimen.expect_exit(0), &["[shutdown:signal_received]", name]);
        assert_eq!(specimen.marks(), ["later", "hook", "closed"]);
    }
}

#[test]
fn shutdowns_under_keep_alive_load_lose_nothing() {
    for _ in 0..10 {
        let mut specimen = Specimen::start(&[]);
        let load = Load::start(specimen.address(), 32, "GET /hello");
        load.wait_for_answers(300);
        specimen.stop();
        let tally = load.finish();
        assert_eq!((tally.lost, tally.failed), (0, 0));
    }
}

#[test]
fn in_the_delay_readiness_fails_and_all_is_served_until_a_second_signal() {
    let mut specimen = Specimen::start(&[("IGO_SHUTDOWN__DELAY", "10m")]);
    specimen.signal(Signal::TERM);
    specimen.wait_for("[shutdown:delaying]");
    let paths = ["/health/ready", "/health/live", "/guarded"];
    assert_eq!(paths.map(|path| get(specimen.address(), path).status), [503, 200, 200]);
    assert!(get(specimen.address(), "/hello").says_close());

    // Any sooner, and it would be the first one, relayed.
    thread::sleep(Duration::from_millis(100));
    specimen.signal(Signal::INT);
    specimen.expect_exit(1);
    assert_eq!(specimen.marks(), ["guarded"]);
}

#[test]
fn repeated_signals_can_be_ignored() {
    let mut specimen = Specimen::start(&[("IGO_SHUTDOWN__SECOND_SIGNAL", "ignore")]);
    let upload = Wire::uploading(specimen.address());
    eventually("a repeat is ignored", || {
        specimen.signal(Signal::TERM);
        specimen.log().contains("SIGTERM ignored")
    });
    upload.finish_upload();
    specimen.expect_exit(0);
}

#[test]
fn a_json_log_has_every_phase_in_order_under_one_id_and_names_what_was_cut() {
    let code = ("IGO_SHUTDOWN__EXIT_CODES__TIMEOUT", "7");
    let mut specimen = Specimen::start(&[("IGO_LOG__FORMAT", "json"), SHORT, code]);
    let _stuck = specimen.begin(STUCK);
    specimen.signal(Signal::TERM);
    let log = specimen.expect_exit(7);

    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let steps: Vec<_> = lines.iter().filter(|line| line["phase"].is_string()).collect();
    assert!(steps.iter().all(|line| line["shutdown_id"] == steps[0]["shutdown_id"]));
    let phases: String = steps.iter().map(|line| line["phase"].to_string()).collect();
    let order = "signal_received subsystems_stopping server_closing subsystems_draining \
                 timeout_reached hook services_closing telemetry_closing complete";
    assert_has(&phases, &order.split(' ').collect::<Vec<_>>());
    assert!(steps.iter().any(|line| line["blocker"] == "GET /slow"));
    assert_eq!(lines.last().unwrap()["exit_code"], 7);
}

#[test]
fn the_process_exits_with_every_runtime_thread_blocked() {
    let mut specimen = Specimen::start(&[SHORT, MARK_CLOSE, ("TOKIO_WORKER_THREADS", "1")]);
    get(specimen.address(), "/blocking?ms=600000");
    let mut blocking = Wire::connect(specimen.address());
    blocking.ask("GET /hello");
    blocking.send(igo_tests::request("GET /block?ms=600000"));
    specimen.signal(Signal::TERM);
    assert_has(&specimen.expect_exit(1), &["timeout_reached", "[shutdown:complete]"]);
    assert_eq!(specimen.marks(), ["hook", "closed"]);
}

/// The sequence runs to its end, but `main` never returns, so only the ceiling can end the process.
#[test]
fn the_ceiling_ends_a_process_whose_main_thread_is_stuck() {
    let code = ("IGO_SHUTDOWN__EXIT_CODES__TIMEOUT", "7");
    let mut specimen = Specimen::spawn(&[SHORT, MARK_CLOSE, code, ("SPECIMEN_START_BLOCKS", "1")]);
    specimen.wait_for("assembly is blocking");
    specimen.signal(Signal::TERM);
    assert_has(&specimen.expect_exit(7), &["timeout_reached", "app: start-up", "exit_code=7"]);
}

#[test]
fn a_hook_that_fails_in_any_way_does_not_stop_the_closing() {
    for how in ["error", "panic", "hang", "block"] {
        let mut specimen = Specimen::start(&[SHORT, MARK_CLOSE, ("SPECIMEN_HOOK", how)]);
        specimen.signal(Signal::TERM);
        assert_has(&specimen.expect_exit(1), &["running on_shutdown", "on_shutdown: "]);
        assert_eq!(specimen.marks(), ["hook", "closed"], "{how}");
    }
}

#[test]
fn a_crash_runs_its_own_hook_without_the_delay() {
    let delay = ("IGO_SHUTDOWN__DELAY", "10m");
    let mut specimen = Specimen::spawn(&[MARK_CLOSE, delay, ("SPECIMEN_CRASH_MS", "1")]);
    assert_has(&specimen.expect_exit(1), &["specimen crash"]);
    assert_eq!(specimen.marks(), ["crash", "closed"]);
}

#[test]
fn a_signal_in_start_up_unwinds_without_the_delay() {
    let delay = ("IGO_SHUTDOWN__DELAY", "10m");
    let mut specimen = Specimen::spawn(&[MARK_CLOSE, delay, ("SPECIMEN_START_MS", "600000")]);
    specimen.wait_for("assembly is pausing");
    specimen.stop();
    assert_eq!(specimen.marks(), ["closed"]);
}

#[test]
fn a_bad_setting_is_named_as_it_was_typed() {
    for variable in ["IGO_SHUTDOWN__TIMEOUT", "IGO_HTTP__PROT", "IGO_LOG__LEVEL", "PORT"] {
        let log = Specimen::spawn(&[(variable, "hush")]).expect_exit(1);
        assert!(log.contains(variable) && !log.contains("hush"), "{log}");
    }
}

#[test]
fn empty_variables_count_as_unset_where_they_cannot_be_values() {
    let names = "IGO_SHUTDOWN__DELAY IGO_SHUTDOWN__EXIT_CODES__HOOK IGO_ADMIN__PORT IGO_ADMIN__HOST \
                 IGO_HTTP__HOST IGO_HTTP__ACCESS_LOG IGO_LOG__LEVEL IGO_LOG__FORMAT IGO_RELOAD__ENABLED";
    let variables: Vec<_> = names.split(' ').map(|name| (name, "")).collect();
    let log = Specimen::start(&variables).stop();
    assert!(!log.contains("WARN") && !log.contains("admin port"), "{log}");
}

#[test]
fn a_small_bare_number_as_a_duration_gets_a_warning_with_the_spelling_for_seconds() {
    let variables = [
        ("IGO_HTTP__IDLE_TIMEOUT", "120"),
        ("IGO_HTTP__HEAD_TIMEOUT", "30000"),
        ("IGO_HTTP__MAX_DETACHED", "30"),
        ("IGO_SHUTDOWN__DELAY", "0"),
    ];
    let specimen = Specimen::spawn(&variables);
    specimen.address();
    let log = specimen.log();
    let warnings: Vec<_> = log.lines().filter(|line| line.contains("WARN")).collect();
    assert_eq!(warnings.len(), 1, "{log}");
    assert_has(warnings[0], &["IGO_HTTP__IDLE_TIMEOUT", "120 milliseconds", "\"120s\""]);
}

#[test]
fn mistyped_names_are_warned_of_also_when_the_start_fails() {
    let mistakes = [("IGO_ENV", "prod"), ("IGO_HTTP_PORT", "1"), ("IGO_SHOP__SIZE", "1")];
    let warnings = ["no igo.prod.toml", "did you mean IGO_HTTP__PORT?"];
    let log = Specimen::start(&mistakes).stop();
    assert_has(&log, &[&warnings[..], &["shop.size (from IGO_SHOP__SIZE) has no effect"]].concat());
    let log = Specimen::spawn(&[&mistakes[..], &[("DATABASE_URL", "")]].concat()).expect_exit(1);
    assert_has(&log, &[&warnings[..], &["needs a URL"]].concat());
}

#[test]
fn a_log_that_nobody_reads_holds_up_neither_requests_nor_the_exit() {
    let (address, (_unread, pipe)) = (free_address(), io::pipe().unwrap());
    let mut command = Command::new(PROGRAM);
    command.env_clear().env("PORT", address.port().to_string()).env("IGO_HTTP__ACCESS_LOG", "true");
    let mut child = command.stdout(Stdio::null()).stderr(pipe).spawn().unwrap();
    eventually("it listens", || TcpStream::connect(address).is_ok());
    let mut client = Wire::connect(address);
    let long = format!("GET /{}", "x".repeat(190));
    assert!((0..1000).all(|_| client.ask(&long).status == 404));
    client.0.get_mut().write_all(igo_tests::request("POST /stop").as_bytes()).unwrap();
    eventually("it exits", || child.try_wait().unwrap().is_some());
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_script_opens_no_port_empties_its_queue_and_shuts_down_however_it_ends() {
    for (how, code, hook) in [("well", 0, "hook"), ("error", 1, "hook"), ("panic", 1, "crash")] {
        let mut command = Command::new(PROGRAM);
        let variables = [MARK_CLOSE, ("IGO_SHUTDOWN__DELAY", "10m")];
        let mut script = Specimen::spawn_as(command.args(["script", how]), &variables);
        assert_has(&script.expect_exit(code), &["listening: false"]);
        let mut marks = script.marks();
        assert_eq!(marks.pop().unwrap(), "closed");
        marks.sort_by_key(|mark| mark == hook);
        assert_eq!(marks, ["dequeued", hook]);
    }
}

#[test]
fn a_script_handles_no_signal() {
    let mut script = Specimen::spawn_as(Command::new(PROGRAM).args(["script", "hang"]), &[]);
    script.wait_for("listening: false");
    script.signal(Signal::TERM);
    assert_eq!(script.exit().code(), None);
}

/// The kernel gives PID 1 only the signals that it has a handler for.
#[test]
#[ignore = "needs a PID namespace: use tests/run"]
fn a_script_that_is_pid_1_ends_at_either_signal_unless_it_has_a_handler() {
    for (how, running, signal, code) in [
        ("hang", "listening: false", Signal::TERM, 143),
        ("hang", "listening: false", Signal::INT, 130),
        ("handle", "handling SIGTERM", Signal::TERM, 0),
    ] {
        let mut unshare = Command::new("/usr/bin/unshare");
        unshare.args(["--map-root-user", "--pid", "--fork", "/usr/bin/env"]);
        // A shell that runs the tests in the background has them ignore SIGINT.
        unshare.args(["--default-signal=INT", PROGRAM, "script", how]);
        let mut script = Specimen::spawn_as(&mut unshare, &[]);
        script.wait_for(running);
        let children = format!("/proc/{0}/task/{0}/children", script.pid());
        let pid_1 = fs::read_to_string(children).unwrap().trim().parse().unwrap();
        kill_process(Pid::from_raw(pid_1).unwrap(), signal).unwrap();
        script.expect_exit(code);
    }
}
