//! Prometheus's own tools.

use std::fs::{self, File};

use igo_tests::{
    Postgres, Process, Signal, Wire, assert_has, eventually, free_address, get, succeed,
};

use crate::workshop::Workshop;

#[test]
#[ignore = "needs promtool and a Pushgateway: use tests/run --deploy"]
fn promtool_accepts_the_metrics_and_a_pushgateway_holds_the_final_ones() {
    let workshop = Workshop::enter();
    let gateway = free_address();
    let options = format!("--web.listen-address={gateway} --persistence.file=");
    let _gateway = Process::spawn(&mut workshop.command("prometheus-pushgateway", &options));
    eventually("the Pushgateway listens", || Wire::try_connect(gateway).is_ok());

    let mut specimen = workshop.command(env!("CARGO_BIN_EXE_specimen"), "");
    specimen.env("IGO_METRICS__PUSH_URL", format!("http://{gateway}/metrics?key=k"));
    specimen.env("IGO_METRICS__REQUESTS", "true");
    let postgres = Postgres::start();
    specimen.env("DATABASE_URL", postgres.url()).env("SPECIMEN_JOBS", "1");
    let mut app = Process::spawn(specimen.env("IGO_ADMIN__PORT", "0"));
    let admin = app.address_after("admin port on http://");
    let address = app.address_after("listening on http://");
    // Each of these makes a series with a label named `job`.
    for path in ["/items/a", "/items/b"] {
        assert_eq!(get(address, path).status, 200);
    }
    let _stuck = Wire::asking(address, "GET /slow?ms=600000");
    let lint = || {
        let file = workshop.root.join("metrics.txt");
        fs::write(&file, get(admin, "/metrics").body).unwrap();
        succeed(workshop.command("promtool", "check metrics").stdin(File::open(file).unwrap()));
    };
    eventually("the handler runs", || get(admin, "/metrics").body.contains("specimen_slow_total"));
    eventually("the jobs are counted", || get(admin, "/metrics").body.contains("igo_jobs_due"));
    lint();
    app.signal(Signal::TERM);
    app.wait_for("[shutdown:subsystems_draining]");
    lint();
    app.expect_exit(1);

    let held = get(gateway, "/metrics").body;
    for name in ["igo_shutdown_exit_code{", "igo_http_requests_cut{", "specimen_slow_total{"] {
        assert!(held.lines().any(|line| line.starts_with(name) && line.ends_with(" 1")), "{held}");
    }
    assert_has(
        &held,
        &["http_route=\"/items/{name}\"", "exported_job=\"a\"", "exported_job=\"b\""],
    );
    assert_has(&held, &["igo_shutdown_phase_duration_seconds{", "phase=\"subsystems_draining\""]);
}
