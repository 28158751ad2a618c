//! Parking changes nothing that a client can see.

use std::{
    future::poll_fn,
    io::{self, Write},
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, Mutex},
    task::Poll,
    thread,
    time::Duration,
};

use axum::{
    Router,
    extract::{Request, State},
};
use fastrand::Rng;
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1};
use hyper_util::rt::TokioIo;
use igo_http::{Http, tower::ServiceExt};
use igo_tests::{Wire, eventually, request};
use tokio::{net::TcpListener, sync::mpsc};

use crate::fixtures::{Embedded, Gate, secure_settings, serve, serve_with, settings};

const PARKED: &str = "http_connections_parked";
/// No pause, one in which a connection is parked, and one after which it counts as rested.
const PAUSES: [u64; 4] = [0, 0, 10, 220];

#[test]
fn a_resting_connection_is_parked() {
    for config in [settings(), secure_settings()] {
        let served = serve(config);
        let mut client = Wire::connect(served.address());
        for burst in [1, 20, 1] {
            for _ in 0..burst {
                assert_eq!(client.ask("GET /hello").body, "hello");
            }
            eventually("it is parked", || served.gauge(PARKED) == 1.0);
        }

        // The beginning of a pipelined request outlives the hyper that has read it.
        client.send(request("GET /hello") + "GET /hel");
        client.reply().unwrap();
        eventually("it is parked", || served.gauge(PARKED) == 1.0);
        client.send("lo HTTP/1.1\r\n\r\n");
        assert_eq!(client.reply().unwrap().body, "hello");
        served.expect_clean();
        client.expect_close();
    }
}

#[test]
fn a_connection_is_parked_after_a_whole_body() {
    const REQUESTS: [(&str, &str); 4] = [
        ("POST /count HTTP/1.1\r\ncontent-length: 2\r\n\r\nxy", "2"),
        ("POST /count HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n", "1"),
        ("PUT /count HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n0\r\na: b\r\n\r\n", "0"),
        // The handler does not read this one.
        ("POST /hello HTTP/1.1\r\ncontent-length: 2\r\n\r\nxy", "hello"),
    ];
    for config in [settings(), secure_settings()] {
        let served = serve(config);
        let mut client = Wire::connect(served.address());
        for (request, answer) in REQUESTS {
            client.send(request);
            assert_eq!(client.reply().unwrap().body, answer);
            eventually(request, || served.gauge(PARKED) == 1.0);
        }
    }
}

#[test]
fn the_end_of_an_earlier_body_does_not_park_a_connection_that_awaits_a_later_one() {
    let (keep, mut kept) = mpsc::unbounded_channel();
    let handler = async move |State(gate): State<Gate>, request: Request| {
        let is_held = request.uri().path() == "/held-keep";
        let task = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        keep.send((request.into_body(), task)).unwrap();
        if is_held {
            gate.pass().await;
        }
    };
    let served = serve_with(settings(), |_, routes| routes.fallback(handler));
    let late = request("GET /hello");
    let mut client = Wire::connect(served.address());
    client.send("POST /keep HTTP/1.1\r\ncontent-length: 1\r\n\r\nx");
    client.reply().unwrap();
    let (first, _) = served.run(kept.recv()).unwrap();
    client.send(format!("POST /held-keep HTTP/1.1\r\ncontent-length: {}\r\n\r\n", late.len()));
    let (mut second, task) = served.run(kept.recv()).unwrap();

    // The first body ends while the second request runs.
    assert_eq!(served.run(first.collect()).unwrap().to_bytes(), "x");
    served.state.release();
    client.reply().unwrap();
    // hyper looks for the second body, and the sweep then has time to park the connection.
    task.wake();
    thread::sleep(Duration::from_millis(500));
    assert_eq!(served.gauge(PARKED), 0.0);
    client.send(&late);
    let frame = served.run(second.frame()).unwrap().unwrap();
    assert_eq!(frame.into_data().unwrap(), late);
}

/// The paths of the requests that a server has run.
type Runs = Arc<Mutex<Vec<String>>>;

fn routes(runs: &Runs) -> Router {
    Router::new().fallback(handle).with_state(runs.clone())
}

async fn handle(State(runs): State<Runs>, request: Request) -> &'static str {
    let path = request.uri().path().to_owned();
    runs.lock().unwrap().push(path.clone());
    if path.ends_with("/read") {
        // The request has run, whether or not its body is whole.
        let _ = request.collect().await;
    } else if path.ends_with("/later") {
        tokio::spawn(request.collect());
    }
    "done"
}

/// Bytes that a client sends after a pause.
struct Piece {
    pause: Duration,
    bytes: Vec<u8>,
}

/// One connection's requests, in parts. Every body looks like a request.
fn random_requests(seed: u64, random: &mut Rng) -> Vec<String> {
    let mut parts = Vec::new();
    for index in 0..random.usize(1..5) {
        let body = request(&format!("GET /{seed}/smuggled"));
        let treatment = random.choice(["read", "later", "later", "unread"]).unwrap();
        let head =
            |fields: &str| format!("POST /{seed}/{index}/{treatment} HTTP/1.1\r\n{fields}\r\n\r\n");
        parts.extend(match random.u8(0..12) {
            0..4 => vec![request(&format!("GET /{seed}/{index}"))],
            4 => vec![format!("GET /{seed}/{index} HTTP/1.0\r\nconnection: keep-alive\r\n\r\n")],
            5 => vec![head("content-length: 0")],
            6 => vec![random.choice(["\r\n", "\0\r\n\r\n"]).unwrap().to_owned()],
            7..9 => vec![
                head("transfer-encoding: chunked"),
                format!("{:x}\r\n", body.len()),
                body,
                "\r\n0\r\n\r\n".into(),
            ],
            _ => vec![head(&format!("content-length: {}", body.len())), body],
        });
    }
    parts.push(format!("GET /{seed}/last HTTP/1.1\r\nconnection: close\r\n\r\n"));
    parts
}

/// Splits the parts at random places, and puts random pauses between them.
fn with_random_pauses(parts: &[String], random: &mut Rng) -> Vec<Piece> {
    let mut pieces: Vec<Piece> = Vec::new();
    for part in parts {
        let at = if random.bool() { 0 } else { random.usize(..part.len()) };
        let (front, back) = part.as_bytes().split_at(at);
        for bytes in [front, back] {
            let pause = Duration::from_millis(random.choice(PAUSES).unwrap());
            match pieces.last_mut() {
                Some(last) if pause.is_zero() => last.bytes.extend(bytes),
                _ => pieces.push(Piece { pause, bytes: bytes.into() }),
            }
        }
    }
    pieces
}

fn play(address: SocketAddr, seed: u64) {
    let mut random = Rng::with_seed(seed);
    let parts = random_requests(seed, &mut random);
    let mut client = Wire::connect(address);
    // The server may close or reset the connection at any point, so errors are expected.
    for piece in with_random_pauses(&parts, &mut random) {
        thread::sleep(piece.pause);
        let _ = client.0.get_mut().write_all(&piece.bytes);
    }
    let _ = io::copy(&mut client.0, &mut io::sink());
}

async fn serve_on_hyper_alone(listener: TcpListener, routes: Router) {
    loop {
        let (socket, _) = listener.accept().await.unwrap();
        let routes = routes.clone();
        let service = hyper::service::service_fn(move |request| routes.clone().oneshot(request));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
    }
}

/// hyper goes on after a body that was not read only if all of it had arrived. That depends on
/// timing, so what follows such a request is not compared.
fn comparable(runs: &Runs, seed: u64) -> Vec<String> {
    let runs = runs.lock().unwrap().clone().into_iter();
    let mut runs: Vec<_> = runs.filter(|path| path.starts_with(&format!("/{seed}/"))).collect();
    assert!(runs.iter().all(|path| !path.ends_with("smuggled")), "{runs:?}");
    if let Some(unread) = runs.iter().position(|path| path.ends_with("unread")) {
        runs.truncate(unread + 1);
    }
    runs
}

#[test]
fn any_bytes_and_pauses_run_the_same_requests_as_on_hyper_alone() {
    const SEEDS: u64 = 120;
    let with_parking = Runs::default();
    let service = routes(&with_parking);
    let served = Embedded::try_start(settings(), async |app| Http::serve(app, service)).unwrap();
    // igo cannot see the bodies of a service that is no `Router`.
    let with_wrapping = Runs::default();
    let service = routes(&with_wrapping).map_request(|request: Request<Incoming>| request);
    let wrapped = Embedded::try_start(settings(), async |app| Http::serve(app, service)).unwrap();

    let listener = served.run(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).unwrap();
    let addresses = [served.address(), wrapped.address(), listener.local_addr().unwrap()];
    let without = Runs::default();
    served.runtime.spawn(serve_on_hyper_alone(listener, routes(&without)));

    thread::scope(|scope| {
        for seed in 0..SEEDS {
            for address in addresses {
                scope.spawn(move || play(address, seed));
            }
        }
        eventually("some connection is parked", || served.gauge(PARKED) > 0.0);
    });
    for seed in 0..SEEDS {
        for runs in [&with_parking, &with_wrapping] {
            assert_eq!(comparable(runs, seed), comparable(&without, seed), "seed {seed}");
        }
    }
    assert!(with_parking.lock().unwrap().len() > 2 * SEEDS as usize);
}
