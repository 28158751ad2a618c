//! The standard `OTEL_…` variables.

use igo_tests::{assert_has, get};

use super::collector::{Collector, ENDPOINT, attribute};
use crate::fixtures::Specimen;

const SAMPLER: &str = "OTEL_TRACES_SAMPLER";
const RATIO: &str = "OTEL_TRACES_SAMPLER_ARG";

/// Serves one request with these variables, and gives the collector and the log.
fn trace_a_request(variables: &[(&str, &str)]) -> (Collector, String) {
    let collector = Collector::start();
    let mut specimen = Specimen::start(&[&[(ENDPOINT, &*collector.url)], variables].concat());
    get(specimen.address(), "/hello");
    let log = specimen.stop();
    (collector, log)
}

#[test]
fn the_standard_variables_shape_the_export() {
    let collector = Collector::start();
    let mut specimen = Specimen::start(&[
        (ENDPOINT, &collector.url),
        ("OTEL_SERVICE_NAME", "shop"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "x-key=k1"),
    ]);
    specimen.stop();
    let export = collector.exports.lock().unwrap()[0].clone();
    assert_has(&export.head, &["post /v1/traces ", "x-key: k1"]);
    let resource = export.message.resource_spans[0].resource.clone().unwrap();
    assert_eq!(attribute(&resource.attributes, "service.name").unwrap(), "shop");
}

#[test]
fn the_endpoint_for_traces_is_used_as_it_is() {
    let collector = Collector::start();
    let url = format!("{}/own", collector.url);
    Specimen::start(&[(ENDPOINT, &collector.url), ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &url)])
        .stop();
    assert_has(&collector.exports.lock().unwrap()[0].head, &["post /own "]);
}

#[test]
fn the_standard_variables_turn_traces_off() {
    let collector = Collector::start();
    for off in [("OTEL_SDK_DISABLED", "true"), ("OTEL_TRACES_EXPORTER", "none"), (ENDPOINT, "")] {
        Specimen::start(&[(ENDPOINT, &collector.url), off]).stop();
    }
    assert_eq!(collector.spans(), []);
}

#[test]
fn an_unsupported_variable_is_refused_by_name() {
    let collector = Collector::start();
    for (name, value) in
        [("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"), ("OTEL_TRACES_EXPORTER", "zipkin")]
    {
        let log = Specimen::spawn(&[(ENDPOINT, &collector.url), (name, value)]).expect_exit(1);
        assert_has(&log, &[name]);
    }
}

#[test]
fn an_empty_variable_counts_as_unset() {
    let options = ["ENDPOINT", "HEADERS", "PROTOCOL", "TIMEOUT", "COMPRESSION", "CERTIFICATE"];
    let options = options.map(|option| format!("OTEL_EXPORTER_OTLP_TRACES_{option}"));
    let others = [
        "OTEL_SDK_DISABLED",
        "OTEL_SERVICE_NAME",
        "OTEL_RESOURCE_ATTRIBUTES",
        "OTEL_PROPAGATORS",
        "OTEL_TRACES_EXPORTER",
        "OTEL_BSP_MAX_QUEUE_SIZE",
        SAMPLER,
        RATIO,
    ];
    let mut variables = vec![("OTEL_EXPORTER_OTLP_HEADERS", "x-key=a%20b%3D, x-tenant=shop")];
    variables.extend(options.iter().map(String::as_str).chain(others).map(|name| (name, "")));
    let (collector, log) = trace_a_request(&variables);
    collector.span("GET /hello");
    let head = &collector.exports.lock().unwrap()[0].head;
    assert!(head.contains("x-key: a b=\r") && head.contains("x-tenant: shop\r"), "{head}");
    assert!(!log.contains("WARN"), "{log}");
}

#[test]
fn what_the_specification_allows_is_taken_without_a_warning() {
    let (collector, log) = trace_a_request(&[
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "0"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "HTTP/Protobuf"),
        ("OTEL_TRACES_EXPORTER", "OTLP"),
        ("OTEL_PROPAGATORS", "TraceContext, baggage,"),
        (SAMPLER, "ALWAYS_ON"),
    ]);
    collector.span("GET /hello");
    assert!(!log.contains("WARN"), "{log}");
}

#[test]
fn a_value_that_igo_can_do_without_is_a_warning_that_names_its_variable() {
    let variables = [
        ("OTEL_TRACES_EXPORTER", "otlp,console"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "10s"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "authorization: hush"),
        ("OTEL_RESOURCE_ATTRIBUTES", "team"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "0"),
        (SAMPLER, "jaeger_remote"),
    ];
    let (collector, log) = trace_a_request(&variables);
    collector.span("GET /hello");
    for (name, _) in variables {
        assert_has(&log, &[&format!("WARN igo: {name}")]);
    }
    assert!(!log.contains("hush"), "{log}");
}

#[test]
fn the_sampler_follows_its_ratio() {
    for (ratio, is_sampled) in [("0", false), (" 1.0 ", true)] {
        let (collector, _) = trace_a_request(&[(SAMPLER, "TraceIdRatio"), (RATIO, ratio)]);
        assert_eq!(!collector.spans().is_empty(), is_sampled, "{ratio}");
    }
}

#[test]
fn a_mistyped_sampler_warns_and_begins_no_trace() {
    for (sampler, ratio, named) in [
        ("parentbased_traceid_ratio", "0.1", SAMPLER),
        ("parentbased_traceidratio", "0,1", RATIO),
        ("traceidratio", "10", RATIO),
    ] {
        let (collector, log) = trace_a_request(&[(SAMPLER, sampler), (RATIO, ratio)]);
        assert_has(&log, &[&format!("WARN igo: {named} ")]);
        assert_eq!(collector.spans(), []);
    }
}

#[test]
fn resource_attributes_are_percent_decoded_and_yield_to_the_service_name() {
    let (collector, _) = trace_a_request(&[
        ("OTEL_RESOURCE_ATTRIBUTES", "team=Caf%C3%A9%2C%20bar, service.name=other"),
        ("OTEL_SERVICE_NAME", "shop"),
    ]);
    let export = collector.exports.lock().unwrap()[0].clone();
    let resource = export.message.resource_spans[0].resource.clone().unwrap();
    let value = |key| attribute(&resource.attributes, key).unwrap();
    assert_eq!(value("team"), "Café, bar");
    assert_eq!(value("service.name"), "shop");
    assert_eq!(value("telemetry.sdk.language"), "rust");
}
