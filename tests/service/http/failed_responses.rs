//! A response that fails after its head has been sent.

use std::{fs, io, mem, net::SocketAddr, sync::Arc, time::Instant};

use axum::{Router, body::Body, http::header::CONTENT_LENGTH, routing::get};
use futures_util::{StreamExt, stream};
use igo_core::App;
use igo_http::Http;
use igo_tests::{Frames, Kind, Wire, assert_has};
use tempfile::NamedTempFile;
use tokio::runtime::{Builder, Runtime};

use crate::fixtures::settings;

/// A server whose threads log to a file, at the default level.
struct LoggedServer {
    address: SocketAddr,
    log: NamedTempFile,
    _runtime: Runtime,
}

impl LoggedServer {
    fn start() -> Self {
        let log = NamedTempFile::new().unwrap();
        let file = Arc::new(log.reopen().unwrap());
        let log_this_thread = move || {
            let subscriber =
                tracing_subscriber::fmt().with_ansi(false).with_writer(file.clone()).finish();
            mem::forget(tracing::subscriber::set_default(subscriber));
        };
        // While a process has only one subscriber, tracing takes it for the global one. Another
        // test's thread could then turn a line off for ours. So there are two.
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(2).on_thread_start(log_this_thread);
        let runtime = builder.enable_all().build().unwrap();

        let routes = Router::new()
            .route("/hello", get("hello"))
            .route("/failing", get(async || part_then(Some(io::Error::other("the source failed")))))
            .route("/short", get(async || ([(CONTENT_LENGTH, 100)], part_then(None))));
        let starting = App::start(settings(), async |app| Http::serve(app, routes));
        let (app, ()) = runtime.block_on(starting).unwrap();
        Self { address: app.local_addr("http").unwrap(), log, _runtime: runtime }
    }

    /// Asks over HTTP/1, and expects the connection to close before the response is whole.
    #[track_caller]
    fn expect_truncated(&self, line: &str) {
        let error = Wire::asking(self.address, line).reply().unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::UnexpectedEof);
    }

    fn log(&self) -> String {
        fs::read_to_string(self.log.path()).unwrap()
    }
}

/// A body that sends one chunk, and then fails or ends.
fn part_then(error: Option<io::Error>) -> Body {
    Body::from_stream(stream::iter([Ok("part")]).chain(stream::iter(error.map(Err))))
}

#[test]
fn an_http_1_body_that_fails_is_logged_without_the_query() {
    let server = LoggedServer::start();
    server.expect_truncated("GET /failing?token=hush");
    let log = server.log();
    assert_has(
        &log,
        &["WARN", "the response to GET /failing failed", "the source failed", "peer="],
    );
    assert_eq!(log.matches("the source failed").count(), 1, "{log}");
    assert!(!log.contains("hush"), "{log}");
}

#[test]
fn an_http_1_body_that_ends_short_of_its_length_is_logged() {
    let server = LoggedServer::start();
    server.expect_truncated("GET /short");
    assert_has(&server.log(), &["WARN", "the response to GET /short failed"]);
}

#[test]
fn an_http_2_body_that_fails_is_logged_though_its_connection_lives_on() {
    let server = LoggedServer::start();
    let mut client = Frames::connect(server.address);
    client.ask(1, "GET /failing");
    assert_eq!(client.next(Kind::Reset).stream, 1);
    assert_has(&server.log(), &["WARN", "the response to GET /failing failed: the source failed"]);

    client.ask(3, "GET /hello");
    assert_eq!(client.next(Kind::Data).payload, b"hello");
}

#[test]
fn a_client_that_provokes_failures_cannot_flood_the_log() {
    let server = LoggedServer::start();
    let began = Instant::now();
    for _ in 0..100 {
        server.expect_truncated("GET /failing");
    }
    let windows = 1 + began.elapsed().as_secs() as usize / 10;
    let lines = server.log().matches("the response to").count();
    assert!((10..=10 * windows).contains(&lines), "{lines} lines");
}
