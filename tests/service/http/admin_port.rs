//! The admin port.

use igo_tests::{Signal, Wire, assert_has, get};
use serde_json::Value;

use crate::fixtures::Specimen;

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
fn the_admin_port_answers_the_liveness_probe_when_the_main_one_is_full() {
    let specimen = Specimen::spawn(&[("IGO_HTTP__MAX_CONNECTIONS", "2")]);
    let _busy = [(); 2].map(|()| Wire::uploading(specimen.address()));
    assert_eq!(Wire::connect(specimen.address()).reply().unwrap().status, 503);
    assert_eq!(get(specimen.admin(), "/health/live").status, 200);
}
