//! The connections that wait to be accepted when a shutdown begins.

use std::{convert::Infallible, io::ErrorKind, net::TcpListener, thread};

use bytes::Bytes;
use http_body_util::Full;
use igo_core::App;
use igo_http::{Http, tower::service_fn};
use igo_tests::Wire;

use crate::fixtures::settings;

#[test]
fn the_accept_queue_is_served_before_the_port_is_freed() {
    let hello =
        async |_| Ok::<_, Infallible>(hyper::Response::new(Full::new(Bytes::from("hello"))));
    // This runtime only runs inside `block_on`, so nothing is accepted before the drain.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let config = settings().set("http.port", igo_tests::free_address().port());
    let started = App::start(config, async |app| Http::serve(app, service_fn(hello)));
    let (app, ()) = runtime.block_on(started).unwrap();
    let address = app.local_addr("http").unwrap();
    let queued: Vec<_> = (0..200).map(|_| Wire::asking(address, "GET /")).collect();

    let read_replies = || queued.into_iter().map(|mut client| client.reply().unwrap()).collect();
    let clients = thread::spawn(read_replies);
    assert!(runtime.block_on(app.shutdown()).is_clean());
    let replies: Vec<_> = clients.join().unwrap();
    for reply in replies {
        assert_eq!(reply.body, "hello");
        assert!(reply.says_close());
    }
    assert_eq!(Wire::try_connect(address).unwrap_err().kind(), ErrorKind::ConnectionRefused);
    TcpListener::bind(address).unwrap();
}
