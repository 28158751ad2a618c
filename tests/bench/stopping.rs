//! What open connections cost, and what a shutdown does to them.

use std::{
    net::{Ipv4Addr, SocketAddr},
    process::Command,
    sync::atomic::{AtomicUsize, Ordering},
    thread::{self, sleep},
    time::Duration,
};

use futures_util::future::join_all;
use igo_tests::{Load, Wire, eventually, request};
use rustix::process::{Resource, getrlimit};
use socket2::{Domain, Socket, Type};

use crate::{
    http2::{Ask, keep_asking},
    server::{CLIENTS, FRAMEWORKS, HELLO, PROGRAM, Server},
    table::{heading, medians, milliseconds, row},
};

const POST: &str = "POST /hello HTTP/1.1\r\nhost: test\r\ncontent-length: 9\r\n\r\n{\"id\": 7}";

pub(crate) fn idle() {
    let get = request(HELLO);
    heading(&FRAMEWORKS);
    for connections in [0, 1_000, 10_000] {
        let [bytes, exit] = medians(9, &FRAMEWORKS, |name| hold(name, connections, &get));
        row(&format!("Signal to exit with {connections} idle connections, ms"), 1, &exit);
        if connections == 10_000 {
            row("Resident memory per idle connection, bytes", 0, &bytes);
        }
    }
    let [bytes, _] = medians(3, &FRAMEWORKS, |name| hold(name, 10_000, POST));
    row("The same memory after a request with a body", 0, &bytes);
    // igo keeps 1,024 descriptors free, and takes 100,000 connections at most.
    let most =
        getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize - 1100);
    let most = most.min(100_000);
    row(
        &format!("The same memory at {most}"),
        0,
        &FRAMEWORKS.map(|name| hold(name, most, &get)[0]),
    );
}

/// Bytes for each connection that has made one request, and milliseconds to exit.
fn hold(name: &str, connections: usize, request: &str) -> [f64; 2] {
    let mut server = Server::start(name);
    let before = server.resident_bytes();
    let open = |index: usize| {
        // One source address has too few ports.
        let source = SocketAddr::from((Ipv4Addr::new(127, 0, 1, 1 + (index % 200) as u8), 0));
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.bind(&source.into()).unwrap();
        socket.connect(&server.address.into()).unwrap();
        let mut wire = Wire::over(socket.into()).unwrap();
        wire.send(request);
        assert_eq!(wire.reply().unwrap().body, "hello");
        wire
    };
    let _held: Vec<_> = (0..connections).map(open).collect();
    // Longer than igo's idle grace.
    sleep(Duration::from_millis(700));
    let each = (server.resident_bytes() - before) / connections as f64;
    [each, milliseconds(server.stop())]
}

pub(crate) fn losses() {
    let total = |times, lost: &dyn Fn() -> usize| (0..times).map(|_| lost() as f64).sum::<f64>();
    heading(&FRAMEWORKS);
    let totals = FRAMEWORKS.map(|name| total(100, &|| lost_over_http_1(Server::start(name))));
    row("Requests lost in 100 shutdowns", 0, &totals);

    println!("\n| Requests that igo lost in 250 shutdowns | |\n|---|--:|");
    let secure = || Server::start_with_tls(Command::new(PROGRAM).arg("igo"));
    let transports: [(_, &dyn Fn() -> usize); 4] = [
        ("HTTP/1.1", &|| lost_over_http_1(Server::start("igo"))),
        ("HTTP/1.1 over TLS", &|| lost_over_http_1(secure())),
        ("HTTP/2", &|| lost_over_http_2(Server::start("igo"), Ask::Hello)),
        ("gRPC", &|| lost_over_http_2(Server::start("igo-tonic"), Ask::HealthCheck)),
    ];
    for (name, lost) in transports {
        println!("| {name} | {} |", total(250, lost));
    }
}

fn lost_over_http_1(mut server: Server) -> usize {
    let load = Load::start(server.address, CLIENTS, HELLO);
    load.wait_for_answers(2000);
    server.stop();
    let tally = load.finish();
    tally.lost + tally.failed
}

fn lost_over_http_2(mut server: Server, ask: Ask) -> usize {
    let address = server.address;
    let answered = AtomicUsize::new(0);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            eventually("the load is answered", || answered.load(Ordering::Relaxed) >= 2000);
            server.stop();
        });
        let clients = (0..CLIENTS).map(|_| keep_asking(address, ask, &answered));
        runtime.block_on(join_all(clients)).iter().sum()
    })
}
