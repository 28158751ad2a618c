//! What SIGTERM and SIGINT do to a process.

use std::{thread, time::Duration};

use igo_tests::{Load, Signal, Wire, assert_has, eventually, get};

use super::MARK_CLOSE;
use crate::fixtures::Specimen;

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
fn a_signal_in_start_up_unwinds_without_the_delay() {
    let delay = ("IGO_SHUTDOWN__DELAY", "10m");
    let mut specimen = Specimen::spawn(&[MARK_CLOSE, delay, ("SPECIMEN_START_MS", "600000")]);
    specimen.wait_for("assembly is pausing");
    specimen.stop();
    assert_eq!(specimen.marks(), ["closed"]);
}
