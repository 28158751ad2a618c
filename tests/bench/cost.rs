//! What a request costs.

use std::process::Command;

use futures_util::future::join_all;
use igo_tests::{Wire, get, request, succeed};

use crate::{
    http2::{Ask, Client, Fate},
    server::{CLIENTS, FRAMEWORKS, HELLO, PROGRAM, Server, number_after, word_after},
    table::{heading, medians, milliseconds, row},
};

/// How many times each client asks, in the two runs whose instructions are counted.
const SHORT: usize = 100;
const LONG: usize = 1100;

pub(crate) fn measure() {
    compare(&FRAMEWORKS);
    compare(&["igo-plain", "hyper"]);
}

/// What each kind of telemetry adds to a request.
pub(crate) fn telemetry() {
    const ID: (&str, &str) = ("IGO_HTTP__REQUEST_ID", "true");
    const METRICS: (&str, &str) = ("IGO_METRICS__REQUESTS", "true");
    let plain = instructions("igo");
    let with_both = instructions_with("igo", &[ID, METRICS]);
    heading(&["igo", "igo without"]);
    row("Instructions with a request id", 0, &[instructions_with("igo", &[ID]), plain]);
    row("With request metrics too", 0, &[with_both, plain]);

    heading(&["igo", "axum"]);
    let measured = [instructions_with("igo", &[METRICS]), instructions("axum-prometheus")];
    row("With request metrics", 0, &measured);
    row("With a request id and metrics", 0, &[with_both, instructions("axum-id-prometheus")]);
    row("With every request traced", 0, &["igo", "axum-traced"].map(instructions_when_traced));
}

fn instructions_when_traced(name: &str) -> f64 {
    let collector = Server::start("collector");
    let endpoint = format!("http://{}", collector.address);
    // Under valgrind an export is slow, and a span that is dropped would cost too little.
    let variables =
        [("OTEL_EXPORTER_OTLP_ENDPOINT", &*endpoint), ("OTEL_BSP_MAX_QUEUE_SIZE", "65536")];
    let instructions = instructions_with(name, &variables);
    let spans: usize = get(collector.address, "/v1/traces").body.parse().unwrap();
    assert!(spans >= (SHORT + LONG) * CLIENTS, "{name} has exported only {spans} spans");
    instructions
}

fn compare<const N: usize>(names: &[&str; N]) {
    heading(names);
    row("Instructions per keep-alive request", 0, &names.map(instructions));
    let servers = names.map(Server::start);
    let [cpu] = medians(101, &servers, |server| [cpu_per_connection(server)]);
    row("CPU per request on a new connection, µs", 1, &cpu);
    let [rate, p99] = medians(7, &servers, |server| throughput(server, "/hello", &["-d2s"]));
    row("Requests per second", 0, &rate);
    row("99th percentile of latency, ms", 2, &p99);
}

fn instructions(name: &str) -> f64 {
    instructions_with(name, &[])
}

/// TLS beside axum-server, and gRPC beside tonic's own server.
pub(crate) fn transports() {
    let names = ["igo", "axum-server"];
    heading(&names);
    let secure = |name| {
        per_request(|batches| ask_in_step(Server::start_with_tls(&mut callgrind(name)), batches))
    };
    row("Instructions per request over TLS", 0, &names.map(secure));
    let names = ["igo-tonic", "tonic"];
    heading(&names);
    let called =
        |name| per_request(|batches| call_in_step(Server::start_as(&mut callgrind(name)), batches));
    row("Instructions per unary gRPC call", 0, &names.map(called));
}

fn instructions_with(name: &str, variables: &[(&str, &str)]) -> f64 {
    let start = || Server::start_as(callgrind(name).envs(variables.iter().copied()));
    per_request(|batches| ask_in_step(start(), batches))
}

fn callgrind(name: &str) -> Command {
    let mut valgrind = Command::new("valgrind");
    valgrind.args(["--tool=callgrind", "--callgrind-out-file=/dev/null", PROGRAM, name]);
    valgrind.env("TOKIO_WORKER_THREADS", "1");
    valgrind
}

/// The difference between a long run and a short one leaves out the start and the stop.
fn per_request(run: impl Fn(usize) -> Server) -> f64 {
    let total = |batches| number_after(&run(batches).process.stop(), "Collected :");
    let requests = (LONG - SHORT) * CLIENTS;
    (total(LONG) - total(SHORT)) / requests as f64
}

fn ask_in_step(server: Server, batches: usize) -> Server {
    let mut wires: Vec<_> = (0..CLIENTS).map(|_| Wire::connect(server.address)).collect();
    for _ in 0..batches {
        for wire in &mut wires {
            wire.send(request(HELLO));
        }
        for wire in &mut wires {
            assert_eq!(wire.reply().unwrap().body, "hello");
        }
    }
    server
}

#[tokio::main(flavor = "current_thread")]
async fn call_in_step(server: Server, batches: usize) -> Server {
    let mut clients = join_all((0..CLIENTS).map(|_| Client::connect(server.address))).await;
    for _ in 0..batches {
        let calls = clients.iter_mut().map(|client| client.as_mut().unwrap().ask(Ask::HealthCheck));
        for fate in join_all(calls).await {
            assert_eq!(fate, Fate::Answered);
        }
    }
    server
}

fn cpu_per_connection(server: &Server) -> f64 {
    const CONNECTIONS: u32 = 500;
    let before = server.cpu();
    for _ in 0..CONNECTIONS {
        let mut wire = Wire::connect(server.address);
        wire.send("GET /hello HTTP/1.1\r\nhost: test\r\nconnection: close\r\n\r\n");
        assert_eq!(wire.reply().unwrap().body, "hello");
        wire.expect_close();
    }
    ((server.cpu() - before) / CONNECTIONS).as_secs_f64() * 1e6
}

/// Requests per second, and the 99th percentile in milliseconds.
pub(crate) fn throughput(server: &Server, path: &str, options: &[&str]) -> [f64; 2] {
    let mut wrk = Command::new("wrk");
    wrk.args(["--latency", "-t1", &format!("-c{CLIENTS}")]).args(options);
    let report = succeed(wrk.arg(format!("http://{}{path}", server.address)));
    assert!(!report.contains("errors") && !report.contains("Non-2xx"), "{report}");
    let p99 = humantime::parse_duration(word_after(&report, "  99%")).unwrap();
    [number_after(&report, "Requests/sec:"), milliseconds(p99)]
}
