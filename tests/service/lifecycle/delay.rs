//! A delay that follows the load balancer. Its arithmetic is tested in igo-core, on a paused clock.

use std::{net::SocketAddr, thread, time::Duration};

use igo_tests::{Frames, Signal, Wire, assert_has, get, request};

use super::SHORT;
use crate::fixtures::Specimen;

const DELAY: (&str, &str) = ("IGO_SHUTDOWN__DELAY", "100ms");
const ENDLESS: (&str, &str) = ("IGO_SHUTDOWN__MAX_DELAY", "1h");
const JSON: (&str, &str) = ("IGO_LOG__FORMAT", "json");
const PAUSE: Duration = Duration::from_millis(50);
const WARNING: &str = "new connections still bring requests";

/// Sends `request` on one new connection after another, until the port has closed.
fn send_until_closed(address: SocketAddr, request: &str) {
    for _ in 0..600 {
        let Ok(mut wire) = Wire::try_connect(address) else { return };
        if wire.try_send(request).is_ok() {
            // The last connection may be reset as the port closes.
            let _ = wire.reply();
        }
        thread::sleep(PAUSE);
    }
    panic!("the port stays open");
}

#[test]
fn the_delay_lasts_while_requests_arrive_and_the_timeout_counts_from_its_end() {
    let mut specimen = Specimen::start(&[DELAY, ENDLESS, SHORT]);
    specimen.signal(Signal::TERM);
    // This takes longer than the delay and the timeout together.
    for _ in 0..100 {
        assert_eq!(get(specimen.address(), "/hello").status, 200);
        thread::sleep(PAUSE);
    }
    let log = specimen.expect_exit(0);
    assert_has(&log, &["and for up to 3600s while requests arrive"]);
    assert!(!log.contains(WARNING), "{log}");
}

#[test]
fn the_delay_ends_at_its_maximum_with_a_warning() {
    for variable in ["IGO_SHUTDOWN__MAX_DELAY", "IGO_SHUTDOWN__DELAY"] {
        let mut specimen = Specimen::start(&[(variable, "3s")]);
        specimen.signal(Signal::TERM);
        send_until_closed(specimen.address(), &request("GET /hello"));
        assert_has(&specimen.expect_exit(0), &["WARN", WARNING, "after a delay of 3s"]);
    }
}

#[test]
fn probes_do_not_extend_the_delay() {
    let probes = ["GET /health/ready", "GET /health", "POST /grpc.health.v1.Health/Check"];
    thread::scope(|scope| {
        for probe in probes.map(request) {
            scope.spawn(move || {
                let mut specimen = Specimen::start(&[DELAY, ENDLESS]);
                specimen.signal(Signal::TERM);
                send_until_closed(specimen.address(), &probe);
                assert!(!specimen.expect_exit(0).contains(WARNING));
            });
        }
    });
}

#[test]
fn the_admin_port_does_not_extend_the_delay() {
    let mut specimen = Specimen::start(&[DELAY, ENDLESS]);
    specimen.signal(Signal::TERM);
    send_until_closed(specimen.admin(), &request("GET /in-flight"));
    specimen.expect_exit(0);
}

#[test]
fn a_connection_from_before_the_signal_does_not_extend_the_delay() {
    let specimen = Specimen::start(&[DELAY, ENDLESS]);
    let mut pooled = Frames::connect(specimen.address());
    pooled.ask(1, "GET /slow?ms=600000");
    igo_tests::eventually("it runs", || get(specimen.admin(), "/in-flight").body.contains("/slow"));
    specimen.signal(Signal::TERM);
    let mut streams = (3..=255).step_by(2);
    while !specimen.log().contains("server_closing") {
        pooled.ask(streams.next().expect("the port stays open"), "GET /hello");
        thread::sleep(4 * PAUSE);
    }
}

#[test]
fn a_stuck_process_exits_at_the_ceiling_after_the_longer_delay() {
    let one_thread = ("TOKIO_WORKER_THREADS", "1");
    let mut specimen = Specimen::start(&[DELAY, ENDLESS, SHORT, one_thread, JSON]);
    specimen.signal(Signal::TERM);
    specimen.wait_for("[shutdown:delaying]");
    let _blocking = Wire::asking(specimen.address(), "GET /block?ms=600000");
    let log = specimen.expect_exit(1);
    let last_line: serde_json::Value = serde_json::from_str(log.lines().last().unwrap()).unwrap();
    assert_eq!(last_line["phase"], "complete");
    assert_has(last_line["failure"].as_str().unwrap(), &["ran out of time; cut http: GET /block"]);
}
