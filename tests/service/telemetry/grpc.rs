//! How gRPC calls are measured and traced.

use igo_tests::{Signal, assert_has, eventually, get};
use tonic::Code;

use super::collector::{Collector, ENDPOINT, attributes, has_failed};
use crate::fixtures::{GrpcClient, Specimen};

const REQUESTS: (&str, &str) = ("IGO_METRICS__REQUESTS", "true");
const CALLS: &str = "rpc_server_call_duration_seconds";
const HTTP: &str = "http_server_request_duration_seconds";

/// Each series of a histogram as its labels' values and its count, sorted.
fn series(specimen: &Specimen, histogram: &str) -> Vec<String> {
    let mut series = Vec::new();
    for line in get(specimen.admin(), "/metrics").body.lines() {
        if let Some(sample) = line.strip_prefix(&format!("{histogram}_count")) {
            let (labels, count) = sample.rsplit_once(' ').unwrap();
            let values: Vec<_> = labels.split('"').skip(1).step_by(2).collect();
            series.push(format!("{} {count}", values.join(" ").replace("specimen.Specimen/", "")));
        }
    }
    series.sort();
    series
}

/// Makes a unary call, and gives its status.
fn call(client: &GrpcClient, method: &str, number: u64) -> Code {
    let outcome = client.run(client.unary(method, number)).unwrap();
    outcome.map_or_else(|status| status.code(), |_| Code::Ok)
}

#[test]
fn a_call_is_measured_with_its_status_beside_its_http_series() {
    let specimen = Specimen::start(&[REQUESTS]);
    let client = GrpcClient::to(specimen.address());
    assert_eq!(call(&client, "Slow", 0), Code::Ok);
    assert_eq!(call(&client, "Fail", Code::Internal as u64), Code::Internal);
    let (_, end) = client.rest(client.stream("FailLater", Code::DataLoss as u64));
    assert_eq!(end.unwrap_err().code(), Code::DataLoss);
    assert_eq!(
        series(&specimen, CALLS),
        ["grpc Fail INTERNAL 1", "grpc FailLater DATA_LOSS 1", "grpc Slow OK 1"]
    );
    assert_eq!(
        series(&specimen, HTTP),
        ["POST /Fail 200 1", "POST /FailLater 200 1", "POST /Slow 200 1"]
    );
}

#[test]
fn a_stream_that_its_client_leaves_is_cancelled() {
    let specimen = Specimen::start(&[REQUESTS]);
    let client = GrpcClient::to(specimen.address());
    drop(client.stream("Ticks", 600_000));
    eventually("it is counted", || series(&specimen, CALLS) == ["grpc Ticks CANCELLED 1"]);
}

#[test]
fn a_method_that_a_client_makes_up_makes_no_new_series() {
    let specimen = Specimen::start(&[REQUESTS]);
    let client = GrpcClient::to(specimen.address());
    for number in 0..20 {
        assert_eq!(call(&client, &format!("No{number}"), 0), Code::Unimplemented);
    }
    assert_eq!(series(&specimen, CALLS), ["grpc _OTHER UNIMPLEMENTED 20"]);
}

#[test]
fn a_health_check_is_neither_measured_nor_traced() {
    let collector = Collector::start();
    let mut specimen = Specimen::start(&[REQUESTS, (ENDPOINT, &collector.url)]);
    GrpcClient::to(specimen.address()).check("").unwrap();
    assert!(!get(specimen.admin(), "/metrics").body.contains("grpc"));
    specimen.stop();
    assert!(!format!("{:?}", collector.spans()).contains("grpc.health"));
}

#[test]
fn a_span_fails_if_the_status_blames_the_server() {
    let collector = Collector::start();
    let mut specimen = Specimen::start(&[(ENDPOINT, &collector.url)]);
    let client = GrpcClient::to(specimen.address());
    call(&client, "Slow", 0);
    call(&client, "Fail", Code::NotFound as u64);
    client.rest(client.stream("FailLater", Code::Internal as u64)).1.unwrap_err();
    specimen.stop();
    for (method, status, error) in
        [("Slow", "OK", ""), ("Fail", "NOT_FOUND", ""), ("FailLater", "INTERNAL", "INTERNAL")]
    {
        let method = &format!("specimen.Specimen/{method}");
        let span = collector.span(&format!("POST /{method}"));
        let keys = ["rpc.system.name", "rpc.method", "rpc.response.status_code", "error.type"];
        assert_eq!(attributes(&span, keys), ["grpc", method, status, error]);
        assert_eq!(has_failed(&span), !error.is_empty(), "{method}");
    }
}

#[test]
fn a_streams_span_lasts_until_its_status() {
    let collector = Collector::start();
    let mut specimen = Specimen::start(&[(ENDPOINT, &collector.url)]);
    let client = GrpcClient::to(specimen.address());
    client.rest(client.stream("ThreeTicks", 100)).1.unwrap();
    specimen.stop();
    let span = collector.span("POST /specimen.Specimen/ThreeTicks");
    assert!(span.end_time_unix_nano - span.start_time_unix_nano >= 200_000_000);
}

#[test]
fn a_call_that_the_drain_ends_has_the_status_that_its_client_got() {
    let collector = Collector::start();
    let mut specimen =
        Specimen::start(&[(ENDPOINT, &collector.url), ("IGO_SHUTDOWN__TIMEOUTS__HTTP", "2s")]);
    let client = GrpcClient::to(specimen.address());
    let _stream = client.stream("TicksUntilDrain", 600_000);
    let _call = client.unary("Guarded", 600_000);
    eventually("it runs", || get(specimen.admin(), "/in-flight").body.contains("Guarded"));
    specimen.signal(Signal::TERM);
    specimen.expect_exit(1);
    for method in ["TicksUntilDrain", "Guarded"] {
        let span = collector.span(&format!("POST /specimen.Specimen/{method}"));
        assert_eq!(attributes(&span, ["error.type"]), ["UNAVAILABLE"], "{method}");
    }
}

#[test]
fn the_access_log_has_the_status_of_a_call_that_fails_at_once() {
    let mut specimen = Specimen::start(&[("IGO_HTTP__ACCESS_LOG", "true")]);
    call(&GrpcClient::to(specimen.address()), "Fail", Code::Internal as u64);
    assert_has(&specimen.stop(), &["Specimen/Fail status=200", r#"grpc_status="INTERNAL""#]);
}
