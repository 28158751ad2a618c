//! gRPC in a drain, as tonic's client sees it.

use igo_http::Http;
use igo_tests::{Signal, Wire, assert_has, eventually, get};
use tonic::{Code, Status, service::Routes};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use crate::fixtures::{Embedded, GrpcClient, Specimen, settings};

const FOR_EVER: u64 = 600_000;

/// The message shows that the status came from the server, and not from a broken connection.
#[track_caller]
fn assert_unavailable<T: std::fmt::Debug>(outcome: Result<T, Status>) {
    let status = outcome.unwrap_err();
    assert_eq!(status.code(), Code::Unavailable);
    assert_eq!(status.message(), "the server is shutting down");
}

fn wait_until_running(specimen: &Specimen, method: &str) {
    eventually(method, || get(specimen.admin(), "/in-flight").body.contains(method));
}

#[test]
fn a_unary_call_and_a_stream_with_an_end_finish() {
    let mut specimen = Specimen::start(&[]);
    let client = GrpcClient::to(specimen.address());
    let stream = client.stream("ThreeTicks", 1500);
    let call = client.unary("Slow", 3000);
    wait_until_running(&specimen, "Slow");
    specimen.signal(Signal::TERM);
    assert_eq!(client.run(call).unwrap().unwrap(), 3000);
    let (ticks, end) = client.rest(stream);
    assert_eq!(ticks, [1, 2]);
    end.unwrap();
    specimen.expect_exit(0);
}

#[test]
fn at_the_cut_every_call_ends_with_unavailable_and_counts_as_cut() {
    for access_log in ["false", "true"] {
        let variables =
            [("IGO_SHUTDOWN__TIMEOUTS__HTTP", "2s"), ("IGO_HTTP__ACCESS_LOG", access_log)];
        let mut specimen = Specimen::start(&variables);
        let client = GrpcClient::to(specimen.address());
        let streams = [10, FOR_EVER].map(|period| client.stream("Ticks", period));
        let call = client.unary("Slow", FOR_EVER);
        wait_until_running(&specimen, "Slow");
        specimen.signal(Signal::TERM);
        for stream in streams {
            let (ticks, end) = client.rest(stream);
            assert!(ticks.iter().copied().eq(1..=ticks.len() as u64));
            assert_unavailable(end);
        }
        assert_unavailable(client.run(call).unwrap());
        assert_has(&specimen.expect_exit(1), &["POST /specimen.Specimen/", "with 3 request(s)"]);
    }
}

#[test]
fn a_stream_that_is_quiet_or_chose_to_end_is_ended_without_a_failure() {
    let mut specimen = Specimen::start(&[("IGO_HTTP__GRPC_QUIET", "100ms")]);
    let client = GrpcClient::to(specimen.address());
    let quiet = client.stream("Ticks", FOR_EVER);
    let ending = client.stream("TicksUntilDrain", 10);
    specimen.signal(Signal::TERM);
    for stream in [quiet, ending] {
        let (_, end) = client.rest(stream);
        assert_unavailable(end);
    }
    specimen.expect_exit(0);
}

#[test]
fn quiet_ends_neither_a_unary_call_nor_a_stream_that_chose_to_finish() {
    let mut specimen = Specimen::start(&[("IGO_HTTP__GRPC_QUIET", "100ms")]);
    let client = GrpcClient::to(specimen.address());
    let stream = client.stream("ThreeTicksToFinish", 1000);
    let call = client.unary("Slow", 2000);
    wait_until_running(&specimen, "Slow");
    specimen.signal(Signal::TERM);
    let (ticks, end) = client.rest(stream);
    assert_eq!(ticks, [1, 2]);
    end.unwrap();
    assert_eq!(client.run(call).unwrap().unwrap(), 2000);
    specimen.expect_exit(0);
}

#[test]
fn a_stream_that_waits_for_a_slow_reader_is_not_quiet() {
    let specimen = Specimen::start(&[("IGO_HTTP__GRPC_QUIET", "2s")]);
    let client = GrpcClient::with_window(specimen.address(), Some(16));
    let mut stream = client.stream("Ticks", 10);
    specimen.signal(Signal::TERM);
    // It is named once a second.
    specimen.wait_for_nth("POST /specimen.Specimen/Ticks", 2);
    for tick in 1..20 {
        assert_eq!(client.run(stream.message()).unwrap(), Some(tick));
    }
}

#[test]
fn health_follows_readiness() {
    let specimen = Specimen::start(&[("IGO_SHUTDOWN__DELAY", "10m")]);
    let client = GrpcClient::to(specimen.address());
    let all = || ["", "specimen.Specimen", "other.Service"].map(|service| client.check(service));
    assert_eq!(
        all(),
        [Ok(ServingStatus::Serving), Ok(ServingStatus::Serving), Err(Code::NotFound)]
    );
    specimen.signal(Signal::TERM);
    specimen.wait_for("[shutdown:");
    eventually("it is not serving", || all()[..2] == [Ok(ServingStatus::NotServing); 2]);
}

#[test]
fn a_watch_hears_not_serving_and_ends_in_the_drain() {
    let mut specimen = Specimen::start(&[]);
    let client = GrpcClient::to(specimen.address());
    let mut health = HealthClient::new(client.channel.clone());
    let mut watch = client.run(health.watch(HealthCheckRequest::default())).unwrap().into_inner();
    assert_eq!(client.run(watch.message()).unwrap().unwrap().status(), ServingStatus::Serving);
    specimen.signal(Signal::TERM);
    let (heard, end) = client.rest(watch);
    let statuses: Vec<_> = heard.iter().map(|response| response.status()).collect();
    assert_eq!(statuses, [ServingStatus::NotServing]);
    assert_unavailable(end);
    specimen.expect_exit(0);
}

#[test]
fn the_drain_guard_answers_in_grpc() {
    let mut specimen = Specimen::start(&[("IGO_HTTP__IDLE_GRACE", "2s")]);
    let mut client = Wire::connect(specimen.address());
    let upload = Wire::uploading(specimen.address());
    specimen.signal(Signal::TERM);
    specimen.wait_for("[shutdown:subsystems_draining]");
    client
        .send("POST /specimen.Specimen/Guarded HTTP/1.1\r\ncontent-type: application/grpc\r\n\r\n");
    assert_has(&client.head().unwrap().head, &[" 200 ", "grpc-status: 14"]);
    drop(client);
    upload.finish_upload();
    specimen.expect_exit(0);
}

#[test]
fn a_tonic_service_is_served_alone_and_in_tonics_own_routes() {
    let service = || tonic_health::server::health_reporter().1;
    let alone = Embedded::try_start(settings(), async |app| Http::serve(app, service()));
    let routed =
        Embedded::try_start(settings(), async |app| Http::serve(app, Routes::new(service())));
    for served in [alone.unwrap(), routed.unwrap()] {
        let client = GrpcClient::to(served.address());
        assert_eq!(client.check(""), Ok(ServingStatus::Serving));
        served.expect_clean();
    }
}
