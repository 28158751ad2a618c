//! The accept queue at a shutdown, for igo's server and for any plugin.

use std::{
    convert::Infallible,
    io::{self, ErrorKind, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use bytes::Bytes;
use http_body_util::Full;
use igo_core::App;
use igo_http::{Http, tower::service_fn};
use igo_tests::{Wire, eventually, free_address};

use crate::{
    embedded::{Embedded, settings},
    shout::Shout,
};

#[test]
fn the_accept_queue_is_served_for_any_tower_service_and_then_the_port_is_free() {
    let hello =
        async |_| Ok::<_, Infallible>(hyper::Response::new(Full::new(Bytes::from("hello"))));
    // This runtime only runs inside `block_on`, so nothing is accepted before the drain.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let config = settings().set("http.port", igo_tests::free_address().port());
    let started = App::start(config, async |app| Http::serve(app, service_fn(hello)));
    let (app, ()) = runtime.block_on(started).unwrap();
    let address = app.local_addr("http").unwrap();
    let queued: Vec<_> = (0..200).map(|_| Wire::asking(address, "GET /")).collect();

    let clients = thread::spawn(|| queued.into_iter().map(|mut w| w.reply().unwrap()).collect());
    assert!(runtime.block_on(app.shutdown()).is_clean());
    let replies: Vec<_> = clients.join().unwrap();
    assert!(replies.iter().all(|reply| reply.body == "hello" && reply.says_close()));
    assert_eq!(Wire::try_connect(address).unwrap_err().kind(), ErrorKind::ConnectionRefused);
    TcpListener::bind(address).unwrap();
}

/// Asks until the port refuses, and gives how many requests were lost.
fn shout_until_refused(address: SocketAddr, answered: &AtomicUsize) -> usize {
    let mut lost = 0;
    while let Ok(mut stream) = TcpStream::connect(address) {
        match stream.write_all(b"hey\n").and_then(|()| io::read_to_string(stream)) {
            Ok(reply) if reply == "HEY\n" => _ = answered.fetch_add(1, Ordering::Relaxed),
            _ => lost += 1,
        }
    }
    lost
}

#[test]
fn the_manuals_line_protocol_plugin_loses_nothing_in_shutdowns_under_load() {
    let (_, code) = include_str!("shout.rs").split_once("\n\n").unwrap();
    assert!(include_str!("../../docs/plugins.md").contains(&code.replace("pub(crate)", "pub")));
    for _ in 0..10 {
        let config = settings().set("shout.port", free_address().port());
        let served = Embedded::try_start(config, async |app| Shout::open(app)).unwrap();
        let (address, answered) = (served.app.local_addr("shout").unwrap(), AtomicUsize::new(0));
        let lost: usize = thread::scope(|scope| {
            let clients =
                [(); 16].map(|()| scope.spawn(|| shout_until_refused(address, &answered)));
            eventually("it is under load", || answered.load(Ordering::Relaxed) > 200);
            served.expect_clean();
            clients.map(|client| client.join().unwrap()).iter().sum()
        });
        assert_eq!(lost, 0);
    }
}
