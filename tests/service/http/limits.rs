//! A server's limits on heads, on idle time and on connections.

use std::io::Write;

use igo_tests::{Wire, eventually};

use crate::fixtures::{serve, settings};

#[test]
fn an_endless_head_is_refused() {
    let served = serve(settings().set("http.max_head_bytes", 2048));
    let mut client = Wire::connect(served.address());
    client.send(format!("GET /hello HTTP/1.1\r\nx: {}", "x".repeat(4096)));
    assert_eq!(client.reply().unwrap().status, 431);
}

#[test]
fn a_request_may_have_a_hundred_headers() {
    let served = serve(settings());
    for (count, status) in [(100, 200), (101, 431)] {
        let mut client = Wire::connect(served.address());
        client.send(format!("GET /hello HTTP/1.1\r\n{}\r\n", "x: y\r\n".repeat(count)));
        assert_eq!(client.reply().unwrap().status, status);
    }
}

#[test]
fn the_timeouts_end_slow_heads_and_idle_connections_but_no_slow_handler() {
    let served = serve(settings().set("http.head_timeout", "1s").set("http.idle_timeout", "1s"));
    let mut working = Wire::asking(served.address(), "GET /held");
    let mut idle = Wire::connect(served.address());
    idle.ask("GET /hello");
    let mut slow = Wire::connect(served.address());
    slow.send("GET /hello HTTP/1.1\r\nx: ");
    eventually("the trickle is cut", || slow.0.get_mut().write_all(b"x").is_err());
    idle.expect_close();
    served.state.release();
    assert_eq!(working.reply().unwrap().status, 200);
}

#[test]
fn a_connection_past_the_limit_gets_a_503_until_there_is_room() {
    let served = serve(settings().set("http.max_connections", 1));
    let mut first = Wire::connect(served.address());
    first.ask("GET /hello");
    assert_eq!(Wire::connect(served.address()).reply().unwrap().status, 503);
    drop(first);
    let ask = || Wire::asking(served.address(), "GET /hello").reply();
    eventually("there is room", || ask().is_ok_and(|reply| reply.status == 200));
}
