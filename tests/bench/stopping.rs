//! What open connections cost, and what a shutdown does to them.

use std::{thread::sleep, time::Duration};

use igo_tests::{Load, Wire};

use crate::{
    server::{CLIENTS, FRAMEWORKS, HELLO, Server},
    table::{heading, medians, row},
};

pub(crate) fn idle() {
    heading(&FRAMEWORKS);
    for connections in [0, 1_000, 10_000] {
        let [bytes, exit] = medians(9, &FRAMEWORKS, |name| hold(name, connections));
        row(&format!("Signal to exit with {connections} idle connections, ms"), 1, &exit);
        if connections == 10_000 {
            row("Resident memory per idle connection, bytes", 0, &bytes);
        }
    }
}

/// Bytes for each connection that has made one request, and milliseconds to exit.
fn hold(name: &str, connections: usize) -> [f64; 2] {
    let mut server = Server::start(name);
    let before = server.resident_bytes();
    let open = |_| {
        let mut wire = Wire::connect(server.address);
        assert_eq!(wire.ask(HELLO).body, "hello");
        wire
    };
    let _held: Vec<_> = (0..connections).map(open).collect();
    // Longer than igo's idle grace.
    sleep(Duration::from_millis(700));
    let each = (server.resident_bytes() - before) / connections as f64;
    [each, server.stop().as_secs_f64() * 1e3]
}

pub(crate) fn losses() {
    heading(&FRAMEWORKS);
    let lost = |name| {
        let mut server = Server::start(name);
        let load = Load::start(server.address, CLIENTS, HELLO);
        load.wait_for_answers(2000);
        server.stop();
        let tally = load.finish();
        (tally.lost + tally.failed) as f64
    };
    let totals = FRAMEWORKS.map(|name| (0..100).map(|_| lost(name)).sum());
    row("Requests lost in 100 shutdowns", 0, &totals);
}
