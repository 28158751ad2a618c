//! The webhook that announces a shutdown.

use std::net::{Ipv4Addr, TcpListener};

use igo_tests::{Signal, Wire, assert_has, free_address};
use serde_json::Value;

use crate::fixtures::Specimen;

#[test]
fn the_webhook_hears_of_the_start_and_of_the_end() {
    let receiver = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let url = format!("http://{}/hook", receiver.local_addr().unwrap());
    let mut specimen = Specimen::start(&[("IGO_WEBHOOK__URL", &url), ("SPECIMEN_HOOK", "error")]);
    specimen.signal(Signal::TERM);
    let receive = || {
        let mut wire = Wire::over(receiver.accept().unwrap().0).unwrap();
        let post = wire.reply().unwrap();
        wire.send("HTTP/1.1 204 No Content\r\n\r\n");
        assert_has(&post.head, &["post /hook", "application/json"]);
        serde_json::from_str::<Value>(&post.body).unwrap()
    };
    let started = receive();
    let complete = receive();
    assert_eq!(started["event"], "shutdown_started");
    assert_eq!(complete["event"], "shutdown_complete");
    assert_eq!(started["shutdown_id"], complete["shutdown_id"]);
    assert_eq!(complete["exit_code"], 1);
    assert_eq!(complete["report"]["failures"][0]["message"], "specimen error");
    assert_has(&specimen.expect_exit(1), &[started["shutdown_id"].as_str().unwrap()]);
}

#[test]
fn a_dead_or_silent_receiver_is_only_logged_without_its_secrets() {
    let silent = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    for address in [free_address(), silent.local_addr().unwrap()] {
        let url = format!("http://ann:hush@{address}/hush");
        let log =
            Specimen::start(&[("IGO_WEBHOOK__URL", &url), ("IGO_METRICS__PUSH_URL", &url)]).stop();
        assert_has(&log, &["cannot send the webhook"]);
        assert_has(&log, &["cannot send the final metrics"]);
        assert!(!log.contains("hush"), "{log}");
    }
}
