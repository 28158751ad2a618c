//! Traces as a collector gets them, decoded with OpenTelemetry's own protobuf types.

use std::{
    net::{Ipv4Addr, SocketAddr, TcpListener},
    sync::{Arc, Mutex},
    thread,
};

use igo_tests::{Postgres, Redis, Signal, Wire, assert_has, free_address, get};
use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceRequest,
    common::v1::{KeyValue, any_value::Value},
    trace::v1::{Span, span::SpanKind, status::StatusCode},
};
use prost::Message;

use crate::fixtures::{Specimen, line};

const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";
const TRACE: u128 = 0x4bf1_c0de_77b3_4da6_a3ce_929d_0e0e_4736;
const CALLER: u64 = 0x00f0_67aa_0ba9_02b7;

/// Keeps each export that it receives.
struct Collector {
    url: String,
    exports: Arc<Mutex<Vec<Export>>>,
}

#[derive(Clone)]
struct Export {
    /// The head of the HTTP request.
    head: String,
    message: ExportTraceServiceRequest,
}

impl Collector {
    fn start() -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let exports = Arc::<Mutex<Vec<_>>>::default();
        let kept = exports.clone();
        thread::spawn(move || {
            for stream in listener.incoming() {
                let mut wire = Wire::over(stream.unwrap()).unwrap();
                let head = wire.head().unwrap().head;
                let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
                let body = wire.bytes(length.unwrap().parse().unwrap()).unwrap();
                let message = Message::decode(&*body).unwrap();
                kept.lock().unwrap().push(Export { head, message });
                wire.send("HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n");
            }
        });
        Self { url, exports }
    }

    fn spans(&self) -> Vec<Span> {
        let exports = self.exports.lock().unwrap().clone().into_iter();
        let resources = exports.flat_map(|export| export.message.resource_spans);
        let scopes = resources.flat_map(|resource| resource.scope_spans);
        scopes.flat_map(|scope| scope.spans).collect()
    }

    #[track_caller]
    fn span(&self, name: &str) -> Span {
        let spans = self.spans();
        spans
            .iter()
            .find(|span| span.name == name)
            .unwrap_or_else(|| panic!("no {name} in {spans:?}"))
            .clone()
    }

    fn children(&self, parent: &Span) -> Vec<Span> {
        self.spans().into_iter().filter(|span| span.parent_span_id == parent.span_id).collect()
    }
}

fn attribute(attributes: &[KeyValue], key: &str) -> Option<String> {
    let attribute = attributes.iter().find(|attribute| attribute.key == key)?;
    match attribute.value.clone()?.value? {
        Value::StringValue(text) => Some(text),
        Value::IntValue(number) => Some(number.to_string()),
        other => panic!("{key} is {other:?}"),
    }
}

fn has_failed(span: &Span) -> bool {
    span.status.as_ref().is_some_and(|status| status.code() == StatusCode::Error)
}

fn ask_in_trace(address: SocketAddr, line: &str, flags: &str) -> Wire {
    let mut client = Wire::connect(address);
    client.send(format!(
        "{line} HTTP/1.1\r\ntraceparent: 00-{TRACE:032x}-{CALLER:016x}-{flags}\r\n\r\n"
    ));
    client
}

#[test]
fn the_last_requests_span_continues_its_callers_trace() {
    let collector = Collector::start();
    let mut specimen = Specimen::start(&[(ENDPOINT, &collector.url)]);
    let mut client = Wire::connect(specimen.address());
    client.send(format!(
        "POST /count?token=hush HTTP/1.1\r\ntraceparent: 00-{TRACE:032x}-{CALLER:016x}-01\r\n\
         expect: 100-continue\r\ncontent-length: 1\r\n\r\n"
    ));
    client.head().unwrap();
    specimen.signal(Signal::TERM);
    specimen.wait_for("[shutdown:subsystems_draining]");
    client.finish_upload();
    specimen.expect_exit(0);

    let request = collector.span("POST /count");
    assert_eq!(request.trace_id, TRACE.to_be_bytes());
    assert_eq!(request.parent_span_id, CALLER.to_be_bytes());
    assert_eq!(request.kind(), SpanKind::Server);
    let keys = ["http.request.method", "http.route", "http.response.status_code"];
    assert_eq!(
        keys.map(|key| attribute(&request.attributes, key).unwrap()),
        ["POST", "/count", "200"]
    );
    assert!(!format!("{:?}", collector.spans()).contains("hush"));
}

#[test]
fn the_shutdown_is_a_trace_with_a_span_for_each_phase() {
    let collector = Collector::start();
    let log = Specimen::start(&[(ENDPOINT, &collector.url)]).stop();
    let shutdown = collector.span("shutdown");
    assert_has(&log, &[&attribute(&shutdown.attributes, "igo.shutdown_id").unwrap()]);
    let phases = collector.children(&shutdown);
    let drain = phases.iter().find(|phase| phase.name == "subsystems_draining").unwrap();
    assert!(phases.len() >= 4);
    assert!(drain.end_time_unix_nano > drain.start_time_unix_nano);
    assert_eq!(collector.spans().len(), 1 + phases.len(), "a probe was traced");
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
fn tracked_work_is_a_child_and_log_lines_have_the_traces_id() {
    let collector = Collector::start();
    let mut specimen = Specimen::start(&[(ENDPOINT, &collector.url), ("IGO_LOG__FORMAT", "json")]);
    ask_in_trace(specimen.address(), "GET /items/a", "01").reply().unwrap();
    ask_in_trace(specimen.address(), "GET /hello", "00").reply().unwrap();
    get(specimen.address(), "/panic");
    let log = specimen.stop();
    for text in ["looking up", "counting"] {
        assert_eq!(line(&log, text)["trace_id"], format!("{TRACE:032x}"));
    }
    let request = collector.span("GET /items/{name}");
    assert_eq!(collector.children(&request)[0].name, "jobs");
    assert!(!has_failed(&request));
    assert!(has_failed(&collector.span("GET /panic")));
    assert!(collector.spans().iter().all(|span| span.name != "GET /hello"), "it was not sampled");
}

#[test]
#[ignore = "needs PostgreSQL and Redis"]
fn queries_and_commands_are_children_without_their_parameters() {
    let collector = Collector::start();
    let postgres = Postgres::start();
    let redis = Redis::start();
    postgres.sql("create table rows (id bigint primary key)");
    let mut specimen = Specimen::start(&[
        (ENDPOINT, &collector.url),
        ("DATABASE_URL", &postgres.url()),
        ("REDIS_URL", &redis.url()),
    ]);
    let mut client = Wire::connect(specimen.address());
    let statuses = ["db/insert", "db/insert", "cache/set"]
        .map(|path| client.ask(&format!("POST /{path}?id=9876543210987")).status);
    assert_eq!(statuses, [200, 500, 200]);
    drop(client);
    specimen.stop();

    let requests = collector.spans().into_iter().filter(|span| span.name == "POST /db/insert");
    let queries: Vec<_> = requests.flat_map(|request| collector.children(&request)).collect();
    let [first, second] = &queries[..] else { panic!("{queries:#?}") };
    assert_eq!(first.name, "INSERT");
    assert_eq!(first.kind(), SpanKind::Client);
    assert_eq!(
        attribute(&first.attributes, "db.query.text").unwrap(),
        "insert into rows select $1::bigint from pg_sleep($2::bigint / ?)"
    );
    assert!(!has_failed(first));
    assert!(has_failed(second));
    assert_eq!(attribute(&second.attributes, "db.response.status_code").unwrap(), "23505");
    assert_eq!(collector.children(&collector.span("POST /cache/set"))[0].name, "SET");
    // The hook's query is the last thing that the app does.
    collector.span("SELECT");
    assert!(!format!("{:?}", collector.spans()).contains("9876543210987"));
}

#[test]
fn a_dead_or_silent_collector_fails_nothing() {
    let silent = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    for address in [free_address(), silent.local_addr().unwrap()] {
        let mut specimen = Specimen::start(&[
            (ENDPOINT, &format!("http://ann:hush@{address}/hush")),
            // An export that outlasts the test, behind which the queue overflows.
            ("OTEL_EXPORTER_OTLP_TIMEOUT", "600000"),
            ("OTEL_BSP_MAX_QUEUE_SIZE", "8"),
        ]);
        let mut client = Wire::connect(specimen.address());
        for _ in 0..200 {
            assert_eq!(client.ask("GET /hello").body, "hello");
        }
        drop(client);
        let log = specimen.stop();
        assert_has(&log, &["last spans could not be sent", "[shutdown:complete]"]);
        assert!(!log.contains("hush"), "{log}");
        assert!(log.matches("cannot send traces").count() <= 1, "{log}");
    }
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
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_durable_job_links_to_its_request() {
    let collector = Collector::start();
    let postgres = Postgres::start();
    let mut specimen = Specimen::start(&[
        (ENDPOINT, &collector.url),
        ("DATABASE_URL", &postgres.url()),
        ("SPECIMEN_JOBS", "1"),
    ]);
    let mut client = ask_in_trace(specimen.address(), "POST /jobs?id=1&fail=1&secret=hush", "01");
    assert_eq!(client.reply().unwrap().status, 200);
    specimen.wait_for("job 1 'work' failed");
    specimen.stop();

    let request = collector.span("POST /jobs");
    let job = collector.span("work");
    assert_eq!(job.kind(), SpanKind::Consumer);
    assert!(has_failed(&job));
    assert!(job.parent_span_id.is_empty());
    assert_eq!(attribute(&job.attributes, "igo.job.attempt").unwrap(), "1");
    let links: Vec<_> = job.links.iter().map(|link| (&link.trace_id, &link.span_id)).collect();
    assert_eq!(links, [(&request.trace_id, &request.span_id)]);
    let all = format!("{:?}", collector.spans());
    assert!(!all.contains("hush"), "{all}");
    assert!(!all.contains("Jobs 'main'"), "the queue's own statements were traced: {all}");
}
