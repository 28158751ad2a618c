//! What a drain does to each kind of HTTP/1.1 connection.

use std::{convert::Infallible, io::Write, thread, time::Duration};

use axum::{
    body::{Body, to_bytes},
    extract::State,
    routing::{any, get},
};
use bytes::Bytes;
use futures_util::FutureExt;
use igo_core::FailureKind;
use igo_http::{DrainGuard, Draining};
use igo_tests::{Wire, assert_has, request};

use super::settings;
use crate::fixtures::{BIG, Embedded, Gate, LINGER, serve, serve_with};

#[test]
fn a_request_in_flight_finishes_before_the_hook() {
    let served = serve(settings());
    let mut client = Wire::asking(served.address(), "GET /held");
    served.state.wait_for("entered", 1);
    served.drain();
    served.state.release();
    let reply = client.reply().unwrap();
    assert_eq!(reply.status, 200);
    assert!(reply.says_close());
    client.expect_close();
    served.expect_clean();
    assert_eq!(served.state.marks(), ["entered", "passed", "hook"]);
}

#[test]
fn an_http_1_0_client_that_asked_for_keep_alive_is_told_only_to_close() {
    let served = serve(settings());
    let mut client = Wire::connect(served.address());
    client.send("GET /held HTTP/1.0\r\nconnection: keep-alive\r\n\r\n");
    served.state.wait_for("entered", 1);
    served.drain();
    served.state.release();
    let reply = client.reply().unwrap();
    assert!(reply.says_close(), "{}", reply.head);
    assert!(!reply.head.contains("keep-alive"), "{}", reply.head);
    client.expect_close();
}

#[test]
fn an_upload_and_a_download_finish_however_long_their_clients_pause() {
    let served = serve(settings().set("http.idle_grace", "20ms"));
    let mut upload = Wire::connect(served.address());
    upload.send("POST /count HTTP/1.1\r\nexpect: 100-continue\r\ncontent-length: 4\r\n\r\n");
    assert_eq!(upload.head().unwrap().status, 100);
    let mut download = Wire::asking(served.address(), "GET /big");
    download.head().unwrap();

    served.drain();
    // Input that nobody reads would turn the close into a reset, which eats the reply's tail.
    download.send("GET /unfin");
    download.bytes(BIG - 200_000).unwrap();
    assert_has(&served.still_waiting_after(LINGER), &["POST /count"]);
    upload.send("four");
    assert_eq!(upload.reply().unwrap().body, "4");
    download.bytes(200_000).unwrap();
    drop((upload, download));
    served.expect_clean();
}

#[test]
fn only_a_recently_active_connection_gets_its_next_request() {
    let served = serve(settings().set("http.idle_grace", "1900ms").set("http.head_timeout", "2s"));
    let mut quiet = Wire::connect(served.address());
    assert!(!quiet.ask("GET /hello").says_close());
    // When the server has given up on this head, `quiet` has rested for longer than the grace.
    let mut witness = Wire::connect(served.address());
    witness.send("GET");
    witness.expect_close();
    let [mut active, new, mut split] = [(); 3].map(|()| Wire::connect(served.address()));
    active.ask("GET /hello");
    split.send("GET /hel");

    served.drain();
    quiet.expect_close();
    split.send("lo HTTP/1.1\r\n\r\n");
    assert_eq!(split.reply().unwrap().body, "hello");
    for mut client in [active, new] {
        assert!(client.ask("GET /hello").says_close());
        client.expect_close();
    }
    served.expect_clean();
}

#[test]
fn clients_that_never_finish_a_head_are_closed_without_a_failure() {
    let served = serve(settings());
    let openings = ["", "GET /hello HT", "PRI * HTTP/2.0\r\n", "GET /hello HTTP/1.1\r\nx: "];
    let [silent, head, preface, mut trickling] = openings.map(|opening| {
        let mut client = Wire::connect(served.address());
        client.send(opening);
        client
    });
    let trickle = thread::spawn(move || {
        while trickling.0.get_mut().write_all(b"x").is_ok() {
            thread::sleep(Duration::from_millis(50));
        }
    });
    served.expect_clean();
    trickle.join().unwrap();
    for client in [silent, head, preface] {
        client.expect_close();
    }
}

#[test]
fn pipelined_requests_are_answered_or_never_run() {
    let served = serve(settings());
    let mut client = Wire::connect(served.address());
    client.send(request("POST /held").repeat(3));
    served.state.release();
    served.state.wait_for("entered", 2);
    served.drain();
    served.state.release();
    assert!(!client.reply().unwrap().says_close());
    assert!(client.reply().unwrap().says_close());
    client.expect_close();
    served.expect_clean();
    assert_eq!(served.state.marks(), ["entered", "passed", "entered", "passed", "hook"]);
}

#[test]
fn only_posts_outlive_their_clients_up_to_the_cap() {
    let served = serve(settings().set("http.max_detached", 1));
    let gate = &served.state;
    let clients = ["GET /held", "POST /held", "POST /held"];
    let clients = clients.map(|line| Wire::asking(served.address(), line));
    gate.wait_for("entered", 3);
    drop(clients);
    gate.wait_for("dropped", 2);
    served.drain();
    assert_eq!(served.app.in_flight()[0].what, "POST /held (connection closed)");
    gate.release();
    served.expect_clean();
    assert_eq!(gate.marks()[3..], ["dropped", "dropped", "passed", "hook"]);
}

#[test]
fn a_handler_that_reads_late_gets_the_whole_body_of_a_client_that_has_gone() {
    let served = serve_with(settings().set("http.max_detached", 1), |_, routes| {
        let late = async |State(gate): State<Gate>, body: Body| {
            gate.pass().await;
            assert_eq!(to_bytes(body, 9).await.unwrap(), "abc");
            gate.mark("read");
        };
        routes.route("/late", any(late))
    });
    let gate = &served.state;
    let clients = [(); 2].map(|()| {
        let mut client = Wire::connect(served.address());
        let head = "POST /late HTTP/1.1\r\nhost: test\r\ntransfer-encoding: chunked\r\n\r\n";
        client.send(format!("{head}1\r\na\r\n1\r\nb\r\n1\r\nc\r\n0\r\n\r\n"));
        client
    });
    gate.wait_for("entered", 2);
    drop(clients);
    gate.wait_for("dropped", 1);
    served.drain();
    gate.release();
    served.expect_clean();
    assert_eq!(gate.marks()[2..], ["dropped", "passed", "read", "hook"]);
}

#[test]
fn a_quiet_stream_is_dropped_with_its_client_also_after_an_upload() {
    let served = serve_with(settings(), |_, routes| {
        let quiet = async |State(gate): State<Gate>, _: Bytes| {
            let never = async move { gate.pass().map(|()| Ok::<_, Infallible>("")).await };
            Body::from_stream(never.into_stream())
        };
        routes.route("/quiet", any(quiet))
    });
    let mut client = Wire::connect(served.address());
    client.send("POST /quiet HTTP/1.1\r\nhost: test\r\ncontent-length: 1\r\n\r\nx");
    assert_eq!(client.head().unwrap().status, 200);
    drop(client);
    served.state.wait_for("dropped", 1);
}

#[test]
fn a_request_that_is_cut_is_reported_without_its_query() {
    let served = serve(settings().set(&format!("shutdown.timeouts.{}", super::PLUGIN), "200ms"));
    let mut client = Wire::asking(served.address(), "POST /held?token=hush");
    served.state.wait_for("entered", 1);
    let report = served.report();
    assert!(client.reply().is_err());
    assert_eq!(report.failures[0].kind, FailureKind::Timeout);
    assert_eq!(report.exit_code, 1);
    assert_eq!(report.cut.total, 1);
    assert_eq!(report.cut.oldest[0].what, "POST /held");
    assert_has(&format!("{:?}", report.events), &["cut 1 connection(s) with 1 request(s)"]);
}

#[test]
fn the_guard_rejects_only_new_requests_unless_it_just_counts() {
    let served = serve_with(settings().set("http.idle_grace", "2s"), |app, routes| {
        let held = || any(async |State(gate): State<Gate>| gate.pass().await);
        let routes = routes.route("/guarded", held().layer(DrainGuard::new(app.tracker("pay"))));
        routes.route("/counted", held().layer(DrainGuard::counting(app.tracker("view"))))
    });
    let mut earlier = Wire::asking(served.address(), "POST /guarded");
    let [mut late, mut counted] = [(); 2].map(|()| Wire::connect(served.address()));
    served.state.wait_for("entered", 1);
    served.drain();

    counted.send(request("GET /counted"));
    let rejection = late.ask("POST /guarded");
    assert_eq!(rejection.status, 503);
    assert!(rejection.says_close());
    assert_has(&rejection.head, &["retry-after: 0"]);
    assert_has(&rejection.body, &[r#""code":"SERVICE_UNAVAILABLE""#]);
    served.state.wait_for("entered", 2);
    assert_has(&format!("{:?}", served.app.in_flight()), &["\"pay\"", "\"view\""]);
    served.state.release();
    served.state.release();
    assert_eq!(earlier.reply().unwrap().status, 200);
    assert_eq!(counted.reply().unwrap().status, 200);
    drop((earlier, late, counted));
    served.expect_clean();
}

#[test]
fn a_long_poll_learns_of_the_drain() {
    let poll = async |State(gate): State<Gate>, draining: Draining| {
        gate.mark(if draining.has_begun() { "late" } else { "polling" });
        draining.begun().await;
        "ask again"
    };
    let served: Embedded<_> = serve_with(settings(), |_, routes| routes.route("/poll", get(poll)));
    let mut client = Wire::asking(served.address(), "GET /poll");
    served.state.wait_for("polling", 1);
    served.drain();
    assert_eq!(client.reply().unwrap().body, "ask again");
    client.expect_close();
    served.expect_clean();
}
