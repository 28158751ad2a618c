//! What the outside hears: the admin port and the webhook.

use std::net::{Ipv4Addr, TcpListener};

use igo_tests::{Signal, Wire, assert_has, free_address, get};
use serde_json::Value;

use crate::specimen::Specimen;

#[test]
fn the_admin_port_shows_a_shutdown_while_it_goes_on() {
    let specimen = Specimen::start(&[("SPECIMEN_HOOK", "hang")]);
    let client = specimen.begin("GET /slow?ms=600000");
    specimen.signal(Signal::TERM);
    specimen.wait_for("[shutdown:subsystems_draining]");
    let ask = |path| get(specimen.admin(), path);
    let listed: Value = serde_json::from_str(&ask("/in-flight").body).unwrap();
    assert_eq!((&listed["total"], &listed["items"][0]["what"]), (&1.into(), &"GET /slow".into()));
    let metrics = ask("/metrics").body;
    for line in ["igo_ready 0", "igo_in_flight{plugin=\"http\"} 1", "specimen_slow_total 1"] {
        assert_has(&metrics, &[line]);
    }

    drop(client);
    specimen.wait_for("running on_shutdown");
    assert_eq!([ask("/health/ready").status, ask("/health/live").status], [503, 200]);
    assert_has(&ask("/metrics").body, &["duration_seconds{phase=\"subsystems_draining\"}"]);
}

#[test]
fn the_webhook_hears_of_the_start_and_of_the_end() {
    let receiver = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let url = format!("http://{}/hook", receiver.local_addr().unwrap());
    let mut specimen = Specimen::start(&[("IGO_WEBHOOK__URL", &url), ("SPECIMEN_HOOK", "error")]);
    specimen.signal(Signal::TERM);
    let [started, complete] = [(); 2].map(|()| {
        let mut wire = Wire::over(receiver.accept().unwrap().0).unwrap();
        let post = wire.reply().unwrap();
        wire.send("HTTP/1.1 204 No Content\r\n\r\n");
        assert_has(&post.head, &["post /hook", "application/json"]);
        serde_json::from_str::<Value>(&post.body).unwrap()
    });
    assert_eq!([&started["event"], &complete["event"]], ["shutdown_started", "shutdown_complete"]);
    assert_eq!(started["shutdown_id"], complete["shutdown_id"]);
    assert_eq!(complete["exit_code"], 1);
    assert_eq!(complete["report"]["failures"][0]["message"], "specimen error");
    assert_has(&specimen.expect_exit(1), &[started["shutdown_id"].as_str().unwrap()]);
}

#[test]
fn a_dead_or_silent_receiver_is_logged_without_its_secrets_and_changes_no_exit_code() {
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
