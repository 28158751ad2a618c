//! The process's log: its format, its filter and its reader.

use std::{
    io::{self, Write},
    net::TcpStream,
    process::{Command, Stdio},
};

use igo_tests::{Signal, Wire, assert_has, eventually, free_address, get};
use serde_json::Value;

use super::SHORT;
use crate::fixtures::{PROGRAM, Specimen};

const STUCK: &str = "GET /slow?ms=600000";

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
fn spaces_and_stray_commas_in_a_filter_change_nothing() {
    for variable in ["RUST_LOG", "IGO_LOG__LEVEL"] {
        for filter in ["specimen=debug,", "specimen=debug, info", " specimen = debug ,, warn ", ","]
        {
            let log = Specimen::spawn(&[(variable, filter), ("PORT", "x")]).expect_exit(1);
            assert_has(&log, &["setting http.port"]);
            let shows_info = filter.contains("info") || filter == ",";
            assert_eq!(log.contains(" INFO "), shows_info, "{filter}: {log}");
        }
    }
}

#[test]
fn a_log_logger_that_was_installed_first_leaves_the_panic_hook_and_the_last_flush() {
    let mut specimen = Specimen::start(&[("SPECIMEN_LOGGER", "1"), ("IGO_LOG__FORMAT", "json")]);
    get(specimen.address(), "/panic");
    let log = specimen.stop();
    assert!(log.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), "{log}");
    assert_has(&log, &["panic: specimen handler panic", "[shutdown:complete]"]);
}
