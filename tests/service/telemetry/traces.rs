//! Traces as a collector gets them.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use igo_tests::{Postgres, Redis, Signal, Wire, assert_has, free_address, get};
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;

use super::collector::{Collector, ENDPOINT, attribute, attributes, has_failed};
use crate::fixtures::{Specimen, line};

const TRACE: u128 = 0x4bf1_c0de_77b3_4da6_a3ce_929d_0e0e_4736;
const CALLER: u64 = 0x00f0_67aa_0ba9_02b7;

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
fn tracked_work_that_fails_has_a_failed_span() {
    let collector = Collector::start();
    // The task fails, since it cannot write its mark to a folder.
    let mut specimen = Specimen::start(&[(ENDPOINT, &collector.url), ("SPECIMEN_MARKS", ".")]);
    ask_in_trace(specimen.address(), "POST /later", "01").reply().unwrap();
    specimen.signal(igo_tests::Signal::TERM);
    specimen.exit();
    let task = &collector.children(&collector.span("POST /later"))[0];
    assert!(has_failed(task));
    assert_eq!(attribute(&task.attributes, "error.type").as_deref(), Some("_OTHER"));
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
    let keys = ["db.operation.name", "db.namespace", "server.address", "server.port", "error.type"];
    let port = &postgres.address.port().to_string();
    assert_eq!(attributes(first, keys), ["INSERT", "postgres", "127.0.0.1", port, ""]);
    assert_eq!(attributes(second, keys), ["INSERT", "postgres", "127.0.0.1", port, "23505"]);
    let command = &collector.children(&collector.span("POST /cache/set"))[0];
    assert_eq!(command.name, "SET");
    let port = &redis.address.port().to_string();
    assert_eq!(attributes(command, keys), ["SET", "0", "127.0.0.1", port, ""]);
    // The hook's query is the last thing that the app does.
    collector.span("SELECT");
    assert!(!format!("{:?}", collector.spans()).contains("9876543210987"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn of_several_hosts_a_query_names_the_one_that_ran_it() {
    let collector = Collector::start();
    let postgres = Postgres::start();
    let url = postgres.url().replace('@', &format!("@{},", free_address()));
    Specimen::start(&[(ENDPOINT, &collector.url), ("DATABASE_URL", &url)]).stop();
    let [port] = attributes(&collector.span("SELECT"), ["server.port"]);
    assert_eq!(port, postgres.address.port().to_string());
}

#[test]
#[ignore = "needs Redis"]
fn a_refused_command_has_the_servers_code() {
    let collector = Collector::start();
    let redis = Redis::start_with("maxmemory 1");
    let mut specimen = Specimen::start(&[(ENDPOINT, &collector.url), ("REDIS_URL", &redis.url())]);
    assert_eq!(Wire::connect(specimen.address()).ask("POST /cache/set").status, 500);
    specimen.signal(Signal::TERM);
    specimen.exit();
    let keys = ["error.type", "db.response.status_code"];
    assert_eq!(attributes(&collector.span("SET"), keys), ["OOM", "OOM"]);
}

#[test]
fn a_requests_span_has_its_host_and_the_type_of_its_error() {
    let collector = Collector::start();
    let mut specimen = Specimen::start(&[(ENDPOINT, &collector.url)]);
    let mut client = Wire::connect(specimen.address());
    for (path, host) in [("/hello", "shop.example:8080"), ("/panic", "[::1]")] {
        client.send(format!("GET {path} HTTP/1.1\r\nhost: {host}\r\n\r\n"));
        client.reply().unwrap();
    }
    drop(client);
    specimen.stop();
    let keys = ["server.address", "server.port", "error.type"];
    assert_eq!(attributes(&collector.span("GET /hello"), keys), ["shop.example", "8080", ""]);
    assert_eq!(attributes(&collector.span("GET /panic"), keys), ["::1", "", "500"]);
}

#[test]
fn a_failed_shutdown_has_the_kind_of_its_failure() {
    let collector = Collector::start();
    let mut specimen =
        Specimen::start(&[(ENDPOINT, &collector.url), ("IGO_SHUTDOWN__TIMEOUTS__HTTP", "100ms")]);
    let _stuck = specimen.begin("GET /slow?ms=600000");
    specimen.signal(Signal::TERM);
    specimen.expect_exit(1);
    assert_eq!(attributes(&collector.span("shutdown"), ["error.type"]), ["timeout"]);
}

#[test]
fn an_outgoing_request_continues_the_trace_with_every_line_of_its_state() {
    let collector = Collector::start();
    let mut specimen = Specimen::start(&[(ENDPOINT, &collector.url)]);
    let mut client = Wire::connect(specimen.address());
    client.send(format!(
        "GET /outgoing HTTP/1.1\r\ntraceparent: 00-{TRACE:032x}-{CALLER:016x}-01\r\n\
         tracestate: a=1\r\ntracestate: b=2\r\nbaggage: c=3\r\nbaggage: d=4\r\n\r\n"
    ));
    let outgoing = client.reply().unwrap().head;
    drop(client);
    specimen.stop();

    let request = collector.span("GET /outgoing");
    assert_eq!(request.trace_state, "a=1,b=2");
    let id = u64::from_be_bytes(request.span_id.try_into().unwrap());
    assert_has(&outgoing, &[&format!("traceparent: 00-{TRACE:032x}-{id:016x}-01")]);
    for part in ["tracestate: a=1,b=2", "c=3", "d=4"] {
        assert_has(&outgoing, &[part]);
    }
}

#[test]
fn an_outgoing_request_gets_no_header_that_would_be_empty() {
    let collector = Collector::start();
    let traced = Specimen::start(&[(ENDPOINT, &collector.url)]);
    let head = get(traced.address(), "/outgoing").head;
    assert!(head.contains("traceparent") && !head.contains("tracestate"), "{head}");

    let untraced = Specimen::start(&[]);
    let reply = get(untraced.address(), "/outgoing");
    assert!(reply.status == 200 && !reply.head.contains("trace"), "{reply:?}");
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
    for (key, value) in [
        ("messaging.system", "graphile_worker"),
        ("messaging.operation.name", "process"),
        ("messaging.operation.type", "process"),
        ("messaging.destination.name", "work"),
        ("messaging.message.id", "1"),
        ("error.type", "_OTHER"),
    ] {
        assert_eq!(attribute(&job.attributes, key).as_deref(), Some(value), "{key}");
    }
    assert_eq!(attribute(&job.attributes, "igo.job.attempt").unwrap(), "1");
    let links: Vec<_> = job.links.iter().map(|link| (&link.trace_id, &link.span_id)).collect();
    assert_eq!(links, [(&request.trace_id, &request.span_id)]);
    let all = format!("{:?}", collector.spans());
    assert!(!all.contains("hush"), "{all}");
    assert!(!all.contains("Jobs 'main'"), "the queue's own statements were traced: {all}");
}
