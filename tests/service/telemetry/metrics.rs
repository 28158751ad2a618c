//! The metrics of requests, pools and the process, and their way to a Pushgateway.

use std::net::{Ipv4Addr, TcpListener};

use axum::{Router, routing::get as route};
use igo_core::App;
use igo_db::Db;
use igo_http::{Http, RecordRoute, tower::ServiceBuilder};
use igo_tests::{Postgres, Signal, Wire, assert_has, eventually, get};

use crate::fixtures::{Embedded, Specimen, settings};

const REQUESTS: (&str, &str) = ("IGO_METRICS__REQUESTS", "true");

/// Each series of requests as `METHOD route status count`, sorted.
fn requests(text: &str) -> Vec<String> {
    let counts =
        text.lines().filter_map(|it| it.strip_prefix("http_server_request_duration_seconds_count"));
    let values = |line: &str| Vec::from_iter(line.split('"').skip(1).step_by(2)).join(" ");
    let mut series: Vec<_> = counts.map(|it| values(it) + it.rsplit('}').next().unwrap()).collect();
    series.sort();
    series
}

#[track_caller]
fn figure(text: &str, name: &str) -> f64 {
    let line = text.lines().find(|line| line.starts_with(name));
    line.unwrap_or_else(|| panic!("no {name} in:\n{text}"))
        .rsplit(' ')
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

#[test]
fn requests_are_counted_by_pattern_and_nothing_that_a_client_sends_makes_a_series() {
    let specimen = Specimen::start(&[REQUESTS]);
    let mut client = Wire::connect(specimen.address());
    for n in 0..20 {
        for line in [format!("GET /items/{n}"), format!("GET /no/{n}"), format!("M{n} /hello")] {
            client.ask(&line);
        }
    }
    client.ask("GET /panic");
    drop(specimen.begin("GET /slow?ms=600000"));
    let scrape = || requests(&get(specimen.admin(), "/metrics").body);
    eventually("the slow one is dropped", || scrape().len() == 5);
    assert_eq!(
        scrape(),
        [
            "GET  404 20",
            "GET /items/{name} 200 20",
            "GET /panic 500 1",
            "GET /slow 499 1",
            "_OTHER /hello 405 20"
        ]
    );
}

#[test]
fn requests_are_not_measured_unless_asked_and_the_process_always_is() {
    let specimen = Specimen::start(&[]);
    get(specimen.address(), "/items/a");
    let text = get(specimen.admin(), "/metrics").body;
    assert_eq!(requests(&text), [""; 0]);
    assert_has(&text, &["# TYPE process_cpu_seconds_total counter"]);
    assert_has(&text, &["# TYPE specimen_item_bytes summary"]);
    assert!(figure(&text, "process_resident_memory_bytes") > 1e6);
    assert!(figure(&text, "process_start_time_seconds") > 1.7e9);
    assert!(figure(&text, "process_open_fds") < figure(&text, "process_max_fds"));
    assert!(figure(&text, "tokio_workers") >= 1.0);
}

#[test]
fn buckets_make_the_apps_own_summaries_histograms() {
    let specimen = Specimen::start(&[("IGO_METRICS__BUCKETS", "1, 5")]);
    get(specimen.address(), "/items/a");
    let text = get(specimen.admin(), "/metrics").body;
    assert_has(&text, &["item_bytes_bucket{le=\"1\"} 0", "item_bytes_bucket{le=\"5\"} 1"]);
    let log = Specimen::spawn(&[("IGO_METRICS__BUCKETS", "5, 1")]).expect_exit(1);
    assert_has(&log, &["metrics.buckets", "rising order"]);
}

#[test]
fn a_router_inside_another_service_can_name_its_routes() {
    let router = Router::new().route("/a/{b}", route("b")).layer(RecordRoute::default());
    let service = ServiceBuilder::new().map_request(|request| request).service(router);
    let config = settings().set("admin.port", 0).set("metrics.requests", true);
    let served = Embedded::try_start(config, async |app| Http::serve(app, service)).unwrap();
    get(served.address(), "/a/1");
    let text = get(served.app.local_addr("admin").unwrap(), "/metrics").body;
    assert_eq!(requests(&text), ["GET /a/{b} 200 1"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn only_a_borrower_who_waits_is_counted_as_waiting() {
    let postgres = Postgres::start();
    let config = settings().set("db.main.url", postgres.url()).set("db.main.max_size", 1);
    let config = config.set("db.main.acquire_timeout", "100ms").set("admin.port", 0);
    let assemble = async |app: &mut App| igo_http::observe(app).and(Db::open(app, "main").await);
    let app = Embedded::try_start(config, assemble).unwrap();
    app.run(async {
        let _held = app.state.connection().await.unwrap();
        app.state.connection().await.unwrap_err();
    });
    let text = get(app.app.local_addr("admin").unwrap(), "/metrics").body;
    assert_eq!(figure(&text, "igo_pool_waits_total"), 1.0);
    assert!(figure(&text, "igo_pool_wait_seconds_total") >= 0.1);
}

/// Gives the push to a gateway at `path`, and the log after the gateway's `answer`.
fn push_to(path: &str, answer: &str) -> (igo_tests::Reply, String) {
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
fn the_group_goes_before_a_query_and_metrics_is_not_doubled() {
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
        assert_has(&push_to("", answer).1, &["cannot send the final metrics", said]);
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
