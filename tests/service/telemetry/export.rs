//! Spans on their way to the collector: what is lost, and certificates that are renewed.

use std::net::{Ipv4Addr, TcpListener, TcpStream};

use axum::{extract::State, routing::post};
use igo_tests::{Certificates, Wire, eventually, get};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTracePartialSuccess, ExportTraceServiceResponse,
};
use prost::Message;
use tempfile::TempDir;

use super::collector::{Collector, ENDPOINT};
use crate::fixtures::{Gate, Specimen, serve_with, settings};

const AT_ONCE: (&str, &str) = ("OTEL_BSP_SCHEDULE_DELAY", "20");

#[test]
fn every_span_that_a_full_queue_drops_is_counted_in_the_log() {
    let silent = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let mut specimen = Specimen::start(&[
        (ENDPOINT, &format!("http://{}", silent.local_addr().unwrap())),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "600000"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "8"),
        AT_ONCE,
    ]);
    let mut client = Wire::connect(specimen.address());
    client.ask("GET /hello");
    let _stuck_export = silent.accept().unwrap();
    for _ in 0..58 {
        client.ask("GET /hello");
    }
    specimen.wait_for("OTEL_BSP_MAX_QUEUE_SIZE");
    drop(client);

    let log = specimen.stop();
    let counts = log.split("WARN igo: dropped ").skip(1);
    let dropped: usize =
        counts.map(|rest| rest.split(' ').next().unwrap().parse::<usize>().unwrap()).sum();
    // The spans of the shutdown are dropped too.
    assert!((51..65).contains(&dropped), "{log}");
}

#[test]
fn spans_that_the_collector_rejects_are_logged_with_its_reason() {
    let rejection =
        ExportTracePartialSuccess { rejected_spans: 3, error_message: "too\nold".into() };
    let reply = ExportTraceServiceResponse { partial_success: Some(rejection) };
    let collector = Collector::answering(reply.encode_to_vec());
    let specimen = Specimen::start(&[(ENDPOINT, &collector.url), AT_ONCE]);
    get(specimen.address(), "/hello");
    assert_eq!(specimen.wait_for("WARN igo: the collector rejected "), r#"3 span(s): "too\nold""#);
}

#[test]
fn a_renewed_client_certificate_and_root_reach_the_collector() {
    let folder = TempDir::new().unwrap();
    Certificates::write(folder.path());
    let file = |name| folder.path().join(name).display().to_string();
    let config = settings()
        .set("http.tls.cert", file("server.crt"))
        .set("http.tls.key", file("server.key"))
        .set("http.tls.client_ca", file("ca.crt"));
    let collector = serve_with(config, |_, routes| {
        routes.route("/v1/traces", post(async |State(gate): State<Gate>| gate.mark("export")))
    });
    let specimen = Specimen::start(&[
        (ENDPOINT, &format!("https://localhost:{}", collector.address().port())),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", &file("ca.crt")),
        ("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", &file("server.crt")),
        ("OTEL_EXPORTER_OTLP_CLIENT_KEY", &file("server.key")),
        AT_ONCE,
    ]);
    get(specimen.address(), "/hello");
    collector.state.wait_for("export", 1);

    Certificates::write(folder.path());
    eventually("the collector has its new certificate", || {
        let config = Certificates::client(folder.path(), Some("server"));
        Wire::with(TcpStream::connect(collector.address()).unwrap(), Some(config.into())).is_ok()
    });
    get(specimen.address(), "/hello");
    collector.state.wait_for("export", 2);
}
