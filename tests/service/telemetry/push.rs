//! The final metrics, on their way to a Pushgateway.

use std::net::{Ipv4Addr, TcpListener};

use igo_tests::{Reply, Signal, Wire, assert_has, get};

use crate::fixtures::Specimen;

/// Gives the push to a gateway at `path`, and the log after the gateway's `answer`.
fn push_to(path: &str, answer: &str) -> (Reply, String) {
    let gateway = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let url = format!("http://{}{path}", gateway.local_addr().unwrap());
    let mut specimen = Specimen::start(&[("IGO_METRICS__PUSH_URL", &url)]);
    get(specimen.address(), "/items/a");
    specimen.signal(Signal::TERM);
    let mut wire = Wire::over(gateway.accept().unwrap().0).unwrap();
    let push = wire.reply().unwrap();
    wire.send(format!("HTTP/1.1 {answer}"));
    drop(wire);
    (push, specimen.expect_exit(0))
}

#[test]
fn the_grouping_key_fits_into_any_url() {
    for (path, start, end) in [
        ("/metrics", "put /metrics/job/specimen/instance/", " http/1.1"),
        ("/gw/metrics/?key=k", "put /gw/metrics/job/specimen/instance/", "?key=k http/1.1"),
        ("?key=/metrics/job", "put /metrics/job/specimen/instance/", "?key=/metrics/job http/1.1"),
        ("/metrics/job/own?key=k", "put /metrics/job/own?", "key=k http/1.1"),
    ] {
        let (push, _) = push_to(path, "200 OK\r\n\r\n");
        let line = push.head.lines().next().unwrap();
        assert!(line.starts_with(start) && line.ends_with(end), "{path}: {line}");
        assert_has(&push.body, &["specimen_items_total{exported_job=\"a\"} 1"]);
    }
}

#[test]
fn the_log_says_why_a_push_was_not_taken() {
    for (answer, said) in [
        ("400 Bad Request\r\n\r\na is not a GAUGE", "it refused them: a is not a GAUGE"),
        ("307 Moved\r\nlocation: /elsewhere\r\n\r\n", "follows no redirect"),
    ] {
        let (_, log) = push_to("", answer);
        assert_has(&log, &["cannot send the final metrics", said]);
    }
}

#[test]
fn a_url_with_an_impossible_port_stops_the_start_without_its_secret() {
    for variable in ["IGO_METRICS__PUSH_URL", "IGO_WEBHOOK__URL", "OTEL_EXPORTER_OTLP_ENDPOINT"] {
        let log = Specimen::spawn(&[(variable, "http://ann:hush@127.0.0.1:90911")]).expect_exit(1);
        assert_has(&log, &[variable, "its port must be from 0 to 65535"]);
        assert!(!log.contains("hush"), "{log}");
    }
}
