//! otel-tui, which is a build of the OpenTelemetry Collector that shows its traces in a terminal.

use std::fs;

use igo_tests::{Process, Signal, Wire, eventually, free_address};

use crate::workshop::Workshop;

#[test]
#[ignore = "needs otel-tui: use tests/run --deploy"]
fn a_collector_receives_the_span_of_the_last_request() {
    let workshop = Workshop::enter();
    let (http, grpc) = (free_address(), free_address());
    // `script` gives it a terminal, and `setpriv` ends it when `script` is killed. Its screen has no
    // line ends, so it goes to a file.
    let viewer = format!(
        "stty cols 250 rows 50; exec setpriv --pdeathsig KILL \"$OTEL_TUI\" \
         --disable-internal-metrics --host 127.0.0.1 --http {} --grpc {}",
        http.port(),
        grpc.port(),
    );
    let screen = tempfile::NamedTempFile::new().unwrap();
    let mut script = workshop.command("script", "--flush --command");
    script.arg(viewer).arg(screen.path()).env("TERM", "xterm").env("SHELL", "/bin/sh");
    let _collector = Process::spawn(&mut script);
    eventually("the collector listens", || Wire::try_connect(http).is_ok());

    let mut specimen = workshop.command(env!("CARGO_BIN_EXE_specimen"), "");
    let mut app =
        Process::spawn(specimen.env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{http}")));
    let client = Wire::uploading(app.address_after("listening on http://"));
    app.signal(Signal::TERM);
    app.wait_for("[shutdown:subsystems_draining]");
    client.finish_upload();
    app.expect_exit(0);

    eventually("the collector shows the request and the shutdown", || {
        let screen = fs::read(screen.path()).unwrap();
        ["/count", "shutdown"].iter().all(|name| String::from_utf8_lossy(&screen).contains(name))
    });
}
