//! The metrics of requests, pools and the process.

use axum::{Router, routing::get as route};
use igo_core::App;
use igo_db::Db;
use igo_http::{Http, RecordRoute, tower::ServiceBuilder};
use igo_tests::{Postgres, Signal, Wire, assert_has, eventually, get};

use crate::fixtures::{Embedded, Specimen, settings};

const REQUESTS: (&str, &str) = ("IGO_METRICS__REQUESTS", "true");

/// Each series of requests as `METHOD route status count`, sorted.
fn requests(text: &str) -> Vec<String> {
    let mut series = Vec::new();
    for line in text.lines() {
        if let Some(sample) = line.strip_prefix("http_server_request_duration_seconds_count") {
            let (labels, count) = sample.rsplit_once(' ').unwrap();
            let values: Vec<_> = labels.split('"').skip(1).step_by(2).collect();
            series.push(format!("{} {count}", values.join(" ")));
        }
    }
    series.sort();
    series
}

#[track_caller]
fn figure(text: &str, name: &str) -> f64 {
    let Some(line) = text.lines().find(|line| line.starts_with(name)) else {
        panic!("no {name} in:\n{text}")
    };
    let (_, value) = line.rsplit_once(' ').unwrap();
    value.parse().unwrap()
}

#[test]
fn nothing_that_a_client_sends_makes_a_new_series() {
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
fn requests_are_not_measured_unless_asked() {
    let specimen = Specimen::start(&[]);
    get(specimen.address(), "/items/a");
    let text = get(specimen.admin(), "/metrics").body;
    assert_eq!(requests(&text), [""; 0]);
    assert_has(&text, &["# TYPE specimen_item_bytes summary"]);
}

#[test]
fn each_released_metric_has_its_type() {
    let specimen = Specimen::start(&[("SPECIMEN_HOOK", "hang")]);
    specimen.signal(Signal::TERM);
    specimen.wait_for("running on_shutdown");
    let text = get(specimen.admin(), "/metrics").body;
    let mut types: Vec<_> = text.lines().filter_map(|line| line.strip_prefix("# TYPE ")).collect();
    types.sort_unstable();
    assert_eq!(
        types,
        [
            "igo_http_connections gauge",
            "igo_http_connections_parked gauge",
            "igo_http_requests_cut gauge",
            "igo_in_flight gauge",
            "igo_ready gauge",
            "igo_shutdown_cut gauge",
            "igo_shutdown_duration_seconds gauge",
            "igo_shutdown_exit_code gauge",
            "igo_shutdown_phase_duration_seconds gauge",
            "igo_stage gauge",
            "process_cpu_seconds_total counter",
            "process_max_fds gauge",
            "process_open_fds gauge",
            "process_resident_memory_bytes gauge",
            "process_start_time_seconds gauge",
            "process_threads gauge",
            "process_virtual_memory_bytes gauge",
            "tokio_alive_tasks gauge",
            "tokio_busy_seconds_total counter",
            "tokio_global_queue_depth gauge",
            "tokio_workers gauge",
        ]
    );
}

#[test]
fn the_process_is_always_measured() {
    let specimen = Specimen::start(&[]);
    let text = get(specimen.admin(), "/metrics").body;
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
}

#[test]
fn buckets_out_of_order_stop_the_start() {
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
    let assemble = async |app: &mut App| {
        igo_http::observe(app)?;
        Db::open(app, "main").await
    };
    let app = Embedded::try_start(config, assemble).unwrap();
    app.run(async {
        let _held = app.state.connection().await.unwrap();
        app.state.connection().await.unwrap_err();
    });
    let text = get(app.app.local_addr("admin").unwrap(), "/metrics").body;
    assert_has(&text, &["# TYPE igo_pool_wait_seconds_total counter"]);
    assert_eq!(figure(&text, "igo_pool_waits_total"), 1.0);
    assert!(figure(&text, "igo_pool_wait_seconds_total") >= 0.1);
}
